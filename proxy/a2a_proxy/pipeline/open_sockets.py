"""Tracks open WebSockets, so that a shutdown can close them."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

Close = Callable[[], Awaitable[None]]


class OpenSockets:
    def __init__(self) -> None:
        self._are_closing = False
        self._open: set[Close] = set()

    def count(self) -> int:
        return len(self._open)

    @asynccontextmanager
    async def holding(self, close: Close) -> AsyncIterator[None]:
        self._open.add(close)
        try:
            if self._are_closing:
                await close()
            yield
        finally:
            self._open.remove(close)

    async def close_all(self) -> None:
        """Starts to close each, and any that opens later."""
        self._are_closing = True
        for close in list(self._open):
            await close()
