"""Finds receipts in the archive and the store together. Like the store's queries, it verifies nothing."""

import heapq
from collections.abc import AsyncIterator
from typing import Any

from a2a_proxy.archive import catalog, segments
from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.receipts import query
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.store.base import Place, Store

Found = dict[str, Any]


async def matching(
    store: Store, bucket: Bucket | None, wanted: Filter, *, newest_first: bool = False
) -> AsyncIterator[Found]:
    """Yields each match once, in order. Raises ArchiveError."""
    stored = query.matching(store, wanted, newest_first=newest_first)
    if not bucket:
        async for receipt in stored:
            yield receipt
        return
    last = None
    async for receipt in _merged(stored, archived(bucket, wanted, newest_first), newest_first):
        if last != (last := _place(receipt)):
            yield receipt


async def newest(store: Store, bucket: Bucket | None, wanted: Filter, limit: int) -> list[Found]:
    found: list[Found] = []
    matches = matching(store, bucket, wanted, newest_first=True)
    while len(found) < limit and (receipt := await anext(matches, None)):
        found.append(receipt)
    return found


async def archived(bucket: Bucket, wanted: Filter, newest_first: bool = False) -> AsyncIterator[Found]:
    """Yields the matching receipts in order.

    A segment is read only once its turn has come, so few are held at a time.
    """
    sign = -1 if newest_first else 1
    turns = sorted(
        (-each.until if newest_first else each.since, each.number)
        for each in await catalog.find(bucket, wanted)
    )
    waiting: list[tuple[_Turn, Found]] = []
    for turn, number in turns:
        while waiting and sign * waiting[0][1]["at"] < turn:
            yield heapq.heappop(waiting)[1]
        for receipt in segments.unverified(await segments.load(bucket, number)):
            if wanted.matches(receipt):
                heapq.heappush(waiting, (_Turn(receipt, newest_first), receipt))
    while waiting:
        yield heapq.heappop(waiting)[1]


class _Turn:
    """Sorts receipts as they are to be yielded."""

    __slots__ = ("_newest_first", "_place")

    def __init__(self, receipt: Found, newest_first: bool) -> None:
        self._place, self._newest_first = _place(receipt), newest_first

    def __lt__(self, other: "_Turn") -> bool:
        return self._place > other._place if self._newest_first else self._place < other._place


async def _merged(
    one: AsyncIterator[Found], other: AsyncIterator[Found], newest_first: bool
) -> AsyncIterator[Found]:
    ours, theirs = await anext(one, None), await anext(other, None)
    while ours or theirs:
        if theirs and (not ours or _Turn(theirs, newest_first) < _Turn(ours, newest_first)):
            yield theirs
            theirs = await anext(other, None)
        elif ours:
            yield ours
            ours = await anext(one, None)


def _place(receipt: Found) -> Place:
    return Place(receipt["at"], receipt["chain"], receipt["seq"])
