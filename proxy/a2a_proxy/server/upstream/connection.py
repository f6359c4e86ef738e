"""One HTTP/1.1 connection to an agent. llhttp, through httptools, parses all that comes back.

aiohttp's client would cost more CPU than the rest of forwarding together, and may repeat a request.
"""

import asyncio
import ssl
from collections.abc import Callable
from math import inf
from typing import Any, Self, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from a2a_proxy.directory import causes
from a2a_proxy.wire.http_head import MAX_HEAD, HeadTidier
from a2a_proxy.wire.traffic import SWITCHING

MAX_AHEAD = 32 * 1024  # of body that nobody has taken, before reading pauses

_FRAMING = frozenset({b"content-length", b"transfer-encoding"})


class NotHttp(Exception):
    """What came back is not one HTTP response."""


class Connection(asyncio.BaseProtocol):
    """Waiting raises TimeoutError at its deadline, NotHttp, or ConnectionError. Times are the loop's."""

    __slots__ = (
        *(
            "ahead",
            "_alarm",
            "_alarm_at",
            "_chunks",
            "_deadline",
            "_error",
            "_framed",
            "_head_only",
            "_loop",
        ),
        *("_lost", "_parser", "_transport", "_unframed", "_waiter"),
        *("_head", "_tidier", "_may_switch", "is_new", "refused_certificate"),
        *("complete", "headers", "phrase", "reusable", "status"),
    )

    def __init__(self, lost: Callable[["Connection"], object]) -> None:
        self._lost = lost
        self._loop = asyncio.get_running_loop()
        self._parser = self._new_parser()
        self._head = bytearray()  # This is what earlier reads gave of a head that is not yet whole.
        self._tidier: HeadTidier | None = None
        self.is_new = True  # The other end has sent nothing yet.
        self.refused_certificate: str | None = None  # This is the cause, if a TLS alert gave one.
        self._waiter: asyncio.Future[None] | None = None
        self._alarm: asyncio.Handle | None = None
        self._alarm_at = self._deadline = inf
        self._error: type[Exception] | None = None
        self._chunks: list[bytes] = []
        self.ahead = self._unframed = 0
        self._head_only = self._framed = self._may_switch = False
        self.status = 0  # until the headers are in
        self.phrase = b""
        self.headers: list[tuple[bytes, bytes]] = []
        self.complete = self.reusable = True

    def send(self, head: bytes, body: bytes, is_handshake: bool = False) -> None:
        self.status, self._unframed, self.complete, self._may_switch = 0, 0, False, is_handshake
        self._head_only = head.startswith((b"HEAD ", b"CONNECT "))
        if len(body) < MAX_AHEAD:
            self._transport.write(head + body)
        else:
            self._transport.write(head)
            self._transport.write(body)

    async def wait(self, deadline: float) -> None:
        """Waits until more of the response has come."""
        if self._error:
            raise self._error
        self._waiter = self._loop.create_future()
        self._expire_at(deadline)
        try:
            await self._waiter
        finally:
            self._waiter, self._deadline = None, inf

    def peek(self, size: int) -> bytes:
        """Returns at least so much of the body's start, if it has come, and leaves it to be taken."""
        if self._chunks and len(self._chunks[0]) >= size:
            return self._chunks[0][:size]
        return b"".join([chunk[:size] for chunk in self._chunks[:size]])

    def take(self) -> list[bytes]:
        """Returns the body that has come since the last time."""
        if self.ahead > MAX_AHEAD and not self._error:
            self._transport.resume_reading()
        chunks, self._chunks, self.ahead = self._chunks, [], 0
        return chunks

    def rest(self, deadline: float) -> bool:
        """Leaves it open until then, if it is fit for another request."""
        fit = (
            self.complete and self.reusable and not (self._chunks or self._transport.get_write_buffer_size())
        )
        if fit:
            self._expire_at(deadline)
        return fit

    def resume(self) -> bool:
        """Ends its rest, and tells whether it is still fit for a request."""
        fresh, self._deadline = self._loop.time() < self._deadline, inf
        return fresh and self.reusable and not self._transport.is_closing()

    def enter_tunnel(self) -> None:
        """Makes a connection whose CONNECT has succeeded fit for a request."""
        if not self._error:
            self._parser, self._tidier = self._new_parser(), None
            self.is_new = self.reusable = True

    def hand_over(self) -> tuple[asyncio.Transport, bytes]:
        """Returns the transport after a 101, and what was read past its head. It is then no longer ours."""
        early = b"".join(self._chunks)
        self._chunks.clear()
        if not (self._error or self._transport.is_closing()):
            self.connection_lost(None)
        return self._transport, early

    def close(self) -> None:
        self._fail(ConnectionResetError)

    def _new_parser(self) -> HttpResponseParser:
        parser = HttpResponseParser(self)
        parser.set_dangerous_leniencies(lenient_spaces_after_chunk_size=True)
        return parser

    # One timer serves every deadline, and is set again only when it rings or is too late.

    def _expire_at(self, deadline: float) -> None:
        self._deadline = deadline
        if deadline < self._alarm_at:
            if self._alarm:
                self._alarm.cancel()
            self._alarm, self._alarm_at = self._loop.call_at(deadline, self._ring), deadline

    def _ring(self) -> None:
        due, self._alarm, self._alarm_at = self._deadline <= self._alarm_at, None, inf
        if not due:
            self._expire_at(self._deadline)
        elif not self._waiter:
            self.close()
        elif not self._waiter.done():
            self._waiter.set_exception(TimeoutError)

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _fail(self, error: type[Exception]) -> None:
        self._error, self.reusable = self._error or error, False
        self._transport.abort()
        self._wake()

    # What asyncio calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def _received(self, data: bytes | memoryview) -> None:
        self._unframed += len(data)
        self.is_new = False
        if self.status == SWITCHING:
            self.on_body(bytes(data))
        else:
            self._parse(data)
        if not self.status:
            self._head += data
        elif self._head:
            self._head.clear()
        if self._unframed > MAX_HEAD:
            self._fail(NotHttp)
        elif self.ahead > MAX_AHEAD and not self._error:
            self._transport.pause_reading()
        self._wake()

    def _parse(self, data: bytes | memoryview) -> None:
        """A head that llhttp refuses is tidied and parsed once more, so a strict one costs nothing extra."""
        try:
            self._parser.feed_data(fed := self._tidier.feed(data) if self._tidier else data)
        except HttpParserUpgrade as upgrade:
            if self.status == SWITCHING:
                self.on_body(bytes(fed[upgrade.args[0] :]))
            else:
                self._fail(NotHttp)
        except HttpParserError:
            if self.status or self.complete or self._tidier:
                self._fail(NotHttp)
                return
            self._parser, self._tidier = self._new_parser(), HeadTidier()
            self._parse(bytes(self._head) + data)

    def connection_lost(self, exc: Exception | None) -> None:
        if exc and self.is_new:
            self.refused_certificate = causes.refused_certificate(exc)
        if self.status and not (self._framed or self._error or exc):
            self.complete = True  # a body with no stated length ends with its connection
        self._error, self.reusable = self._error or ConnectionResetError, False
        if self._alarm:
            self._alarm.cancel()
        del self._parser  # which points back here
        self._lost(self)
        self._wake()

    # What the parser calls.

    def on_message_begin(self) -> None:
        if self.complete:
            raise NotHttp
        self.phrase, self.headers, self._framed = b"", [], False

    def on_status(self, phrase: bytes) -> None:
        self.phrase += phrase

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status:  # a trailer
            return
        self.headers.append((name, value))
        if (lower := name.lower()) in _FRAMING:
            self._framed = True
            if lower == b"transfer-encoding" and value.strip().lower() != b"chunked":
                raise NotHttp

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200 or (status == SWITCHING and self._may_switch):
            self.status, self.complete = status, self._head_only
            is_last = self._head_only or self._tidier or self._may_switch
            self.reusable = self._parser.should_keep_alive() and not is_last

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self.ahead += len(chunk)
        self._unframed = 0

    def on_message_complete(self) -> None:
        self.complete = bool(self.status)


class TcpConnection(Connection, asyncio.BufferedProtocol):
    """What is read is parsed at once, so the connections of one loop may share a buffer."""

    __slots__ = ("_buffer",)

    def __init__(self, lost: Callable[[Connection], object], buffer: memoryview) -> None:
        super().__init__(lost)
        self._buffer = buffer

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._received(self._buffer[:nbytes])


class TlsConnection(Connection, asyncio.Protocol):
    """The TLS layer drops what it still holds when the agent closes, so it must never read ahead of this."""

    __slots__ = ()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        cast(Any, transport).set_read_buffer_limits(high=1, low=0)

    async def inside(self, tunnel: Connection, context: ssl.SSLContext, name: str) -> Self:
        """Takes over the transport of a connection whose CONNECT has succeeded, and starts TLS in it."""
        if tunnel._error:
            raise ConnectionResetError
        self._transport = tunnel._transport
        secured = await self._loop.start_tls(self._transport, self, context, server_hostname=name)
        del tunnel._parser  # It points back there, and that connection will hear of no loss.
        if secured and not self._error:
            self.connection_made(secured)
        return self

    def data_received(self, data: bytes) -> None:
        self._received(data)
