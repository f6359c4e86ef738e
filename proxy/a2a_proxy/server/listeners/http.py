"""The HTTP end of the inbound and outbound listeners."""

import asyncio
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING, cast

from aiohttp.http import HttpProcessingError, HttpVersion11
from msgspec import Struct

from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.context import Context, new_context
from a2a_proxy.pipeline.limits.memory import Share
from a2a_proxy.pipeline.limits.spool import Unsent
from a2a_proxy.pipeline.record import Side
from a2a_proxy.pipeline.run import run
from a2a_proxy.server import health, web
from a2a_proxy.server.clients import UNKNOWN
from a2a_proxy.server.listeners import responses
from a2a_proxy.server.listeners.tls import client_certificate
from a2a_proxy.server.listeners.waiting import HttpConnection
from a2a_proxy.server.state import ServerState, check_size, too_slow
from a2a_proxy.wire import decode, headers, sse
from a2a_proxy.wire.refusal import INVALID_REQUEST, malformed
from a2a_proxy.wire.traffic import Event, Reply, Request, sort_headers

if TYPE_CHECKING:
    from a2a_proxy.server import websocket as sockets
    from a2a_proxy.server.consent import handler as consent_page
    from a2a_proxy.server.websocket import WebSocket
    from a2a_proxy.wire import websocket
else:
    websocket = LazyModule("a2a_proxy.wire.websocket")
    sockets = LazyModule("a2a_proxy.server.websocket")
    consent_page = LazyModule("a2a_proxy.server.consent.handler")

CHUNK = 32 * 1024  # A write of this size to an empty buffer does not wait.


async def handle(state: ServerState, side: Side, incoming: web.BaseRequest) -> web.StreamResponse:
    runtime, method, target, received = state.runtime, incoming.method, incoming.raw_path, incoming.headers
    path, _, query = (target if target.startswith("/") else incoming.rel_url.raw_path_qs).partition("?")
    host = received.get("Host", "")
    if side == "inbound" and health.is_probe(runtime, method, host, path):
        return _whole(state, incoming, await state.health.reply(path, state.draining))
    if side == "inbound" and runtime.is_consent_page(host, path):
        return _whole(state, incoming, await consent_page.reply(runtime, incoming, path))
    limits, permit = runtime.config.limits, state.permit()
    passing, trust = sort_headers(received.items())
    request = Request(method, path, query, passing, trust, b"")
    if method == "GET" and _is_handshake(incoming):
        request.upgrade = websocket.WEBSOCKET
    client = state.client(side, request, incoming.remote or UNKNOWN, client_certificate(incoming))
    sink = _HttpSink(incoming, permit.memory, limits.stream_idle)
    binding = decode.likely_binding(method, path)
    ctx = new_context(runtime, side, request, binding, sink, permit, client, host)
    del runtime  # An admitted call keeps only a small part of it.
    try:
        reply = await run(ctx, partial(_receive, incoming))
        if sink.is_upgraded:
            raise asyncio.CancelledError  # aiohttp has nothing left to write.
        if sink.response is not None:
            return sink.response
        if len(reply.body) > CHUNK and request.method != "HEAD":
            return await _HttpSink(incoming, permit.memory, limits.request).whole(reply)
        return _whole(state, incoming, reply)
    except ConnectionError:
        if incoming.transport:
            incoming.transport.abort()
        raise asyncio.CancelledError from None  # which is how aiohttp learns that a client has left
    finally:
        permit.release()
        if sink.is_upgraded:  # The socket took the transport, so aiohttp has not heard of its end.
            incoming.protocol.connection_lost(None)


def _is_handshake(incoming: web.BaseRequest) -> bool:
    """Any other request with an `Upgrade` is a plain one."""
    return (
        "Upgrade" in incoming.headers
        and (incoming.method, incoming.version, incoming.body_exists) == ("GET", HttpVersion11, False)
        and websocket.names_upgrade(incoming.headers)
    )


def _whole(state: ServerState, incoming: web.BaseRequest, reply: Reply) -> web.StreamResponse:
    response = responses.whole(incoming, reply)
    if state.draining or not incoming.content.is_eof() or _is_handshake(incoming):
        response.force_close()
    return response


async def _receive(incoming: web.BaseRequest, ctx: Context) -> None:
    request, limits, content = ctx.call.request, ctx.runtime.config.limits, incoming.content
    if "#" in incoming.raw_path or not incoming.raw_path.isascii():
        raise malformed(
            "the URL has a # or a character that is not ASCII; percent-encode it", INVALID_REQUEST
        )
    headers.check_text(request)
    try:
        if content.is_eof():
            request.body = content.read_nowait()
            check_size(len(request.body), limits.body)
            ctx.permit.memory.add_received(len(request.body))
        else:
            check_size(incoming.content_length or 0, limits.body)
            async with asyncio.timeout(limits.request):
                request.body = await _body(incoming, ctx.permit.memory, limits.body)
    except TimeoutError:
        raise too_slow(limits.request) from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise malformed("the body's framing is broken", INVALID_REQUEST) from None
    ctx.permit.acquire_call()


async def _body(incoming: web.BaseRequest, memory: Share, limit: int) -> bytes:
    if incoming.headers.get("Expect", "").lower() == "100-continue" and incoming.version == HttpVersion11:
        await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        incoming.writer.output_size = 0
    with BytesIO() as body:
        while chunk := await incoming.content.readany():
            check_size(body.tell() + len(chunk), limit)
            memory.add_received(len(chunk))
            body.write(chunk)
        return body.getvalue()  # which makes no copy


class _HttpSink(Struct):
    _incoming: web.BaseRequest
    _memory: Share
    _write_timeout: float
    response: web.StreamResponse | None = None
    is_upgraded: bool = False

    async def open(self, reply: Reply) -> None:
        reply.headers["X-Accel-Buffering"] = "no"
        await self._write_head(response := responses.head_of(reply))
        for sent in (reply.headers, response.headers):  # A stream may last for hours, and needs them no more.
            sent.clear()

    async def write(self, events: list[Event]) -> None:
        if events:
            await self._write(_taken(events))

    async def whole(self, reply: Reply) -> web.StreamResponse:
        response = responses.head_of(reply)
        response.content_length = len(reply.body)
        await self._write_head(response)
        await self._write(reply.take_body())
        return response

    async def upgrade(self, reply: Reply, max_message: int) -> "WebSocket":
        reply.headers.update(websocket.UPGRADE_HEADERS)
        await responses.head_of(reply).prepare(self._incoming)
        transport, early = cast(HttpConnection, self._incoming.protocol).hand_over()
        self.is_upgraded = True
        return sockets.WebSocket.take_over(transport, early, self._memory, max_message, is_client=False)

    async def _write_head(self, response: web.StreamResponse) -> None:
        self.response = response
        if _is_handshake(self._incoming):  # What follows a refused one was meant as frames.
            response.force_close()
        await response.prepare(self._incoming)

    async def _write(self, data: bytes) -> None:
        response, transport = self.response, self._incoming.transport
        assert response is not None
        if not transport:
            raise ConnectionResetError
        if len(data) <= CHUNK and not transport.get_write_buffer_size():
            await response.write(data)  # It cannot wait, so it needs no timer.
            return
        with Unsent(data, self._memory) as unsent:
            del data
            while chunk := await unsent.read(CHUNK):
                if transport.get_write_buffer_size():
                    await unsent.make_way()
                try:
                    async with asyncio.timeout(self._write_timeout):
                        await response.write(chunk)
                except TimeoutError:
                    raise ConnectionAbortedError from None


def _taken(events: list[Event]) -> bytes:
    """Returns the events as they are written, and empties them so that nothing else holds their bytes."""
    data = b"".join(map(sse.written, events))
    for event in events:
        event.raw, event.data = b"", None
    return data
