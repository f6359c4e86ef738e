"""The proxy that wrote the fixtures, and that reads them.

It runs with its clock set back, so nothing in a fixture ever expires.
"""

import json
import time
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from unittest.mock import patch

from a2a_proxy.store import clock
from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did
from tests.support.proxy import Proxy
from tests.support.stub import Stub, stream

MADE = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
PREFIX = "a2a"
SKILLS = {"search": {}, "book": {"delegation": {"scope": "booking", "price": "25.00 USD"}}}


@dataclass
class Past:
    """`hotels` is behind the proxy, and calls the plain agents `east` and `west` through it."""

    proxy: Proxy
    did: str
    hotels: Stub
    east: Stub
    west: Stub

    def caller(self, name, **options):
        return Caller(name, self.proxy.url("hotels"), self.did, **options)

    def to_any_peer(self, scope=None):
        url = self.proxy.via("hotels", "/capability/rooms/")
        return Caller("hotels", url, sign=UNSIGNED, headers={"Trust-Scope": scope})


@contextmanager
def clock_set_back(seconds_on=0):
    offset = MADE + seconds_on - time.monotonic()
    with (
        patch("time.time", lambda: time.monotonic() + offset),
        patch("time.time_ns", lambda: int(time.time() * 1e9)),
        patch.object(clock, "_AT_START", clock.Reading.of_wall_clock()),  # Or else this would be a step.
    ):
        yield


@asynccontextmanager
async def running(directory, store, key_file, *, best, seconds_on=0):
    """`best` is the peer that a new conversation goes to."""
    with clock_set_back(seconds_on):
        async with Stub(answer) as hotels, Stub(answer) as east, Stub(answer) as west:
            agent = {"url": hotels.url, "key_file": str(key_file), "targets": {}}
            rules = {"default_skill": "search", "skills": SKILLS}
            config = {"store": store, "store_prefix": PREFIX, "agents": {"hotels": agent | rules}}
            peers = [
                {
                    "did": did(name),
                    "url": peer.url,
                    "capabilities": ["rooms"],
                    "trust_score": 50 + (name == best),
                }
                for name, peer in (("east", east), ("west", west))
            ]
            async with Proxy(directory, config, registry=peers) as proxy:
                own = (await proxy.admin("/api/agents")).json["local"][0]["did"]
                yield Past(proxy, own, hotels, east, west)


async def answer(request):
    """A new task is named after its message's text, and waits for input."""
    body = json.loads(await request.read())
    message = body["params"].get("message")
    name = (message.get("taskId") or message["parts"][0]["text"]) if message else body["params"]["id"]
    task = {"id": name, "contextId": f"about {name}", "status": {"state": "TASK_STATE_INPUT_REQUIRED"}}
    if body["method"] == "SendStreamingMessage":
        return await stream(request, {"task": task})
    return {"task": task} if message else task
