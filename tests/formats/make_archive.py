"""`python -m tests.formats.make_archive` writes the fixtures of a new format of the archive."""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from a2a_proxy.archive.segments import VERSION
from tests.archive.sample import settings, written
from tests.config.command import run
from tests.support import names
from tests.support.agent import Agent
from tests.support.caller import Caller
from tests.support.proxy import Proxy


async def make(folder, scratch):
    """Bodies are plain, encrypted and erased, and there are enough segments for a merged index."""
    folder.mkdir()
    (key := folder / "bodies.key").write_text(names.seed("bodies").hex() + "\n")

    async def receipts(*arguments):
        result = await asyncio.to_thread(run, "receipts", *arguments, "-c", proxy.path)
        assert result.exit_code == 0, result.output

    async with Agent() as agent:
        config = {"archive": settings(folder), "agents": {"hotels": {"url": agent.url, "record": "bodies"}}}
        async with Proxy(scratch, config) as proxy:
            alice = Caller("alice", proxy.url("hotels"), proxy.did("hotels"))
            task = (await alice.send("ask", context="trip")).task
            await receipts("erase", "--task", (await alice.send("forget me")).task)
            await written(proxy)
            await proxy.reload({"archive": {"key_file": str(key)}})
            while len([*folder.rglob("segments/*/*")]) <= 16:
                await alice.call("get", task)
                await asyncio.sleep(0.1)
            await alice.call("stream", task, text="done")
            await written(proxy)
            await receipts("show", "--task", task, "--out", folder / "task.jsonl")


if __name__ == "__main__":
    if (folder := Path(__file__).parent / f"archive-{VERSION}").exists():
        sys.exit(f"{folder} exists, and later versions must read it as it is")
    with TemporaryDirectory() as scratch:
        asyncio.run(make(folder, Path(scratch)))
