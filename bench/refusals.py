"""What a stranger's refused call costs the proxy and Redis: `python -m bench.refusals`."""

import asyncio
import os
from statistics import median

import uvloop

from a2a_proxy.crypto.keys import Identity, Key
from bench import load
from bench.measure import table
from bench.rig import CALLER, HOTELS, Rig

ROUNDS, CALLS = 15, 2000
HEADINGS = ["Calls", "Proxy", "Its CPU a call", "Refusals in Redis"]


def misdirected():
    key = Key(os.urandom(32))
    return load.request("/", Identity(key.did, key), CALLER.did)


LOADS = {
    "Unsigned": load.request,
    "Misdirected, each from a new DID": misdirected,
    "Admitted": lambda: load.request("/", CALLER, HOTELS.did),
}


async def send(port, requests):
    left = iter(requests)

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for raw in left:
            writer.write(raw)
            await load.reply(reader)
        writer.close()

    await asyncio.gather(*(connection() for _ in range(load.CONNECTIONS)))


async def rows(rig, name, request):
    proxies = {"The release": rig.inbound(environment=rig.released), "This one": rig.inbound()}
    costs = {label: [] for label in proxies}
    for _ in range(ROUNDS):
        for label, proxy in proxies.items():
            requests, before = [request() for _ in range(CALLS)], proxy.cpu()
            await send(proxy.port, requests)
            costs[label].append((proxy.cpu() - before) / CALLS)
    store = rig.redis.client
    sizes = (sum(map(store.strlen, store.scan_iter(f"p{p.port}:*:refusals:*"))) for p in proxies.values())
    return [
        [name, label, f"{median(costs[label]) * 1e6:.0f} µs", f"{size / 1000:.0f} KB"]
        for label, size in zip(proxies, sizes, strict=True)
    ]


def all_rows():
    for name, request in LOADS.items():
        with Rig() as rig:
            yield from uvloop.run(rows(rig, name, request))


if __name__ == "__main__":
    table(f"The median of {ROUNDS} interleaved rounds of {CALLS:,} calls", HEADINGS, all_rows())
