"""Reads several chains as one, ordered by time, then chain, then `seq`."""

import asyncio
import heapq
from collections import deque
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from a2a_proxy.store.base import Entry, Position, Store

FIRST_READ = 16  # reads double, so that a short page costs little in each of many chains
MAX_READ = 512


class Span(NamedTuple):
    """Part of a chain, both ends included."""

    chain: str
    first: Position
    last: Position


class _ChainReader:
    def __init__(self, store: Store, span: Span, label: str | None, newest_first: bool) -> None:
        self.chain, self._first, self._last = span
        self._store, self._label, self._newest_first = store, label, newest_first
        self._size = FIRST_READ
        self.entries: deque[Entry] = deque()
        self.unread = span.first <= span.last

    async def read(self) -> None:
        self.entries += await self._store.read(
            self.chain,
            self._first,
            self._last,
            self._size,
            label=self._label,
            newest_first=self._newest_first,
        )
        self.unread = len(self.entries) == self._size
        self._size = min(self._size * 2, MAX_READ)
        if self.unread and self._newest_first:
            self._last = before(self.entries[-1].position)
        elif self.unread:
            self._first = after(self.entries[-1].position)

    def _next(self) -> tuple[int, str]:
        """Where the next entry is, or until it is read, the soonest that it can be."""
        edge = self._last if self._newest_first else self._first
        return (self.entries[0].position if self.entries else edge).at, self.chain

    def __lt__(self, other: "_ChainReader") -> bool:
        return self._next() > other._next() if self._newest_first else self._next() < other._next()


async def merged(
    store: Store, spans: Iterable[Span], *, label: str | None = None, newest_first: bool = False
) -> AsyncIterator[tuple[str, Entry]]:
    """Yields each entry with its chain's id. A chain is read only once its turn may have come."""
    readers = [_ChainReader(store, span, label, newest_first) for span in spans]
    if label:  # most chains hold no match, so ask them all in one round trip
        await asyncio.gather(*(reader.read() for reader in readers if reader.unread))
    heapq.heapify(readers)
    while readers:
        reader = readers[0]
        if reader.entries:
            yield reader.chain, reader.entries.popleft()
        elif reader.unread:
            await reader.read()
        if reader.entries or reader.unread:
            heapq.heapreplace(readers, reader)
        else:
            heapq.heappop(readers)


def before(position: Position) -> Position:
    return Position(position.at, position.seq - 1)


def after(position: Position) -> Position:
    return Position(position.at, position.seq + 1)
