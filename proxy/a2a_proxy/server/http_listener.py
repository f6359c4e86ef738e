"""The HTTP end of the inbound and outbound listeners."""

import asyncio
from functools import partial
from io import BytesIO

from aiohttp import web
from aiohttp.http import HttpProcessingError, HttpVersion11

from a2a_proxy.pipeline import exit
from a2a_proxy.pipeline.exchange import Exchange, Side
from a2a_proxy.server.front import Front, Share, check_size, too_slow
from a2a_proxy.wire import decode, sse
from a2a_proxy.wire.refusal import INVALID_REQUEST, malformed
from a2a_proxy.wire.text import is_unicode
from a2a_proxy.wire.traffic import Event, Reply, Request, sort_headers

CHUNK = 64 * 1024


async def handle(front: Front, side: Side, incoming: web.BaseRequest) -> web.StreamResponse:
    runtime, share = front.runtime, Share(front)
    target = incoming.raw_path if incoming.raw_path.startswith("/") else incoming.rel_url.raw_path_qs
    path, _, query = target.partition("?")
    request = Request(incoming.method, path, query, *sort_headers(incoming.headers.items()), b"")
    sink = _Sink(incoming, runtime.config.limits.stream_idle)
    binding = decode.likely_binding(request.method, path)
    exchange = Exchange(runtime, side, request, binding, sink, incoming.headers.get("Host", ""))
    try:
        reply = await exit.run(exchange, partial(_receive, incoming, share))
        if sink.response is not None:
            return sink.response
        reply.headers.extend(reply.trust)
        if len(reply.body) > CHUNK and request.method != "HEAD":
            return await _Sink(incoming, runtime.config.limits.request).whole(reply)
        response = web.Response(
            body=reply.body or None, status=reply.status, reason=reply.phrase, headers=reply.headers
        )
        if front.draining or not incoming.content.is_eof():
            response.force_close()
        return response
    except ConnectionError:
        if incoming.transport:
            incoming.transport.abort()
        raise asyncio.CancelledError from None  # which is how aiohttp learns that a client has left
    finally:
        share.release()


async def _receive(incoming: web.BaseRequest, share: Share, exchange: Exchange) -> Reply:
    request, limits, content = exchange.call.request, exchange.runtime.config.limits, incoming.content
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
            share.hold(len(request.body))
        else:
            async with asyncio.timeout(limits.request):
                request.body = await _body(incoming, share)
    except TimeoutError:
        raise too_slow(limits.request) from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise malformed("the body's framing is broken", INVALID_REQUEST) from None
    return await share.handle(exchange)


async def _body(incoming: web.BaseRequest, share: Share) -> bytes:
    if incoming.headers.get("Expect", "").lower() == "100-continue" and incoming.version == HttpVersion11:
        await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        incoming.writer.output_size = 0
    with BytesIO() as body:
        while chunk := await incoming.content.readany():
            share.hold(len(chunk))
            body.write(chunk)
        return body.getvalue()  # which makes no copy


class _Sink:
    __slots__ = ("_incoming", "_patience", "response")

    def __init__(self, incoming: web.BaseRequest, patience: float) -> None:
        self._incoming = incoming
        self._patience = patience  # with a reader that takes nothing
        self.response: web.StreamResponse | None = None

    async def open(self, reply: Reply) -> None:
        reply.headers.extend(reply.trust)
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
                async with asyncio.timeout(self._patience):
                    await response.write(data[start : start + CHUNK])
        except TimeoutError:
            raise ConnectionAbortedError from None
