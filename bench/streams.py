"""What open streams cost."""

import asyncio
import statistics
from functools import partial

import aiohttp

from bench import load
from bench.measure import Contender, bar, table
from bench.rig import CALLER, HOTELS
from tests.support.release import RELEASE

STREAMS = 3000  # The load and the agent each hold a descriptor for every stream of five proxies.
STALL_SECONDS = 5


async def many(rig, options):
    def case(name, running, *arguments, **more):
        request = partial(load.request, *arguments, stream=True, headers={"X-Group": name}, **more)
        return Contender(name, running, request)

    bare = case("bare aiohttp", rig.bare())
    own = []
    for label, version in ("", {}), (f", {RELEASE}", {"environment": rig.released}):
        own.append(case(f"inbound{label}", rig.inbound(**version), "/", CALLER, HOTELS.did, both=True))
        outbound = rig.outbound(rig.inbound().url, **version)
        own.append(case(f"outbound{label}", outbound, f"/did/{HOTELS.did}/"))
    held = [(each, *await _open(each)) for each in (bare, *own)]
    async with aiohttp.ClientSession() as session:
        for _ in range(options.rounds):
            for each, streams, _ in held:
                used = each.running.cpu()
                await session.post(rig.agent.url + "/tick", headers={"X-Group": each.name})
                for reader, _ in streams:
                    await load.next_event(reader)
                each.samples.append((each.running.cpu() - used) / STREAMS * 1e6)
    rows = []
    for each, streams, before in held:
        kib, ratio = (each.running.memory() - before) / STREAMS / 1024, each.times(bare)
        verdicts = [f"{kib:.1f}", "1"] if each is bare else [bar(kib, 48, digits=1), bar(ratio, 2)]
        rows.append([each.name, verdicts[0], each.spread, verdicts[1]])
        for _, writer in streams:
            writer.close()
    table(
        f"{STREAMS:,} open streams", ["Proxy", "KiB each", "µs an event: median (range)", "Times bare"], rows
    )


async def _open(contender):
    """Returns its streams, and its memory before they opened."""
    port = contender.running.port
    (await load.open_stream(port, contender.request()))[1].close()
    before, streams = contender.running.memory(), []
    for _ in range(STREAMS // 50):
        streams += await asyncio.gather(*(load.open_stream(port, contender.request()) for _ in range(50)))
    return streams, before


async def stalled(rig, _):
    inbound = rig.inbound()
    outbound = rig.outbound(inbound.url)
    request = load.request(f"/did/{HOTELS.did}/", stream=True, parts=[{"text": "flood"}])
    _, writer = await load.open_stream(outbound.port, request)
    sizes = []
    for _ in range(2 * STALL_SECONDS):
        await asyncio.sleep(1)
        sizes.append([inbound.memory(), outbound.memory()])
    writer.close()
    rows = []
    for name, series in zip(("inbound", "outbound"), zip(*sizes, strict=True), strict=True):
        early, late = statistics.mean(series[1:STALL_SECONDS]), series[-1]
        rows.append([name, f"{early / 1e6:.1f} MB", bar((late - early) / 1e6, 1, " MB", 1)])
    table(
        "An endless stream to a reader that has stopped", ["Proxy", "Memory at first", "Growth by 10 s"], rows
    )
