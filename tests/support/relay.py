"""Sits on the network between two parties and changes what passes."""

from dataclasses import dataclass, replace

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from tests.support import sse
from tests.support.service import HttpService, is_card, record

_FRAMING = ("connection", "content-length", "host", "keep-alive", "transfer-encoding")


class Cut(Exception):
    """A hook raises this to drop the connection."""


@dataclass
class Answer:
    status: int
    headers: CIMultiDict
    body: bytes  # empty when a stream opens


class Relay(HttpService):
    """Forwards to the origin `to`. Hooks may be set at any time, and only `on_card` sees cards.

    `on_request(Seen)`, `on_reply(Answer)` and `on_card(Answer)` change their argument. `on_event(bytes)`
    returns the bytes to send in an event's place: none to drop it, or with an earlier one to reorder them.
    """

    def __init__(self, to=None):
        super().__init__()
        self.to = to
        self.seen = []  # as they arrived, to replay
        self.on_request = self.on_reply = self.on_card = lambda message: None
        self.on_event = lambda frame: frame

    async def handle(self, request):
        try:
            return await self._forward(request)
        except (Cut, aiohttp.ClientError):
            if request.transport:
                request.transport.close()
            return web.Response()

    async def _forward(self, request):
        call, card = await record(request), is_card(request.path)
        if not card:
            self.seen.append(replace(call, headers=call.headers.copy()))
            self.on_request(call)
        async with (
            aiohttp.ClientSession(auto_decompress=False, skip_auto_headers=["Content-Type"]) as session,
            session.request(
                call.method,
                URL(self.to + call.path, encoded=True),
                headers=_unframed(call.headers),
                data=call.body or None,
                allow_redirects=False,
            ) as upstream,
        ):
            streams = upstream.content_type == "text/event-stream"
            answer = Answer(
                upstream.status, _unframed(upstream.headers), b"" if streams else await upstream.read()
            )
            (self.on_card if card else self.on_reply)(answer)
            if not streams:
                return web.Response(status=answer.status, headers=answer.headers, body=answer.body)
            response = web.StreamResponse(status=answer.status, headers=answer.headers)
            await response.prepare(request)
            async for frame in sse.frames(upstream.content):
                await response.write(self.on_event(frame))
            return response


def _unframed(headers):
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in _FRAMING)
