"""Buffers the frames that the other end of a WebSocket has not yet read."""

import asyncio
from collections import deque

from a2a_proxy.pipeline.limits.memory import SMALL_BODY, Share
from a2a_proxy.pipeline.limits.spool import Unsent

CHUNK = 64 * 1024


class Outbox:
    """Stands for the transport of aiohttp's writer, which would give that a large frame whole.

    Here such a frame counts in `limits.buffered`, goes out in pieces, and waits on disk if memory is short.
    """

    def __init__(self, transport: asyncio.Transport, memory: Share) -> None:
        self.has_room = asyncio.Event()  # The protocol sets and clears it, as the transport says.
        self.has_room.set()
        self._transport = transport
        self._memory = memory
        self._waiting: deque[bytes] = deque()
        self._writing: asyncio.Task[None] | None = None

    @property
    def is_empty(self) -> bool:
        return self._writing is None

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def write(self, data: bytes) -> None:
        if self.is_empty and self.has_room.is_set() and len(data) <= SMALL_BODY:
            self._transport.write(data)
        else:
            self._waiting.append(data)
            self._writing = self._writing or asyncio.create_task(self._write_all())

    async def drain(self) -> None:
        if self._writing:
            await asyncio.wait([self._writing])

    def clear(self) -> None:
        self._waiting.clear()
        if self._writing:
            self._writing.cancel()
            self._writing = None

    async def _write_all(self) -> None:
        try:
            while self._waiting:
                with Unsent(self._waiting.popleft(), self._memory) as unsent:
                    while chunk := await unsent.read(CHUNK):
                        if not self.has_room.is_set():
                            await unsent.make_way()
                            await self.has_room.wait()
                        if self.is_closing():
                            return
                        self._transport.write(chunk)
        except OSError:  # The rest of a frame was lost on disk.
            self._transport.abort()
        finally:
            self._writing = None
