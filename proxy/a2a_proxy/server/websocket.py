"""A WebSocket on a connection whose handshake is done. aiohttp's reader and writer do the framing.

aiohttp's own sockets would answer pings and closes themselves, and not say how much they hold. It has no
public way to use its reader and writer alone, so pyproject.toml admits only one minor version of it.
"""

import asyncio
from collections import deque
from contextlib import suppress
from random import SystemRandom
from typing import Any, cast

from aiohttp._websocket.reader import WebSocketDataQueue
from aiohttp.http import WebSocketError, WebSocketReader, WebSocketWriter

from a2a_proxy.pipeline import cleanup
from a2a_proxy.pipeline.limits.memory import Share
from a2a_proxy.server.outbox import Outbox
from a2a_proxy.wire.websocket import BadFrame, CloseCode, Frame, Opcode

CHUNK = 16 * 1024  # This much is read ahead, parsed at a time, and left in a transport to be written.
QUIET_SECONDS = 0.25  # After this silence, an end is taken to have sent the last of what is being dropped.
FLUSH_SECONDS = 5  # A closed socket is cut if its last bytes are not taken by then.

_MIN_HEADER = 2
_MASK = 4
_MAX_SIZE = 2**32 - 1  # The reader takes no higher limit.
_MASKS = SystemRandom()


class _NoFlowControl:
    """Stands for the protocol that aiohttp would pause. A socket does its own flow control."""

    _reading_paused = _paused = False

    def pause_reading(self) -> None:
        pass


_UNPAUSED = cast(Any, _NoFlowControl())


class _Parsed(WebSocketDataQueue):
    """The reader's queue, which also tells whether reading it would wait."""

    _count = 0

    @property
    def is_ready(self) -> bool:
        return self._count > 0 or self.is_eof()

    def feed_data(self, data: Any, size: int) -> None:
        self._count += 1
        super().feed_data(data, size)

    async def read(self) -> Any:
        self._count -= 1
        return await super().read()


class WebSocket(asyncio.BaseProtocol):
    """Implements `wire.websocket.Socket`. It reads no further than its reader has asked."""

    def __init__(
        self, transport: asyncio.Transport, memory: Share, max_message: int, is_client: bool
    ) -> None:
        self.pending = 0
        self._loop = asyncio.get_running_loop()
        self._transport = transport
        self._max_message = max_message
        self._chunks: deque[bytes] = deque()
        self._ahead = self._last_chunk = self._mask_due = 0
        self._readable = asyncio.Event()
        self._is_lost = self._sent_close = False
        self._queue = _Parsed(_UNPAUSED, CHUNK, loop=self._loop)
        # The reader refuses a message of the very size that it is given.
        self._reader: WebSocketReader | None = WebSocketReader(
            self._queue, min(max_message + 1, _MAX_SIZE), compress=False, decode_text=False
        )
        self._outbox = Outbox(transport, memory)
        self._writer = WebSocketWriter(_UNPAUSED, cast(Any, self._outbox), use_mask=is_client, random=_MASKS)

    @staticmethod
    def take_over(
        transport: asyncio.Transport, early: bytes, memory: Share, max_message: int, is_client: bool
    ) -> "WebSocket":
        """Replaces the transport's protocol, which had read `early` past the head and hears no more.

        A large message that is being written counts as the answer of `memory`.
        """
        is_secure = not transport.is_closing() and transport.get_extra_info("sslcontext") is not None
        socket = (_TlsWebSocket if is_secure else _TcpWebSocket)(transport, memory, max_message, is_client)
        if transport.is_closing():
            socket.connection_lost(None)
        else:
            transport.pause_reading()
            transport.set_protocol(socket)
            transport.set_write_buffer_limits(CHUNK)
            if is_secure:  # The TLS layer drops what it has read ahead when the other end closes.
                cast(Any, transport).set_read_buffer_limits(high=1, low=0)
        socket._received(early)
        return socket

    @property
    def is_backed_up(self) -> bool:
        return not self._outbox.is_empty

    async def receive(self) -> Frame | None:
        if not self._queue.is_ready:
            self._parse(await self._next_chunk())
            if not self._queue.is_ready:
                return None
        try:
            kind, data, reason = await self._queue.read()
        except WebSocketError as error:
            cleanup.forget_frames(error)
            raise BadFrame(int(error.code), str(error)) from None
        if (opcode := Opcode(kind)) is Opcode.CLOSE:
            return Frame(opcode, (reason or "").encode(), data or CloseCode.NO_STATUS)
        frame = Frame(opcode, bytes(data))
        self.pending -= _MIN_HEADER + len(data)
        if frame.is_message:  # Whatever else has come was in the last chunk.
            self.pending = min(self.pending, self._last_chunk)
        else:  # The reader also takes frames with no mask, so at most one is believed for each chunk.
            self.pending, self._mask_due = max(0, self.pending - self._mask_due), 0
        return frame

    async def send(self, frame: Frame) -> bool:
        if self._sent_close or self._is_lost or self._transport.is_closing():
            return False
        self._sent_close = frame.opcode is Opcode.CLOSE
        if self._sent_close and frame.code != CloseCode.NO_STATUS:
            await self._writer.close(frame.code, frame.payload)
        else:
            await self._writer.send_frame(frame.payload, frame.opcode)
        return True

    async def drain(self) -> None:
        await self._outbox.drain()

    async def discard(self) -> None:
        self._stop_parsing()
        self._resume_reading()
        with suppress(TimeoutError):
            while not self._is_lost:
                self._readable.clear()
                async with asyncio.timeout(QUIET_SECONDS):
                    await self._readable.wait()
        await self.drain()

    def close(self) -> None:
        self._stop_parsing()
        self._outbox.clear()
        if not self._transport.is_closing():
            self._resume_reading()
            self._transport.close()
            self._loop.call_later(FLUSH_SECONDS, self._abort)

    async def _next_chunk(self) -> bytes:
        while not self._chunks:
            if self._is_lost:
                raise ConnectionResetError
            self._readable.clear()
            self._resume_reading()
            await self._readable.wait()
        self._ahead -= len(self._chunks[0])
        return self._chunks.popleft()

    def _parse(self, chunk: bytes) -> None:
        if not self._reader:
            raise ConnectionResetError
        # Empty fragments could go on for ever, and take no memory.
        self.pending = min(self.pending + len(chunk), self._max_message + CHUNK)
        self._last_chunk, self._mask_due = len(chunk), 0 if self._writer.use_mask else _MASK
        self._reader.feed_data(chunk)

    def _stop_parsing(self) -> None:
        self._reader, self.pending = None, 0
        self._chunks.clear()
        self._queue = _Parsed(_UNPAUSED, CHUNK, loop=self._loop)  # The old one may hold a large message.

    def _resume_reading(self) -> None:
        if not self._transport.is_closing():
            self._transport.resume_reading()

    def _abort(self) -> None:
        if not self._is_lost:
            self._transport.abort()

    # What asyncio calls.

    def _received(self, data: bytes | memoryview) -> None:
        self._readable.set()
        if not self._reader:
            return
        self._chunks.extend([bytes(data[start : start + CHUNK]) for start in range(0, len(data), CHUNK)])
        self._ahead += len(data)
        if self._ahead > CHUNK and not self._transport.is_closing():
            self._transport.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_lost = True
        self._outbox.clear()
        self._readable.set()

    def pause_writing(self) -> None:
        self._outbox.has_room.clear()

    def resume_writing(self) -> None:
        self._outbox.has_room.set()


class _TcpWebSocket(WebSocket, asyncio.BufferedProtocol):
    """What is read is copied at once, so all sockets share one buffer, whose size bounds a read."""

    _buffer = memoryview(bytearray(2 * CHUNK))

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._received(self._buffer[:nbytes])


class _TlsWebSocket(WebSocket, asyncio.Protocol):
    def data_received(self, data: bytes) -> None:
        self._received(data)
