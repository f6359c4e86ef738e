"""Moves an answer to disk while it waits for a slow reader or for its turn, so that it holds no memory."""

import asyncio
import logging
from tempfile import TemporaryFile
from typing import IO, Self

from a2a_proxy.pipeline.limits.memory import SMALL_BODY, Share
from a2a_proxy.telemetry import logs

MAX_SPOOLED = 2 << 30  # Past this many bytes on disk, answers stay in memory and the next ones wait.


class Unsent:
    """Bytes on their way to a caller, of which it must have the only reference. They are read once."""

    __slots__ = ("_data", "_file", "_may_spool", "_memory", "_read", "size")

    def __init__(self, data: bytes, memory: Share) -> None:
        self.size = len(data)
        self._data = data
        self._memory = memory
        self._file: IO[bytes] | None = None
        self._read = 0
        self._may_spool = self.size > SMALL_BODY

    def __enter__(self) -> Self:
        if self.size > SMALL_BODY:
            self._memory.set_answer(self.size)
        return self

    def __exit__(self, *_: object) -> None:
        self._data = b""
        if self._file:
            self._memory.budget.spooled -= self.size
            self._file.close()
        if self.size > SMALL_BODY:
            self._memory.set_answer(0)

    async def make_way(self) -> None:
        """Prepares for a wait on the reader. If memory is short, the bytes go to disk."""
        budget = self._memory.budget
        if self.size <= SMALL_BODY:
            budget.reading.update(leaving=self._memory)  # Nobody's answer shall wait for this reader.
        elif self._may_spool and not budget.keeping.is_open and budget.spooled + self.size <= MAX_SPOOLED:
            self._may_spool = False
            budget.spooled += self.size
            try:
                self._file = await asyncio.to_thread(_written, self._data, self._read)
            except OSError as error:
                advice = f"{error.strerror}; give the proxy a writable temporary folder, or set TMPDIR to one"
                logs.log(logging.WARNING, "spool failed", detail=advice)
            else:
                self._data = b""
                self._memory.set_answer(0)
            finally:
                budget.spooled -= 0 if self._file else self.size

    async def read(self, size: int) -> bytes:
        """Returns the next bytes, or none at the end."""
        if self._file:
            return await asyncio.to_thread(self._file.read, size)
        start, self._read = self._read, self._read + size
        return self._data[start : self._read]


def _written(data: bytes, start: int) -> IO[bytes]:
    """The file has no name and only the proxy's user may read it. It is gone once it is closed."""
    file = TemporaryFile()  # noqa: SIM115
    try:
        file.write(memoryview(data)[start:])
        file.seek(0)
    except OSError:
        file.raw.close()
        raise
    return file
