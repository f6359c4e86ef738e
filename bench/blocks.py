"""How soon a block ends the streams on another replica."""

import asyncio
import random
import statistics
import time

import aiohttp

from bench import load
from bench.measure import bar, table
from bench.rig import CALLER, HOTELS
from tests.support.ports import free_port

ROUNDS = 10


async def ending(rig, _):
    admin = f"127.0.0.1:{free_port()}"
    rig.inbound(store_prefix="shared", admin={"listen": admin})
    other, rows = rig.inbound(store_prefix="shared"), []
    async with aiohttp.ClientSession(f"http://{admin}", raise_for_status=True) as session:
        for count in (1, 1000):
            seconds, cpu = zip(*[await _round(session, other, count) for _ in range(ROUNDS)], strict=True)
            median, used = (f"{statistics.median(each):.2f} s" for each in (seconds, cpu))
            rows.append([f"{count:,}", median, bar(max(seconds), 2, " s"), used])
    headings = ["Streams", "Median", "Slowest", "The replica's CPU"]
    table("From the start of a block to the end of the last stream", headings, rows)


async def _round(session, replica, count):
    """Returns the seconds until the last stream has ended, and the replica's CPU for them."""

    async def ended(reader, writer):
        if b"BLOCKED" not in (rest := await reader.readuntil(b"\r\n0\r\n\r\n")):
            raise RuntimeError(f"an unexpected ending: {rest}")
        writer.close()
        return time.perf_counter()

    requests = (load.request("/", CALLER, HOTELS.did, stream=True) for _ in range(count))
    streams = await asyncio.gather(*(load.open_stream(replica.port, each) for each in requests))
    await asyncio.sleep(random.random())  # A block may come at any time between two of a replica's polls.
    endings, started = asyncio.gather(*(ended(*each) for each in streams)), time.perf_counter()
    cpu = replica.cpu()
    await session.post("/api/blocks", json={"who": CALLER.did})
    seconds, cpu = max(await endings) - started, replica.cpu() - cpu
    await session.delete("/api/blocks", json={"who": CALLER.did})
    return seconds, cpu
