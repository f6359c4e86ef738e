"""Whether the chains of past processes slow anything: `python -m bench.chains [COUNT ...]`.

Each chain holds one receipt. Queries and pruning each open the store anew, as a command does.
Costs are CPU time, with that of Redis, since other work on the machine changes those least.
"""

import argparse
import statistics
import time
from contextlib import asynccontextmanager
from uuid import uuid4

import uvloop

from a2a_proxy.config.models import Retention
from a2a_proxy.receipts import pruning
from a2a_proxy.receipts.export import export
from a2a_proxy.receipts.query import Filter, page
from a2a_proxy.store.connect import open_store
from bench import load
from bench.measure import SIGNED, table
from bench.rig import CALLER, HOTELS, Rig, cpu
from tests.receipts import chains

PREFIX = "a2a"
REPEATS = 7
CALLS = 1000
PRUNED = 10
HEADINGS = [
    *("Store", "Chains", "Written by", "A call", "A page of 50", "By task", f"Pruning {PRUNED}"),
    *("`export`, each chain", "Slowest call", "Indexing, and its slowest call"),
]


@asynccontextmanager
async def connected(url):
    store = open_store(url, PREFIX)
    try:
        yield store
    finally:
        await store.close()


async def cost(rig, url, work, repeats=REPEATS):
    """Returns the median CPU milliseconds that `work` takes with a new connection."""
    costs = []
    for _ in range(repeats):
        before = time.process_time() + cpu(rig.redis.process.pid)
        async with connected(url) as store:
            await work(store)
        costs.append((time.process_time() + cpu(rig.redis.process.pid) - before) * 1000)
    return statistics.median(costs)


async def send(proxy, count):
    """Returns the milliseconds of calls that are sent one at a time."""
    requests = (load.request("/", CALLER, HOTELS.did) for _ in range(count))
    return [seconds * 1000 for seconds in await load.send(proxy.port, requests, 1, SIGNED)]


async def calls_until(proxy, is_done):
    times = await send(proxy, 20)
    while not await is_done():
        times += await send(proxy, 20)
    return times


async def newest(store):
    assert len((await page(store, Filter(), 50)).items) == 50


async def by_task(store):
    assert len((await page(store, Filter(task="task 77"), 50)).items) == 1


async def prune(store):
    retention = Retention(max_receipts=str((await store.usage())["admitted"].receipts - PRUNED))
    assert sum([removed async for removed in pruning.prune(store, retention)]) == PRUNED


async def row(rig, kind, count, by_release):
    url = rig.redis.url if kind == "Redis" else f"sqlite:///{rig.folder / uuid4().hex}.db"

    async def exported(store):
        lines = [1 async for _ in export(store, await store.chains(), [HOTELS], Retention())]
        assert len(lines) == 2 * count + 2

    async with connected(url) as store:
        if by_release:
            await chains.write_as_release(rig.released, (url, PREFIX), count)
        else:
            await chains.write(store, count)
        per_chain = await cost(rig, url, exported, 1) / count
        proxy = rig.inbound(store=url, store_prefix=PREFIX)
        started = time.perf_counter()
        meanwhile = await calls_until(proxy, store.is_indexed)
        indexing = f"{time.perf_counter() - started:.1f} s, {max(meanwhile):.0f} ms"
    before = proxy.cpu() + cpu(rig.redis.process.pid)
    calls = await send(proxy, CALLS)
    per_call = (proxy.cpu() + cpu(rig.redis.process.pid) - before) * 1000 / CALLS
    proxy.stop()
    return [
        *(kind, f"{count:,}", "The release" if by_release else "This code", f"{per_call:.1f} ms"),
        *[f"{await cost(rig, url, work):.0f} ms" for work in (newest, by_task, prune)],
        *(f"{per_chain:.2f} ms", f"{max(calls):.0f} ms", indexing if by_release else ""),
    ]


def rows(counts):
    for kind in "SQLite", "Redis":
        for count in counts:
            for by_release in False, True:
                with Rig() as rig:
                    yield uvloop.run(row(rig, kind, count, by_release))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[2000, 25_000, 100_000], metavar="COUNT")
    counts = parser.parse_args().counts
    if min(counts) < 100:
        parser.error("a COUNT must be at least 100")
    table("With the chains of past processes", HEADINGS, rows(counts))
