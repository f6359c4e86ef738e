"""Bounds the memory and the time of connections that have brought no whole request."""

import asyncio
import logging
from typing import Any, cast

from aiohttp import StreamReader

from a2a_proxy.config.models import Limits
from a2a_proxy.pipeline import cleanup
from a2a_proxy.pipeline.limits.memory import SMALL_BODY
from a2a_proxy.server import web
from a2a_proxy.telemetry import logs

MAX_WAITING = 128 << 20  # Past this many bytes, those that have waited longest are closed.
CONNECTION_SIZE = 12 << 10  # This covers aiohttp's objects, and a head of the usual size.
USUAL_HEAD = 4 << 10
LONG_HEAD = 64 << 10  # A connection with more than this besides its body stays counted during its call.
# A request's head may take this many times limits.request, and so by default may the wait for the next. That
# outlasts the 60 s for which most load balancers keep an idle connection.
HEAD_FACTOR = 1.25


class WaitingRoom:
    def __init__(self) -> None:
        self._sizes: dict[HttpConnection, int] = {}  # The first has waited longest.
        self._total = 0
        self._clearing: asyncio.Task[None] | None = None

    def count(self, connection: "HttpConnection", size: int) -> None:
        self._total += size - self._sizes.get(connection, 0)
        self._sizes[connection] = size
        if self._total > MAX_WAITING and not self._clearing:
            self._clearing = asyncio.create_task(self._clear(list(self._sizes)))

    def remove(self, connection: "HttpConnection") -> None:
        self._total -= self._sizes.pop(connection, 0)

    async def _clear(self, oldest_first: list["HttpConnection"]) -> None:
        await asyncio.sleep(0.02)  # Meanwhile each of them that has a whole request leaves.
        self._clearing, closed, candidates = None, 0, set(oldest_first)
        for connection in [each for each in self._sizes if each in candidates]:
            if self._total <= MAX_WAITING * 3 // 4:
                break
            self.remove(connection)
            if connection.transport:
                connection.transport.abort()
                closed += 1
        if closed:
            detail = "too many were idle or slow to send a request; limit each client's at the load balancer"
            logs.log(logging.WARNING, "connections closed", count=closed, detail=detail)


class _Early:
    """Stands for the parser of an upgraded connection, which aiohttp gives what it read past the head."""

    _data = b""

    def feed_data(self, data: bytes) -> None:
        self._data = data

    def feed_eof(self) -> None:
        pass

    def take(self) -> bytes:
        data, self._data = self._data, b""
        return data


class HttpConnection(web.RequestHandler):
    """Is in the waiting room except while it has a call. A large body counts in `limits.buffered` instead."""

    __slots__ = (
        *("_body", "_head", "_is_handled", "_received", "_room", "__weakref__"),
        *("_deadline", "_head_seconds", "_idle_seconds", "_is_idle", "_timer", "is_retired"),
    )

    def __init__(self, room: WaitingRoom, server: web.Server, limits: Limits, **options: Any) -> None:
        self._head_seconds = HEAD_FACTOR * limits.request
        self._idle_seconds = limits.idle or self._head_seconds
        longest = self._idle_seconds + self._head_seconds  # aiohttp has one timer for both.
        super().__init__(server, loop=asyncio.get_running_loop(), keepalive_timeout=longest, **options)
        self._deadline = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._is_idle = False  # It has had an answer, and has sent nothing since.
        self.is_retired = False
        self._room = room
        self._received = 0  # This counts from the start of the latest request.
        self._head = 0
        self._body: StreamReader | None = None
        self._is_handled = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._allow(0 if self.is_retired else self._head_seconds)
        self._count()

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self._body = None
        self._room.remove(self)
        if self._timer:
            self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        if self._is_idle and data:
            self._is_idle = False
            self._allow(self._head_seconds)
        super().data_received(data)
        self._received += len(data)
        if self._received > USUAL_HEAD:
            self._count()

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """aiohttp keeps a parser's error in a cycle with the bytes that caused it."""
        try:
            return super().handle_error(request, status, exc, message)
        finally:
            if exc:
                cleanup.forget_frames(exc)

    def began(self, request: web.BaseRequest) -> None:
        """Notes that a request's head is whole, and forgets the request before it."""
        if self._body is not None:
            self._received -= self._head + self._body.total_bytes
        self._body = body = request.content
        self._head = self._received - body.total_bytes
        if self._head > USUAL_HEAD:  # Some of that may be of requests that were sent ahead.
            lines = sum(len(name) + len(value) + 4 for name, value in request.raw_headers)
            self._head = min(self._head, len(request.raw_path) + lines + 32)
        self._is_handled, self._is_idle = True, False
        body.on_eof(self._count)

    def ended(self) -> None:
        self._is_handled, self._is_idle = False, True
        self._allow(self._idle_seconds)
        self._count()

    def hand_over(self) -> tuple[asyncio.Transport, bytes]:
        """Returns the transport of a request that was upgraded, and what was read past its head."""
        if not self.transport:
            raise ConnectionResetError
        self._room.remove(self)
        self.set_parser(cast(Any, early := _Early()))
        return self.transport, early.take()

    def retire(self) -> None:
        """Closes the connection now, or after its TLS handshake, or after the answer if it has a call."""
        self.is_retired = True
        if not self._is_handled:
            self.force_close()

    def _allow(self, seconds: float) -> None:
        self._deadline = self._loop.time() + seconds
        if not self._timer:
            self._check_time()

    def _check_time(self) -> None:
        """It looks again before any new deadline could pass, so a busy connection sets few timers."""
        self._timer, left = None, self._deadline - self._loop.time()
        if self._is_handled or not self.transport:
            return
        if left <= 0:
            self.force_close()
        else:
            seconds = min(left, self._head_seconds, self._idle_seconds)
            self._timer = self._loop.call_later(seconds, self._check_time)

    def _count(self) -> None:
        body = 0 if self._body is None else self._body.total_bytes
        besides = self._received - body
        has_call = self._is_handled and self._body is not None and self._body.is_eof()
        if not self.transport or (has_call and besides <= LONG_HEAD):
            self._room.remove(self)
        else:
            self._room.count(self, CONNECTION_SIZE + max(0, besides - USUAL_HEAD) + min(body, SMALL_BODY))
