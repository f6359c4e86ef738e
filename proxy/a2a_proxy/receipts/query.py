"""Finds receipts in the store. Nothing here checks a hash or a signature: `verifier` does that."""

import re
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.lines import MAX_NUMBER, read_entry
from a2a_proxy.receipts.merge import Span, after, merged
from a2a_proxy.store.base import Chain, Position, Store

__all__ = ["MAX_LIMIT", "Filter", "Page", "arrivals", "matching", "newest", "page", "spans"]

MAX_LIMIT = 1000
MAX_SCANNED = 5000

_CURSOR = re.compile(r"([1-9][0-9]{0,14})-([0-9a-f]{1,64})-([1-9][0-9]{0,14})")


class Page(NamedTuple):
    items: list[dict[str, Any]]
    cursor: str | None  # None at the end. A page that is short, or even empty, need not be the last


async def page(store: Store, filter: Filter, limit: int, cursor: str | None = None) -> Page:
    """Newest first, among `MAX_SCANNED` receipts at most. Raises ValueError for a bad limit or cursor."""
    if not 1 <= limit <= MAX_LIMIT:
        raise ValueError(f"`limit` must be 1 to {MAX_LIMIT}")
    if cursor and not _CURSOR.fullmatch(cursor):
        raise ValueError("`cursor` must be the one that came with the page before")
    wanted = spans(await store.chains(), filter)
    if cursor:
        wanted = [_older(span, cursor) for span in wanted]
    items: list[dict[str, Any]] = []
    scanned = 0
    async for chain, entry in merged(store, wanted, label=filter.label, newest_first=True):
        if len(items) == limit or scanned == MAX_SCANNED:
            return Page(items, f"{entry.position.at}-{chain}-{entry.position.seq}")
        scanned += 1
        if filter.matches(receipt := read_entry(chain, entry)):
            items.append(receipt)
    return Page(items, None)


def spans(chains: list[Chain], filter: Filter, seen: dict[str, Position] | None = None) -> list[Span]:
    """The parts of `chains` that are in the filter's time, and past the positions in `seen`."""
    since, until = Position(filter.since, 0), Position(filter.until, MAX_NUMBER)
    seen = seen or {}
    return [
        Span(c.id, max(since, after(seen[c.id]) if c.id in seen else c.first), min(until, c.last))
        for c in chains
    ]


async def newest(store: Store, chains: list[Chain], filter: Filter, limit: int) -> list[dict[str, Any]]:
    """Newest first, however long the search."""
    found: list[dict[str, Any]] = []
    if limit:
        async for receipt in matching(store, spans(chains, filter), filter, newest_first=True):
            found.append(receipt)
            if len(found) == limit:
                break
    return found


async def arrivals(store: Store, filter: Filter, seen: dict[str, Position]) -> list[dict[str, Any]]:
    """Up to `MAX_LIMIT` matches that are past `seen`, oldest first. Moves `seen` past them."""
    chains = await store.chains()
    found = []
    async for receipt in matching(store, spans(chains, filter, seen), filter):
        found.append(receipt)
        if len(found) == MAX_LIMIT:
            seen |= {each["chain"]: Position(each["at"], each["seq"]) for each in found}
            return found
    seen |= {chain.id: chain.last for chain in chains}
    return found


async def matching(
    store: Store, wanted: list[Span], filter: Filter, *, newest_first: bool = False
) -> AsyncIterator[dict[str, Any]]:
    """Every match, however long the search."""
    async for chain, entry in merged(store, wanted, label=filter.label, newest_first=newest_first):
        if filter.matches(receipt := read_entry(chain, entry)):
            yield receipt


def _older(span: Span, cursor: str) -> Span:
    """A cursor names the first receipt that is yet to be looked at."""
    at, chain, seq = cursor.split("-")
    if span.chain == chain:
        last = Position(int(at), int(seq))
    else:
        last = Position(int(at) if span.chain < chain else int(at) - 1, MAX_NUMBER)
    return span._replace(last=min(span.last, last))
