"""What a full store of receipts costs: `python -m bench.receipts [--count N]`.

Each receipt is a receiver's record of one signed call, with both proofs.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from a2a_proxy.receipts.query import Filter, page
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.store.connect import open_store
from tests.receipts.sample import HOTELS, exchange, record
from tests.support.redis import RedisServer

CHAINS = 20  # as if the proxy had been started so many times
BATCH = 250
QUERIES = 50
MAX_MB = 150
MAX_QUERY_MS = 50

# A child's peak starts at its parent's, so a small process starts the command.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "wb"), check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


async def fill(url, count):
    """Returns tasks from all over the store."""
    store, tasks = open_store(url, "a2a"), []
    recorders = [Recorder(store) for _ in range(CHAINS)]
    for start in range(0, count, BATCH):
        receipts = [exchange()[1] for _ in range(min(BATCH, count - start))]
        await record(recorders[start * CHAINS // count], receipts)
        tasks.append(receipts[0]["task"])
    await store.close()
    return tasks[:: max(1, len(tasks) // QUERIES)]


async def query_ms(url, tasks):
    store, times = open_store(url, "a2a"), []
    await store.ping()
    for task in tasks:
        started = time.perf_counter()
        found = await page(store, Filter(task=task), 50, None)
        times.append((time.perf_counter() - started) * 1000)
        assert [item["task"] for item in found.items] == [task]
    await store.close()
    return times


def command(output, *args):
    """Runs `a2a-proxy receipts`, and returns its seconds and its peak resident memory in MB."""
    started = time.perf_counter()
    line = [sys.executable, "-c", PEAK, output, sys.executable, "-m", "a2a_proxy", "receipts", *args]
    peak = int(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    return time.perf_counter() - started, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure(name, url, folder, count, stored_bytes):
    """Prints one row, and returns whether it is within the bounds."""
    empty = stored_bytes()
    tasks = asyncio.run(fill(url, count))
    size = (stored_bytes() - empty) / count
    times = asyncio.run(query_ms(url, tasks))

    config, export, verdict = folder / "a2a-proxy.yaml", folder / "export.jsonl", folder / "verdict.json"
    (folder / "hotels.key").write_text("02" * 32)
    agents = {"hotels": {"url": "http://127.0.0.1:9", "key_file": "hotels.key"}}
    config.write_text(json.dumps({"inbound": {"listen": "127.0.0.1:8080"}, "store": url, "agents": agents}))
    runs = [
        command(export, "export", "-c", config),
        command(verdict, "verify", export, "--json", "--signer", HOTELS.did),
    ]
    assert json.loads(verdict.read_bytes())["receipts"] == count

    cells = [name, f"{size:,.0f}", f"{export.stat().st_size / count:,.0f}"]
    cells += [f"{statistics.median(times):.1f} ms, {max(times):.1f} ms"]
    cells += [f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak in runs]
    print(f"| {' | '.join(cells)} |", flush=True)
    return max(times) < MAX_QUERY_MS and all(peak < MAX_MB for _, peak in runs)


def on_sqlite(folder, count):
    def file_bytes():
        return sum(path.stat().st_size for path in folder.glob("receipts.db*"))

    return measure("SQLite", f"sqlite:///{folder}/receipts.db", folder, count, file_bytes)


def on_redis(folder, count):
    with RedisServer(folder, "appendonly no") as server:
        return measure("Redis", server.url, folder, count, lambda: server.client.info()["used_memory"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1_000_000, help="receipts in each store")
    count = parser.parse_args().count
    if count < 1:
        parser.error("--count must be at least 1")
    print(f"{count:,} receipts in up to {CHAINS} chains\n")
    print("| Store | Bytes a receipt | In the export | Query by task: median, worst | `export` | `verify` |")
    print("|---|---|---|---|---|---|")
    within = []
    for run in on_sqlite, on_redis:
        with tempfile.TemporaryDirectory() as folder:
            within.append(run(Path(folder), count))
    if not all(within):
        sys.exit(f"A query took {MAX_QUERY_MS} ms or more, or a command {MAX_MB} MB or more.")


if __name__ == "__main__":
    main()
