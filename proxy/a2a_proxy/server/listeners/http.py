"""The HTTP end of the inbound and outbound listeners."""

import asyncio
from functools import partial
from io import BytesIO

from aiohttp import web
from aiohttp.http import HttpProcessingError, HttpVersion11

from a2a_proxy.pipeline.context import Context, new_context
from a2a_proxy.pipeline.record import Side
from a2a_proxy.pipeline.run import run
from a2a_proxy.server.state import Permit, ServerState, check_size, too_slow
from a2a_proxy.wire import decode, sse
from a2a_proxy.wire.refusal import INVALID_REQUEST, malformed
from a2a_proxy.wire.text import is_unicode
from a2a_proxy.wire.traffic import Event, Reply, Request, sort_headers

CHUNK = 64 * 1024


async def handle(state: ServerState, side: Side, incoming: web.BaseRequest) -> web.StreamResponse:
    runtime, permit = state.runtime, Permit(state)
    target = incoming.raw_path if incoming.raw_path.startswith("/") else incoming.rel_url.raw_path_qs
    path, _, query = target.partition("?")
    request = Request(incoming.method, path, query, *sort_headers(incoming.headers.items()), b"")
    sink = _HttpSink(incoming, runtime.config.limits.stream_idle)
    binding = decode.likely_binding(request.method, path)
    ctx = new_context(
        runtime, side, request, binding, sink, incoming.remote or "unknown", incoming.headers.get("Host", "")
    )
    try:
        reply = await run(ctx, partial(_receive, incoming, permit))
        if sink.response is not None:
            return sink.response
        _add_own_headers(reply)
        if len(reply.body) > CHUNK and request.method != "HEAD":
            return await _HttpSink(incoming, runtime.config.limits.request).whole(reply)
        response = web.Response(
            body=reply.body or None, status=reply.status, reason=reply.phrase, headers=reply.headers
        )
        if state.draining or not incoming.content.is_eof():
            response.force_close()
        return response
    except ConnectionError:
        if incoming.transport:
            incoming.transport.abort()
        raise asyncio.CancelledError from None  # which is how aiohttp learns that a client has left
    finally:
        permit.release()


async def _receive(incoming: web.BaseRequest, permit: Permit, ctx: Context) -> None:
    request, limits, content = ctx.call.request, ctx.runtime.config.limits, incoming.content
    if "#" in incoming.raw_path or not incoming.raw_path.isascii():
        raise malformed(
            "the URL has a # or a character that is not ASCII; percent-encode it", INVALID_REQUEST
        )
    if not is_unicode("".join(request.headers.values())):
        raise malformed("a header is not UTF-8; encode its value", INVALID_REQUEST)
    check_size(incoming.content_length or 0, limits.body)
    try:
        if content.is_eof():
            request.body = content.read_nowait()
            permit.acquire_bytes(len(request.body))
        else:
            async with asyncio.timeout(limits.request):
                request.body = await _body(incoming, permit)
    except TimeoutError:
        raise too_slow(limits.request) from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise malformed("the body's framing is broken", INVALID_REQUEST) from None
    permit.acquire_call()


async def _body(incoming: web.BaseRequest, permit: Permit) -> bytes:
    if incoming.headers.get("Expect", "").lower() == "100-continue" and incoming.version == HttpVersion11:
        await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        incoming.writer.output_size = 0
    with BytesIO() as body:
        while chunk := await incoming.content.readany():
            permit.acquire_bytes(len(chunk))
            body.write(chunk)
        return body.getvalue()  # which makes no copy


def _add_own_headers(reply: Reply) -> None:
    reply.headers.extend(reply.trust)
    reply.headers.setdefault("Server", "a2a-trust-proxy")  # aiohttp would otherwise give its version.


class _HttpSink:
    __slots__ = ("_incoming", "_write_timeout", "response")

    def __init__(self, incoming: web.BaseRequest, write_timeout: float) -> None:
        self._incoming = incoming
        self._write_timeout = write_timeout
        self.response: web.StreamResponse | None = None

    async def open(self, reply: Reply) -> None:
        _add_own_headers(reply)
        reply.headers["X-Accel-Buffering"] = "no"
        self.response = web.StreamResponse(status=reply.status, reason=reply.phrase, headers=reply.headers)
        await self.response.prepare(self._incoming)

    async def write(self, events: list[Event]) -> None:
        if events:
            await self._write(b"".join(map(sse.written, events)))

    async def whole(self, reply: Reply) -> web.StreamResponse:
        self.response = web.StreamResponse(status=reply.status, reason=reply.phrase, headers=reply.headers)
        self.response.content_length = len(reply.body)
        await self.response.prepare(self._incoming)
        await self._write(reply.body)
        return self.response

    async def _write(self, data: bytes) -> None:
        response, transport = self.response, self._incoming.transport
        assert response is not None
        if len(data) < CHUNK and transport and not transport.get_write_buffer_size():
            await response.write(data)  # it cannot wait, so it needs no timer
            return
        try:
            for start in range(0, len(data), CHUNK):
                async with asyncio.timeout(self._write_timeout):
                    await response.write(data[start : start + CHUNK])
        except TimeoutError:
            raise ConnectionAbortedError from None
