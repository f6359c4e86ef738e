"""Mixes refusals, large bodies, streams, leavers and reloads: `make soak`.

An outbound proxy on SQLite calls an inbound one on Redis, which strangers also call. Each has 1 GiB at most.
It exits with 1 unless memory, descriptors and both stores level off, and every small call is answered.
"""

import argparse
import asyncio
import json
import random
import resource
import signal
import statistics
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import uvloop

from bench.heavy_calls import ANSWERED, Client
from bench.measure import table
from bench.memory import MIB, cap, counted
from bench.rig import Rig
from tests.support.names import identity
from tests.support.ports import free_port

PERIODS = 5
MOST_GROWTH = 1.1  # The last period's median may be this many times the highest of the two before it.
# Retention is short, so that the stores reach their level within the run.
CONFIG = {"retention": {"max_bytes": "4MiB", "owners": "2m"}, "limits": {"linger": "3s"}}

# Each kind has its pause in seconds, how many calls it makes at once, and the options of `Client.call`.
KINDS = {
    "small calls": (0.05, 2, {"new": True}),
    "unsigned": (0.1, 2, {"sender": None}),
    "unsigned, 15 MiB": (3, 1, {"sender": None, "sent": 15 * MIB}),
    "untrusted, with new DIDs": (0.1, 1, {"sender": "new"}),
    "requests of 15 MiB": (10, 4, {"sent": 15 * MIB, "wait": 2}),
    "replies of 10 MiB, read late": (15, 16, {"size": 10 * MIB, "unread": 3}),
    "streams": (0, 50, {"operation": "stream", "wait": 10, "new": True}),
    "streams with an event of 10 MiB": (10, 4, {"operation": "stream", "size": 10 * MIB, "wait": 2}),
    "leavers, answered late": (0.5, 4, {"wait": 2, "new": True, "leaves": 0.5}),
    "leavers, never answered": (2, 2, {"wait": 60, "sent": MIB, "leaves": 0.5}),
    "leavers of streams": (0.5, 4, {"operation": "stream", "wait": 60, "leaves": 0.5}),
}


class Soak:
    def __init__(self, rig):
        agent, ports = rig.module("bench.heavy_agent", free_port()), (free_port(), free_port())
        self._rig, self._database = rig, rig.folder / "outbound.db"
        inbound = rig.inbound({"url": agent.url}, grpc_port=ports[0], **CONFIG)
        outbound = rig.outbound(
            inbound.url, grpc_port=ports[1], store=f"sqlite:///{self._database}", **CONFIG
        )
        self.proxies = {"Inbound": cap(inbound), "Outbound": cap(outbound)}
        self._direct, self._through = Client(inbound, ports[0]), Client(outbound, ports[1], outbound=True)
        self._random = random.Random(0)
        self.outcomes, self.samples, self.reloads = defaultdict(Counter), defaultdict(list), 0

    async def run(self, seconds):
        async with self._direct, self._through, asyncio.TaskGroup() as group:
            loops = [group.create_task(self._keep_calling(name, *kind)) for name, kind in KINDS.items()]
            loops.append(group.create_task(self._keep_reloading()))
            until = time.monotonic() + seconds
            while time.monotonic() < until:
                await asyncio.sleep(1)
                self._sample()
            for loop in loops:
                loop.cancel()

    async def _keep_calling(self, name, pause, at_once, options):
        while True:
            self.outcomes[name].update(await asyncio.gather(*(self._call(**options) for _ in range(at_once))))
            await asyncio.sleep(pause)

    async def _call(self, leaves=None, **options):
        client = self._direct if "sender" in options else self._random.choice([self._direct, self._through])
        if options.get("sender"):
            options["sender"] = identity(f"stranger {self._random.random()}")
        try:
            async with asyncio.timeout(leaves):
                return await client.call(over_grpc=self._random.random() < 0.3, **options)
        except TimeoutError:
            return "left"

    async def _keep_reloading(self):
        """A change of `network` replaces every cache and connection."""
        while True:
            await asyncio.sleep(5)
            self.reloads += 1
            for proxy in self.proxies.values():
                path = Path(proxy.process.cmdline()[-1])
                network = {"allow": ["127.0.0.0/8", f"127.0.0.{self.reloads % 200}/32"]}
                draft = path.with_suffix(".draft")
                draft.write_text(json.dumps(json.loads(path.read_text()) | {"network": network}))
                draft.replace(path)
                proxy.process.send_signal(signal.SIGHUP)

    def _sample(self):
        for name, proxy in self.proxies.items():
            self.samples[f"{name} memory, MiB"].append(proxy.memory() / MIB)
            self.samples[f"{name} descriptors"].append(proxy.process.num_fds())
        self.samples["Redis, MiB"].append(self._rig.redis.client.info()["used_memory"] / MIB)
        self.samples["SQLite, MiB"].append(self._database.stat().st_size / MIB)


def report(soak, minutes):
    """Prints the figures, and returns whether all is well."""
    table("Calls", ["Kind", "Outcomes"], [[name, counted(each)] for name, each in soak.outcomes.items()])
    rows = []
    for name, samples in soak.samples.items():
        size = len(samples) // PERIODS
        medians = [statistics.median(samples[n * size : (n + 1) * size]) for n in range(PERIODS)]
        verdict = "level" if medians[-1] <= MOST_GROWTH * max(medians[-3:-1]) else "GROWS"
        rows.append([name, *(f"{each:.0f}" for each in (*medians, max(samples))), verdict])
    periods = [f"To minute {minutes * (n + 1) / PERIODS:g}" for n in range(PERIODS)]
    table(f"Medians of each period, with {soak.reloads} reloads", ["", *periods, "Highest", "Verdict"], rows)
    for name, proxy in soak.proxies.items():
        print(f"{name} peak memory: {proxy.peak_memory() / MIB:.0f} MiB")
    return set(soak.outcomes["small calls"]) == {ANSWERED} and all(row[-1] == "level" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    minutes = parser.parse_args().minutes
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Rig() as rig:
        uvloop.run((soak := Soak(rig)).run(60 * minutes))
        sys.exit(0 if report(soak, minutes) else 1)
