"""Each official SDK as an agent and as a client, behind one interface."""

import asyncio
import json
from asyncio.subprocess import PIPE
from pathlib import Path

from tests.support.agent import Agent
from tests.support.client import Client, state
from tests.support.exchange import fetch
from tests.support.ports import free_port

VERSIONS = {"python": ("1.0", "0.3"), "js-1.3": ("1.0", "0.3"), "js-0.3": ("0.3",)}


class PythonAgent(Agent):
    async def callers(self):
        return [seen.headers.get("Trust-Caller") for seen in self.seen]


class JsAgent:
    def __init__(self, sdk):
        self._sdk, self._port = sdk, free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    async def start(self):
        self._process = await _node("agent", self._sdk, self._port, free_port())
        assert await self._process.stdout.readline() == b"ready\n"

    async def stop(self):
        self._process.stdin.close()
        await self._process.wait()

    async def callers(self):
        return (await fetch(f"{self.url}/callers")).json


def agent_of(sdk):
    return PythonAgent() if sdk == "python" else JsAgent(sdk)


async def converse(sdk, url, version, binding):
    """Sends, streams, gets and cancels, in five calls, and returns what came back."""
    if sdk == "python":
        return await _converse_in_python(url, version, binding)
    process = await _node("client", sdk, url, version, binding)
    try:
        output, _ = await asyncio.wait_for(process.communicate(), 60)
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0, "the client failed: see its stderr"
    return json.loads(output)


async def _converse_in_python(url, version, binding):
    async with Client(url, version, binding) as client:
        sent = await client.send("hello")
        *_, update, last = [event async for event in client.stream("again")]
        got = await client.get(sent.id)
        held = await client.send("hold", wait=False)
        cancelled = await client.cancel(held.id)
    return {
        "send": [state(sent), sent.artifacts[0].parts[0].text],
        "stream": [state(last.status_update), update.artifact_update.artifact.parts[0].text],
        "get": [state(got), got.artifacts[0].parts[0].text],
        "cancel": state(cancelled),
    }


def _node(role, sdk, *arguments):
    script = Path(__file__).with_name(f"{role}-{sdk.removeprefix('js-')}.js")
    return asyncio.create_subprocess_exec("node", script, *map(str, arguments), stdin=PIPE, stdout=PIPE)
