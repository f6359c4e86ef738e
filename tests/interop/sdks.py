"""Each official SDK as an agent and as a client, behind one interface."""

import asyncio
import json
from asyncio.subprocess import PIPE
from base64 import b64encode
from pathlib import Path

from tests.interop.conversation import DATA, FILE, Conversation
from tests.support.agent import Agent
from tests.support.client import Client
from tests.support.exchange import fetch
from tests.support.names import PAIRS
from tests.support.ports import free_port
from tests.support.service import Service

# A form is a version and a binding.
FORMS = {"python": PAIRS, "js-1.3": PAIRS, "js-0.3": [form for form in PAIRS if form[0] == "0.3"]}


class PythonAgent(Agent):
    async def received(self):
        """Each call's `Trust-Caller` and each file in base64, since it was last asked."""
        callers = [seen.headers.get("Trust-Caller") for seen in self.seen]
        parts = [part for seen in self.seen if seen.message for part in seen.params.message.parts]
        self.seen.clear()
        return {"callers": callers, "files": [b64encode(part.raw).decode() for part in parts if part.raw]}


class JsAgent(Service):
    def __init__(self, sdk, forms):
        self._sdk, self._forms, self._ports = sdk, forms, (free_port(), free_port())
        self.url, self.grpc_address = f"http://127.0.0.1:{self._ports[0]}", f"127.0.0.1:{self._ports[1]}"

    async def start(self):
        self._process = await _node("agent", self._sdk, *self._ports, *map("/".join, self._forms))
        assert await self._process.stdout.readline() == b"ready\n"

    async def stop(self):
        self._process.stdin.close()
        await self._process.wait()

    async def received(self):
        return (await fetch(f"{self.url}/received")).json


def agent_of(sdk, forms):
    """An agent that lists these forms, and serves no other."""
    return PythonAgent(pairs=forms, strict=True) if sdk == "python" else JsAgent(sdk, forms)


class Clients(Service):
    """One process of each JavaScript SDK holds all of its conversations."""

    def __init__(self):
        self._processes = {}

    async def start(self):
        pass

    async def stop(self):
        for sdk in list(self._processes):
            await self._end(sdk)

    async def converse(self, sdk, url, form, webhook):
        """Returns the result of each step of the conversation."""
        async with asyncio.timeout(60):
            if sdk == "python":
                async with Client(url, *form) as client:
                    return await Conversation(client, webhook).results()
            order = {"url": url, "version": form[0], "binding": form[1], "webhook": webhook}
            return await self._order(sdk, order | {"data": DATA, "file": FILE})

    async def _order(self, sdk, order):
        if sdk not in self._processes:
            self._processes[sdk] = await _node("client", sdk)
        process = self._processes[sdk]
        process.stdin.write(json.dumps(order).encode() + b"\n")
        try:
            return json.loads(await process.stdout.readline())
        except BaseException:
            await self._end(sdk)  # Its late answer would be taken for that of the next order.
            raise

    async def _end(self, sdk):
        process = self._processes.pop(sdk)
        if process.returncode is None:
            process.kill()
        await process.wait()


def _node(role, sdk, *arguments):
    script = Path(__file__).with_name(f"{role}-{sdk.removeprefix('js-')}.js")
    return asyncio.create_subprocess_exec("node", script, *map(str, arguments), stdin=PIPE, stdout=PIPE)
