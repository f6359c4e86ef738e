"""What open streams cost."""

import asyncio
import statistics
from functools import partial

import aiohttp

from bench import load
from bench.measure import Contender, bar, table
from bench.rig import CALLER, HOTELS

STREAMS = 5000
TICKS = 4  # events on each stream, in each round
STALL_SECONDS = 5


async def many(rig, options):
    inbound = rig.inbound()
    bare = Contender("bare aiohttp", rig.bare(), partial(load.request, stream=True))
    contenders = [
        bare,
        Contender("inbound", inbound, partial(load.request, "/", CALLER, HOTELS.did, both=True, stream=True)),
        Contender(
            "outbound", rig.outbound(rig.inbound()), partial(load.request, f"/did/{HOTELS.did}/", stream=True)
        ),
    ]
    rows = []
    for each in contenders:
        kib = await _hold(rig, each, options.rounds)
        ratio = each.median / bare.median
        verdicts = [f"{kib:.0f}", "1"] if each is bare else [bar(kib, 48, digits=0), bar(ratio, 2)]
        rows.append([each.name, verdicts[0], each.spread, verdicts[1]])
    table(
        f"{STREAMS:,} open streams", ["Proxy", "KiB each", "µs an event: median (range)", "Times bare"], rows
    )


async def _hold(rig, contender, rounds):
    running = contender.running
    (await load.open_stream(running.port, contender.request()))[1].close()
    before, held = running.memory(), []
    for _ in range(STREAMS // 50):
        held += await asyncio.gather(
            *(load.open_stream(running.port, contender.request()) for _ in range(50))
        )
    async with aiohttp.ClientSession() as session:
        for _ in range(rounds):
            used = running.cpu()
            for _ in range(TICKS):
                await session.post(rig.agent.url + "/tick")
                for reader, _ in held:
                    await load.next_event(reader)
            contender.samples.append((running.cpu() - used) / (TICKS * STREAMS) * 1e6)
    kib = (running.memory() - before) / STREAMS / 1024
    for _, writer in held:
        writer.close()
    await asyncio.sleep(2)
    return kib


async def stalled(rig, _):
    inbound = rig.inbound()
    outbound = rig.outbound(inbound)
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
