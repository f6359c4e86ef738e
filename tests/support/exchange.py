"""HTTP requests that go out exactly as written, and their replies."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
from yarl import URL

from tests.support import sse


@dataclass
class Request:
    """May be changed after it is signed, and sent any number of times, each on a new connection."""

    method: str
    url: str
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    tls: object = None  # a `Tls` to trust

    async def send(self):
        """Returns the whole reply, a stream's too."""
        async with self.open() as reply:
            await reply.finish()
        return reply

    @asynccontextmanager
    async def open(self):
        """Gives the reply as soon as its headers arrive, and hangs up on leaving."""
        async with (
            aiohttp.ClientSession(skip_auto_headers=["Content-Type"], max_field_size=2**16) as session,
            session.request(
                self.method,
                URL(self.url, encoded=True),
                headers=self.headers,
                data=self.body or None,
                allow_redirects=False,
                ssl=self.tls.client_context() if self.tls else True,
            ) as response,
        ):
            yield Reply(response)


async def fetch(url, method="GET", *, headers=None, json=None, tls=None):
    typed = {} if json is None else {"Content-Type": "application/json"}
    return await Request(method, url, {**typed, **(headers or {})}, encode(json), tls).send()


def encode(value):
    return b"" if value is None else json.dumps(value).encode()


class Reply:
    """`result` and what follows it read alike in every version and binding, and in a stream's last event."""

    def __init__(self, response):
        self.status, self.phrase, self.headers = response.status, response.reason, response.headers
        self.refusal = self.headers.get("Trust-Refusal")
        self.streams = response.content_type == "text/event-stream"
        self.frames = []  # of a stream, as written: comments and seals too
        self.events = []  # of a stream, parsed
        self.body = b""
        self._response = response
        self._unread = sse.frames(response.content)

    def __repr__(self):
        content = self.body or b"".join(self.frames)
        return f"<Reply {self.status} {self.refusal or self.phrase} {content[:500]!r}>"

    async def next_event(self):
        """None once the stream has ended."""
        async for frame in self._unread:
            self.frames.append(frame)
            if data := sse.data(frame):
                self.events.append(json.loads(data))
                return self.events[-1]
        return None

    async def finish(self):
        while self.streams and await self.next_event() is not None:
            pass
        self.body = b"".join(self.frames) if self.streams else await self._response.read()

    @property
    def json(self):
        return self.events[-1] if self.streams else json.loads(self.body)

    @property
    def info(self):
        return json.loads(self.headers["Trust-Info"])

    @property
    def error(self):
        return self.json.get("error")

    @property
    def result(self):
        """The task, message, update or other result, without its wrapping."""
        assert self.status == 200 and not self.error, self
        value = self.json.get("result", self.json)
        wrappers = ("task", "message", "statusUpdate", "artifactUpdate")
        return next((value[name] for name in wrappers if name in (value or ())), value)

    @property
    def task(self):
        return self.result.get("taskId") or self.result.get("id")

    @property
    def context(self):
        return self.result.get("contextId")

    @property
    def state(self):
        """As A2A 0.3 spells it on JSON-RPC, such as `input-required`."""
        state = self.result["status"]["state"].removeprefix("TASK_STATE_").lower()
        return state.replace("_", "-").replace("cancelled", "canceled")
