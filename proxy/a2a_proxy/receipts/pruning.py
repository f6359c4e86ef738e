"""Applies `retention`. A chain loses only its oldest receipts, so its checkpoint still covers the rest."""

import time
from collections.abc import Iterable

from a2a_proxy.receipts.merge import Span, merged
from a2a_proxy.store.base import Chain, Lane, Position, Store

MAX_PRUNED = 2000  # in one lane, by one call


def caps(max_receipts: int) -> dict[Lane, int]:
    """Anybody can cause a refusal, so refusals never compete with admitted calls for room."""
    return {"admitted": max_receipts, "refused": max(1, max_receipts // 10)}


def size(chains: Iterable[Chain]) -> int:
    return sum(chain.last.seq - chain.first.seq + 1 for chain in chains)


async def prune(store: Store, max_age: float, max_receipts: int) -> int:
    """Removes some of the receipts that are due, oldest first, and returns how many. Call again until 0."""
    chains = await store.chains()
    cutoff = (time.time() - max_age) * 1000
    due: dict[str, Position] = {}
    for lane, cap in caps(max_receipts).items():
        due |= await _due(store, [chain for chain in chains if chain.lane == lane], cutoff, cap)
    if not due or not _starts(chains) <= _starts(await store.chains()):
        return 0  # if a start moved, another replica is pruning and what was counted is out of date
    return sum([await store.trim(chain, through, MAX_PRUNED) for chain, through in due.items()])


async def _due(store: Store, chains: list[Chain], cutoff: float, cap: int) -> dict[str, Position]:
    """The newest receipt to remove from each chain."""
    excess = size(chains) - cap
    through: dict[str, Position] = {}
    if excess <= 0 and all(chain.first.at >= cutoff for chain in chains):
        return through
    count = 0
    async for chain, entry in merged(store, [Span(c.id, c.first, c.last) for c in chains]):
        if count == MAX_PRUNED or (count >= excess and entry.position.at >= cutoff):
            break
        through[chain] = entry.position
        count += 1
    return through


def _starts(chains: list[Chain]) -> set[tuple[str, Position]]:
    return {(chain.id, chain.first) for chain in chains}
