"""Applies `retention`. A chain loses only its oldest receipts, so its checkpoint still covers the rest.

It needs no lock and no room in the store. Each decision rests on receipts that are known to be newer than
those it removes, so replicas that prune at once remove no more than one would.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterable

from a2a_proxy.config.models import Retention
from a2a_proxy.receipts.merge import Span, merged
from a2a_proxy.store import clock
from a2a_proxy.store.base import EARLIEST, LATEST, Chain, Lane, Place, Store, Usage

STEP = 500  # receipts
LARGEST_RECEIPT = 64 << 10
UNLIMITED = sys.maxsize

Choice = Callable[[Lane, list[Place]], list[Place]]  # It says which of the receipts that are due may go.
Job = Callable[[Store, Retention, Choice], AsyncIterator[int]]


def everything(lane: Lane, due: list[Place]) -> list[Place]:
    return due


def caps(retention: Retention) -> dict[Lane, Usage]:
    """Returns the limits of each lane.

    Anybody can cause a refusal, so refusals never compete with admitted calls for room.
    """
    receipts, room = retention.max_receipts, retention.max_bytes or UNLIMITED
    return {
        "admitted": Usage(receipts, room - room // 10),
        "refused": Usage(max(1, receipts // 10), room // 10),
    }


def is_at_cap(used: Usage, cap: Usage) -> bool:
    """Tells whether a lane may have lost receipts to its cap, which leaves it up to one receipt short."""
    return used.receipts >= cap.receipts or used.room > cap.room - LARGEST_RECEIPT


def size(chains: Iterable[Chain]) -> int:
    return sum(chain.last.seq - chain.first.seq + 1 for chain in chains)


async def prune(store: Store, retention: Retention, choose: Choice = everything) -> AsyncIterator[int]:
    """Removes what is due among the receipts in the index, and yields the count of each step."""
    cutoff, behind = await _cutoff(store, retention), caps(retention)
    while behind:
        for lane, cap in list(behind.items()):  # The lanes take turns, so a flood in one delays no other.
            due, may_have_more = await _due(store, lane, cap, cutoff)
            if due := choose(lane, due):
                yield await store.remove(lane, due)
            if not (due and may_have_more):
                del behind[lane]


async def complete_index(
    store: Store, retention: Retention, choose: Choice = everything
) -> AsyncIterator[int]:
    """Indexes what older releases wrote. If there is no room for that, it prunes by reading every chain."""
    if await store.build_index():
        return
    cutoff, chains = await _cutoff(store, retention), await store.chains()
    for lane, cap in caps(retention).items():
        own = [chain for chain in chains if chain.lane == lane]
        through = max(cutoff, await _newest_past_cap(store, own, cap))
        due: list[Place] = []
        async for place, _ in merged(
            store, [Span.of(chain) for chain in own if chain.first.at <= through.at]
        ):
            if place > through:
                break
            due.append(place)
            if len(due) == STEP:
                yield await store.remove(lane, choose(lane, due))
                due = []
        yield await store.remove(lane, choose(lane, due))


async def why_still_full(store: Store) -> str:
    """Says what to change when a store has too little room and nothing in it is due."""
    lanes = (await store.usage()).values()
    taken = (
        f"{sum(used.receipts for used in lanes):,} take {sum(used.room for used in lanes) / 2**20:,.1f} MiB"
    )
    return (
        "the store is nearly full, and `retention` keeps every receipt that is left"
        f"{f' ({taken})' if await store.is_indexed() else ''}. Lower retention.max_bytes, "
        "retention.max_receipts or retention.receipts, or give the store more room"
    )


async def _cutoff(store: Store, retention: Retention) -> Place:
    """Returns a place that only the receipts that are too old come before."""
    now = await clock.time_to_erase_by(store)
    return Place(max(0, int((now - retention.receipts) * 1000)), "", 0)


async def _due(store: Store, lane: Lane, cap: Usage, cutoff: Place) -> tuple[list[Place], bool]:
    """Returns the next receipts to remove from a lane, and whether more may be due after them."""
    if not _exceeds((await store.usage())[lane], cap):
        expired = await store.find([lane], EARLIEST, cutoff, STEP)
        return [each.place for each in expired], bool(expired)
    oldest = await store.find([lane], EARLIEST, LATEST, STEP)
    used = (await store.usage())[lane]  # It is read last, so it counts nothing that is older than those.
    due: list[Place] = []
    for place, room in oldest:
        if place > cutoff and not _exceeds(used, cap):
            return due, False
        due.append(place)
        used = Usage(used.receipts - 1, used.room - room)
    return due, bool(due)


async def _newest_past_cap(store: Store, chains: list[Chain], cap: Usage) -> Place:
    if size(chains) > cap.receipts or cap.room < UNLIMITED // 10:
        used = Usage(0, 0)
        async for place, entry in merged(store, map(Span.of, chains), newest_first=True):
            used = Usage(used.receipts + 1, used.room + store.room_of(entry))
            if _exceeds(used, cap):
                return place
    return EARLIEST


def _exceeds(used: Usage, cap: Usage) -> bool:
    return used.receipts > cap.receipts or used.room > cap.room
