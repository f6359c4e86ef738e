"""Reads many chains without the index, either merged in time order or one after another."""

import asyncio
import heapq
from collections import deque
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from a2a_proxy.store.base import Chain, Entry, Place, Position, Store

FIRST_READ = 8  # reads double, so that a short page costs little in each of many chains
MAX_READ = 512
CHAINS_AT_ONCE = 64  # share their first round trip


class Span(NamedTuple):
    """Part of a chain, both ends included."""

    chain: str
    first: Position
    last: Position

    @classmethod
    def of(cls, chain: Chain) -> "Span":
        return cls(chain.id, chain.first, chain.last)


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

    def pop(self) -> tuple[Place, Entry]:
        entry = self.entries.popleft()
        return Place(entry.position.at, self.chain, entry.position.seq), entry

    def _next(self) -> tuple[int, str]:
        """Returns the place of the next entry, or its earliest possible place if it is not yet read."""
        edge = self._last if self._newest_first else self._first
        return (self.entries[0].position if self.entries else edge).at, self.chain

    def __lt__(self, other: "_ChainReader") -> bool:
        return self._next() > other._next() if self._newest_first else self._next() < other._next()


async def merged(
    store: Store, spans: Iterable[Span], *, label: str | None = None, newest_first: bool = False
) -> AsyncIterator[tuple[Place, Entry]]:
    """Yields the entries of many chains in order. A chain is read only once its turn is near."""
    waiting = sorted(
        (span for span in spans if span.first <= span.last),
        key=lambda span: ((span.last if newest_first else span.first).at, span.chain),
        reverse=newest_first,
    )
    groups = (waiting[start : start + CHAINS_AT_ONCE] for start in range(0, len(waiting), CHAINS_AT_ONCE))
    readers: list[_ChainReader] = []
    while True:
        group = [_ChainReader(store, span, label, newest_first) for span in next(groups, [])]
        while readers and not (group and group[0] < readers[0]):
            reader = readers[0]
            if reader.entries:
                yield reader.pop()
            elif reader.unread:
                await reader.read()
            if reader.entries or reader.unread:
                heapq.heapreplace(readers, reader)
            else:
                heapq.heappop(readers)
        if not group:
            return
        await asyncio.gather(*(reader.read() for reader in group))
        for reader in group:
            heapq.heappush(readers, reader)


async def one_by_one(store: Store, spans: Iterable[Span]) -> AsyncIterator[tuple[Place, Entry]]:
    """Reads each chain in turn, newest first. Short chains that follow each other are read together."""
    waiting = deque(spans)
    while waiting:
        group: list[_ChainReader] = []
        while waiting and len(group) < CHAINS_AT_ONCE:
            span = waiting.popleft()
            group.append(_ChainReader(store, span, None, True))
            if span.last.seq - span.first.seq >= FIRST_READ:
                break
        await asyncio.gather(*(reader.read() for reader in group))
        for reader in group:
            while reader.entries:
                yield reader.pop()
                if reader.unread and not reader.entries:
                    await reader.read()


def before(position: Position) -> Position:
    return Position(position.at, position.seq - 1)


def after(position: Position) -> Position:
    return Position(position.at, position.seq + 1)
