"""Loads that would take a proxy past the chart's memory limit, if `limits.buffered` did not hold."""

import asyncio
import resource
import time
from collections import Counter
from contextlib import suppress

from bench.heavy_calls import Client
from bench.measure import bar, row, table
from bench.rig import Rig
from tests.support.ports import free_port

MIB = 1 << 20
CAP = 1024 * MIB

# Each load is its name, the number of calls, how many run at once, and the options of `Client.call`.
LOADS = [
    ("32 unsigned requests of 15 MiB, one at a time", 32, 1, {"sent": 15 * MIB, "sender": None}),
    ("60 requests of 15 MiB", 60, 60, {"sent": 15 * MIB, "wait": 3}),
    ("100 replies of 10 MiB", 100, 100, {"size": 10 * MIB, "wait": 1}),
    ("16 replies of 60 MiB", 16, 16, {"size": 60 * MIB, "wait": 1}),
    ("16 tables of 60 MiB, with emoji", 16, 16, {"size": 50 * MIB, "table": True, "wait": 1}),
    ("50 streams with an event of 10 MiB", 50, 50, {"operation": "stream", "size": 10 * MIB, "wait": 5}),
    ("110 gets of 10 MiB, unread for 15 s", 110, 110, {"operation": "get", "size": 10 * MIB, "unread": 15}),
    ("4,000 small calls", 4000, 4000, {"wait": 1}),
]

# Each way is the options of `Client.call` that give the caller's form, and the agent's only binding, if any.
WAYS = {"JSON-RPC": ({}, ""), "gRPC": ({"over_grpc": True}, "")}
TRANSLATED_WAYS = {
    "0.3 to 1.0": ({"version": "0.3"}, "JSONRPC"),
    "gRPC to JSON-RPC": ({"over_grpc": True}, "JSONRPC"),
    "JSON-RPC to gRPC": ({}, "GRPC"),
}


def cap(proxy):
    """Has the system refuse it any memory past 1 GiB, which counts even what it has not touched."""
    proxy.process.rlimit(resource.RLIMIT_DATA, (CAP, CAP))
    return proxy


def _started(rig, outbound, only):
    """Returns a proxy with the default store and limits, and its client. With `only`, it translates."""
    agent, grpc_port = rig.module("bench.heavy_agent", free_port()), free_port()
    hotels = {"url": f"{agent.url}/{only}", "translate": bool(only) and not outbound}
    proxy = rig.inbound(hotels, grpc_port=grpc_port, store=f"sqlite:///{rig.folder}/{grpc_port}.db")
    if outbound:
        grpc_port, caller = free_port(), {"targets": {"translate": bool(only)}}
        store = f"sqlite:///{rig.folder}/{grpc_port}.db"
        proxy = rig.outbound(proxy.url, caller=caller, grpc_port=grpc_port, store=store)
    return cap(proxy), Client(proxy, grpc_port, outbound)


async def loads(_, options):
    await _table(WAYS, options)


async def translated(_, options):
    await _table(TRANSLATED_WAYS, options)


async def _table(ways, options):
    headings = ["Load", "Proxy", "Peak memory", "Seconds", "Outcomes", "Small calls beside it", "Slowest"]
    table("Under a cap of 1 GiB", headings, [])
    for side in ("inbound", "outbound"):
        for way, (form, only) in ways.items():
            for name, *load, more in LOADS:
                wanted = options.only.lower() in f"{side} {way} {name}".lower()
                if wanted and not ((side == "outbound" or only) and "sender" in more):
                    with Rig() as rig:
                        proxy, client = _started(rig, side == "outbound", only)
                        cells = await _run(proxy, client, *load, form, more)
                    row([name, f"{side} {way}", *cells])


async def _run(proxy, client, count, at_once, form, more):
    options = form | more
    outcomes, beside, slowest = Counter(), Counter(), [0]

    async def load():
        for _ in range(count // at_once):
            outcomes.update([await client.call(**options)])

    async def small_calls():
        while True:
            started = time.perf_counter()
            beside.update([await client.call()])
            slowest.append(time.perf_counter() - started)
            await asyncio.sleep(0.05)

    async with client:
        await client.call(**form)
        if "size" in options:  # The agent takes long to write its first, and answers nothing meanwhile.
            await client.call(**options | {"wait": 0, "unread": 0})
        started, small = time.perf_counter(), asyncio.create_task(small_calls())
        await asyncio.gather(*(load() for _ in range(at_once)))
        small.cancel()
        with suppress(asyncio.CancelledError):
            await small
    peak, seconds = bar(proxy.peak_memory() / MIB, 800, " MiB", 0), time.perf_counter() - started
    return [peak, f"{seconds:.0f}", counted(outcomes), counted(beside), f"{max(slowest):.1f} s"]


def counted(outcomes):
    return ", ".join(f"{count:,} {name}" for name, count in outcomes.most_common())
