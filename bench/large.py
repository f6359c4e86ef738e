"""What a message with a large file part costs, and what it does to the calls beside it."""

import asyncio
import base64
import http.client
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from bench import load, translation
from bench.measure import bar, table
from bench.rig import CALLER, HOTELS

MIB = 1 << 20
SIZES = (1, 5, 15)
REPEATS = 10
BESIDE_SECONDS = 15  # longer than the large messages take


def _sides(rig):
    return {
        "inbound": (rig.inbound(), partial(load.request, "/", CALLER, HOTELS.did, both=True)),
        "outbound": (rig.outbound(), partial(load.request, f"/did/{HOTELS.did}/")),
    }


def _translating_sides(rig):
    sides = (translation.inbound, translation.outbound)
    contenders = [side(rig, *versions) for side in sides for versions in translation.DIRECTIONS]
    return {each.name: (each.running, each.request) for each in contenders}


def _file(mib, version="1.0"):
    text = base64.b64encode(os.urandom(mib * MIB * 3 // 4)).decode()
    if version == "0.3":
        return [{"kind": "file", "file": {"bytes": text, "mimeType": "application/pdf"}}]
    return [{"raw": text, "mediaType": "application/pdf"}]


async def cost(rig, _):
    rows = []
    for name, (proxy, request) in (_sides(rig) | _translating_sides(rig)).items():
        await load.send(proxy.port, [request()], 1)
        rest, cells, version = proxy.memory(), [], request.keywords.get("version", "1.0")
        for mib in SIZES:
            requests = [request(parts=_file(mib, version)) for _ in range(REPEATS)]
            before = proxy.cpu()
            await load.send(proxy.port, requests, 1)
            cells.append(f"{(proxy.cpu() - before) / REPEATS / mib * 1000:.1f}")
        rows.append([name, *cells, bar((proxy.peak_memory() - rest) / (SIZES[-1] * MIB), 5, digits=1)])
    headings = ["Proxy", *(f"ms of CPU a MiB, at {mib} MiB" for mib in SIZES), "Peak memory, times 15 MiB"]
    table("A message with a file part", headings, rows)


async def beside(rig, _):
    """No stall of the event loop can outlast the longest wait for a request that needs nothing else."""
    rows = []
    for name, (proxy, request) in _sides(rig).items():
        await load.send(proxy.port, [request()], 1)
        large = [request(parts=_file(SIZES[-1])) for _ in range(20)]
        with ProcessPoolExecutor(1) as pool:
            await asyncio.wrap_future(pool.submit(int))
            waits = asyncio.wrap_future(pool.submit(_probe, proxy.port))
            sending, seconds = asyncio.create_task(load.send(proxy.port, large, 1)), []
            while not sending.done():
                seconds += await load.send(proxy.port, [request() for _ in range(20)], 4)
            await sending
            longest = max(await waits)
        p50, p99 = (statistics.quantiles(seconds, n=100)[share - 1] * 1000 for share in (50, 99))
        rows.append([name, f"{p50:.1f} ms", f"{p99:.1f} ms", bar(longest * 1000, 100, " ms", 0)])
    table("Small calls beside a sender of 15 MiB parts", ["Proxy", "Median", "p99", "Longest stall"], rows)


def _probe(port):
    """In a process of its own, so that the load's event loop does not count."""
    connection, waits, until = (
        http.client.HTTPConnection("127.0.0.1", port),
        [],
        time.monotonic() + BESIDE_SECONDS,
    )
    while time.monotonic() < until:
        started = time.perf_counter()
        connection.request("GET", "/did.json")
        connection.getresponse().read()
        waits.append(time.perf_counter() - started)
        time.sleep(0.002)
    return waits
