"""Finds receipts in the store. Nothing here checks a hash or a signature: `verifier` does that."""

import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, NamedTuple

from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.lines import MAX_NUMBER, read_entry
from a2a_proxy.receipts.merge import Span, merged
from a2a_proxy.store.base import EARLIEST, LANES, LATEST, Chain, Entry, Place, Position, Store

__all__ = ["MAX_LIMIT", "Filter", "Page", "as_meant", "candidates", "listed", "matching", "page"]

MAX_LIMIT = 1000
MAX_SCANNED = 5000
FIRST_READ = 64
MAX_READ = 512

_CURSOR = re.compile(r"([1-9][0-9]{0,14})-([0-9a-f]{1,64})-([1-9][0-9]{0,14})")


class Page(NamedTuple):
    items: list[dict[str, Any]]
    cursor: str | None  # None at the end. A page that is short, or even empty, need not be the last


async def page(
    store: Store, filter: Filter, limit: int, cursor: str | None = None, *, newest_first: bool = True
) -> Page:
    """Looks among `MAX_SCANNED` receipts at most. Raises ValueError for a bad limit or cursor."""
    if not 1 <= limit <= MAX_LIMIT:
        raise ValueError(f"`limit` must be 1 to {MAX_LIMIT}")
    if cursor and not _CURSOR.fullmatch(cursor):
        raise ValueError("`cursor` must be the one that came with the page before")
    first, last = EARLIEST, LATEST
    if cursor:  # It names the first receipt that is yet to be looked at.
        at, chain, seq = cursor.split("-")
        start = Place(int(at), chain, int(seq))
        first, last = (first, start) if newest_first else (start, last)
    items: list[dict[str, Any]] = []
    scanned, filter = 0, await as_meant(store, filter)
    async for place, entry in candidates(store, filter, first, last, newest_first):
        if len(items) == limit or scanned == MAX_SCANNED:
            return Page(items, "-".join(map(str, place)))
        scanned += 1
        if filter.matches(receipt := read_entry(place.chain, entry)):
            items.append(receipt)
    return Page(items, None)


async def matching(
    store: Store, filter: Filter, *, newest_first: bool = False
) -> AsyncGenerator[dict[str, Any], None]:
    """Yields every matching receipt, however long the search takes."""
    async for place, entry in candidates(store, filter, EARLIEST, LATEST, newest_first):
        if filter.matches(receipt := read_entry(place.chain, entry)):
            yield receipt


async def as_meant(store: Store, filter: Filter) -> Filter:
    """Returns the filter with its ids trimmed, unless some receipt has an id with those very spaces."""
    if filter.trimmed != filter:
        async with aclosing(matching(store, Filter(task=filter.task, context=filter.context))) as exact:
            return filter if await anext(exact, None) else filter.trimmed
    return filter


async def listed(
    store: Store, filter: Filter, first: Place, last: Place, newest_first: bool = False
) -> AsyncIterator[list[Place]]:
    """Yields, a page at a time, the places in the index that have the filter's label and are in its time."""
    topics = [filter.label] if filter.label else LANES
    first, last = max(first, Place(filter.since, "", 0)), min(last, Place(filter.until + 1, "", 0))
    size = FIRST_READ
    while found := await store.find(topics, first, last, size, newest_first=newest_first):
        yield [each.place for each in found]
        end = found[-1].place
        if newest_first:
            last = end._replace(seq=end.seq - 1)
        else:
            first = end._replace(seq=end.seq + 1)
        size = min(size * 2, MAX_READ)


async def candidates(
    store: Store, filter: Filter, first: Place, last: Place, newest_first: bool
) -> AsyncIterator[tuple[Place, Entry]]:
    """Yields the receipts from `first` to `last` that have the filter's label and are in its time."""
    if not await store.is_indexed():
        wanted = [_span(chain, filter, first, last) for chain in await store.chains()]
        async for found in merged(store, wanted, label=filter.label, newest_first=newest_first):
            yield found
        return
    async for places in listed(store, filter, first, last, newest_first):
        for place, line in zip(places, await store.lines(places), strict=True):
            if line is not None:
                yield place, Entry(place.position, line)


def _span(chain: Chain, filter: Filter, first: Place, last: Place) -> Span:
    """Returns the part of a chain that is in the filter's time, and from `first` to `last`."""
    if chain.id == first.chain:
        start = first.position
    else:
        start = Position(first.at if chain.id > first.chain else first.at + 1, 0)
    if chain.id == last.chain:
        end = last.position
    else:
        end = Position(last.at if chain.id < last.chain else last.at - 1, MAX_NUMBER)
    start = max(chain.first, start, Position(filter.since, 0))
    return Span(chain.id, start, min(chain.last, end, Position(filter.until, MAX_NUMBER)))
