"""`python -m tests.e2e.fleet.sizing` measures what a call costs Redis, for docs/operations.md."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from tests.support.redis import RedisServer
from tests.support.scene import stage
from tests.support.stub import Stub

CALLS = 3200


def new_task(_request):
    return {
        "task": {"id": str(uuid4()), "contextId": str(uuid4()), "status": {"state": "TASK_STATE_COMPLETED"}}
    }


def counters(redis):
    info = redis.client.info("all")
    scripts = info.get("cmdstat_evalsha", {}).get("calls", 0)
    return Counter(
        {
            "commands sent": scripts,
            "commands in scripts": info["total_commands_processed"] - scripts,
            "bytes sent": info["total_net_input_bytes"],
            "bytes in the append-only file": info["aof_current_size"],
            "µs of CPU": (info["used_cpu_sys"] + info["used_cpu_user"]) * 1e6,
            "bytes of memory": info["used_memory"],
        }
    )


def memory_by_kind(redis):
    sizes = Counter()
    for key in redis.client.scan_iter(count=1000):
        sizes["  of which " + key.split(b":")[2].decode()] += redis.client.memory_usage(key, samples=0)
    return sizes


async def measure(folder, side, connections):
    async with AsyncExitStack() as running:
        start, redis = running.enter_async_context, running.enter_context(RedisServer(folder))
        agent = await start(Stub(new_task))
        scene = await stage(start, folder, agent=agent, process=True, **{side: {"store": redis.url}})
        caller = scene.caller() if side == "inbound" else scene.local()

        async def calls(count):
            for _ in range(count):
                assert (await caller.send("x" * 1000)).state == "completed"

        await calls(1)
        before = counters(redis)
        await asyncio.gather(*(calls(CALLS // connections) for _ in range(connections)))
        totals = counters(redis) - before + memory_by_kind(redis)
    print(f"\nAn {side} call, {connections} at a time")
    for name, total in totals.items():
        if total > CALLS or name == "commands sent":
            print(f"{total / CALLS:10.1f} {name}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for side in ("inbound", "outbound"):
            for connections in (1, 32):
                asyncio.run(measure(Path(scratch), side, connections))
