"""Adds to an export the receipts that were pruned from the store and remain in the archive."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from a2a_proxy.archive import segments
from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.archive.segments import Opening, Stretch
from a2a_proxy.receipts.lines import MAX_NUMBER, Checkpoint
from a2a_proxy.receipts.merge import after
from a2a_proxy.store.base import Chain, Position

AT_ONCE = 16  # This many headers are read together.


class _Located(NamedTuple):
    """A stretch, and where its lines are."""

    last: int
    first: int
    number: int
    start: int
    size: int


class ArchivedChains:
    """It holds a few numbers for each stretch, and the lines of one at a time. It raises ArchiveError."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._stretches: defaultdict[str, list[_Located]] = defaultdict(list)
        self._chains: dict[str, Chain] = {}
        self._number = 0
        self.count = 0  # of receipts
        self.since = MAX_NUMBER  # This is when the first segment was written.

    @property
    def chains(self) -> Sequence[Chain]:
        """Returns each as an empty chain of the store, at its newest checkpoint whose receipt is archived."""
        return list(self._chains.values())

    async def load(self) -> None:
        """Reads the headers that it has not read yet."""
        numbers = [number async for number in segments.numbers(self._bucket, self._number)]
        for start in range(0, len(numbers), AT_ONCE):
            loading = (segments.load_opening(self._bucket, each) for each in numbers[start : start + AT_ONCE])
            for opened in await asyncio.gather(*loading):
                self._add(opened)

    async def before(self, chain: str, seq: int) -> AsyncIterator[tuple[int, bytes]]:
        """Yields the `seq` and line of a chain's receipts before this one, newest first."""
        if max(self._stretches[chain], default=(0,))[0] < seq - 1:
            await self.load()  # They may have been archived and pruned since the export began.
        for last, first, number, start, size in sorted(self._stretches[chain], reverse=True):
            if first < seq:
                text = (await segments.load(self._bucket, number, start, size)).split(b"\n")[:-1]
                for each, line in zip(range(last, first - 1, -1), text, strict=False):
                    if each < seq:
                        yield each, line
                seq = first

    def _add(self, opened: Opening) -> None:
        header, start = opened.header, opened.size
        self._number, self.since = header.number, min(self.since, header.at)
        for each in header.chains:
            self._stretches[each.chain].append(
                _Located(each.last, each.first, header.number, start, each.size)
            )
            start, self.count = start + each.size, self.count + each.last - each.first + 1
            with suppress(ValueError):  # `verify` reports a false checkpoint.
                self._extend(each)

    def _extend(self, stretch: Stretch) -> None:
        said, known = Checkpoint.verified(stretch.checkpoint), self._chains.get(stretch.chain)
        if said.seq == stretch.last and (not known or known.last.seq < said.seq):
            last = Position(said.at, said.seq)
            self._chains[said.chain] = Chain(
                said.chain, said.lane, after(last), last, stretch.checkpoint.encode()
            )
