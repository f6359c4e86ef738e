"""Follows new receipts. The cost depends on how many arrive, and not on the number of older chains.

The index says which chains have grown, and those are then read in order. A receipt can reach the index some
time after its stamp, as when its replica's clock lags, so each stretch of time is looked at several times.
"""

from typing import Any

from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.lines import read_entry
from a2a_proxy.receipts.merge import Span, after, merged
from a2a_proxy.receipts.query import MAX_LIMIT, listed
from a2a_proxy.store import clock
from a2a_proxy.store.base import Place, Position, Store

DELAYS = (0, 1000, 8000, 64_000)  # These are milliseconds. The last is past the skew that proofs allow.


class Tail:
    def __init__(self, store: Store, filter: Filter) -> None:
        self._store = store
        self._filter = filter
        self._looked_at = self._now()
        self._start = Position(max(filter.since, self._looked_at - DELAYS[-1]), 0)
        self._seen: dict[str, Position] = {}
        self._unread: dict[str, Position] = {}  # It has the end of each chain that is past `_seen`.

    async def skip_stored(self) -> None:
        """Passes over the receipts that the store holds already."""
        self._seen = await self._ends([(self._start.at, self._looked_at + DELAYS[-1])])

    def skip(self, receipts: list[dict[str, Any]]) -> None:
        """Passes over these receipts, and those before them in their chains."""
        for receipt in receipts:
            _advance(self._seen, receipt["chain"], Position(receipt["at"], receipt["seq"]))

    async def arrivals(self) -> list[dict[str, Any]]:
        """Returns up to `MAX_LIMIT` matches that have not been returned or skipped, oldest first."""
        now = self._now()
        ends = await self._ends([(self._looked_at - delay, now - delay) for delay in DELAYS])
        self._looked_at = now
        for chain, end in ends.items():
            _advance(self._unread, chain, end)
        spans = [
            Span(chain, max(self._start, after(self._seen.get(chain, self._start))), end)
            for chain, end in self._unread.items()
        ]
        found = []
        async for place, entry in merged(self._store, spans, label=self._filter.label):
            if self._filter.matches(receipt := read_entry(place.chain, entry)):
                found.append(receipt)
            if len(found) == MAX_LIMIT:
                self.skip(found)
                return found
        for chain, end in self._unread.items():
            _advance(self._seen, chain, end)
        self._unread = {}
        return found

    async def _ends(self, times: list[tuple[int, int]]) -> dict[str, Position]:
        """Returns a recent position of at least each chain that has a receipt in one of these times."""
        if not await self._store.is_indexed():
            return {chain.id: chain.last for chain in await self._store.chains()}
        ends: dict[str, Position] = {}
        for since, until in times:
            first, last = Place(max(0, since), "", 0), Place(max(0, until + 1), "", 0)
            async for places in listed(self._store, self._filter, first, last):
                for place in places:
                    _advance(ends, place.chain, place.position)
        return ends

    def _now(self) -> int:
        return int(clock.of(self._store).read().latest * 1000)


def _advance(positions: dict[str, Position], chain: str, position: Position) -> None:
    positions[chain] = max(position, positions.get(chain, position))
