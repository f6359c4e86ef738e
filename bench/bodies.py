"""What `record: bodies` adds to a call, beside a proxy that archives only its receipts."""

import asyncio
import statistics
from dataclasses import dataclass, replace
from functools import partial
from uuid import uuid4

from bench import load
from bench.measure import SIGNED, VERIFIED, Contender, cpu_per_call, ratio_table
from bench.rig import CALLER, HOTELS
from tests.support import names

MOST = 1.2
INTERVAL = 0.5  # This is a tenth of the default, so that each round has writes of its own.
BODIES = {"record": "bodies"}


@dataclass
class Archiving(Contender):
    """A round's CPU runs until what its calls left to archive is written."""

    async def send(self, calls, connections=load.CONNECTIONS):
        before = self.running.cpu()
        _, seconds = await super().send(calls, connections)
        await asyncio.sleep(1.5 * INTERVAL)
        return (self.running.cpu() - before) / calls * 1e6, seconds


def in_folders(rig):
    return lambda name: {"url": f"file://{rig.folder}/{name}"}


async def cost(rig, options, place=None):
    """`place(name)` gives an `archive` section. Returns whether each ratio is within its bar."""
    place = place or in_folders(rig)
    (key_file := rig.folder / "archive.key").touch(0o600)
    key_file.write_text(names.seed("archive").hex())

    def archive(**more):
        return {"archive": place(uuid4().hex) | {"interval": f"{INTERVAL}s"} | more}

    def outbound(agent, **config):
        return rig.outbound(caller=agent, **config)

    sides = {
        "inbound": (rig.inbound, partial(load.request, "/", CALLER, HOTELS.did), SIGNED),
        "outbound": (outbound, partial(load.request, f"/did/{HOTELS.did}/"), VERIFIED),
    }
    contenders, of_archive, of_bodies = [], [], []
    for side, (proxy, request, expect) in sides.items():
        ways = {
            "no archive": proxy({}),
            "receipts": proxy({}, **archive()),
            "bodies": proxy(BODIES, **archive()),
            "encrypted bodies": proxy(BODIES, **archive(key_file=str(key_file))),
        }
        own = [Archiving(f"{side}, {way}", running, request, expect) for way, running in ways.items()]
        contenders += own
        of_archive.append((own[0], own[1]))
        of_bodies += (own[1], own[2]), (own[1], own[3])

    await cpu_per_call(contenders, options)
    ratio_table("CPU for a 1 KB call, with and without `record: bodies`", of_bodies, MOST)
    ratio_table("CPU for a 1 KB call, with and without an archive of receipts", of_archive)

    timed = {each.name: replace(each, samples=[]) for pair in of_bodies for each in pair}
    for turn in range(options.rounds):
        for each in reversed(timed.values()) if turn % 2 else timed.values():
            _, seconds = await each.send(max(1, options.calls // 5), connections=1)
            each.samples.append(statistics.median(seconds) * 1e6)
    delays = [(timed[plain.name], timed[other.name]) for plain, other in of_bodies]
    ratio_table("Latency on one connection, with and without `record: bodies`", delays, MOST)
    return all(other.times(plain) <= MOST for plain, other in [*of_bodies, *delays])
