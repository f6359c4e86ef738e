"""Reads a whole archive and its store for verification. Proxies may be running meanwhile."""

from collections.abc import Callable
from contextlib import aclosing

from a2a_proxy.archive import catalog, segments, verified
from a2a_proxy.archive.bucket import ArchiveError, Bucket
from a2a_proxy.archive.progress import ArchiveProgress
from a2a_proxy.archive.verification.audit import ArchiveAudit
from a2a_proxy.archive.verification.bodies import KeptBodies
from a2a_proxy.archive.verification.indexes import IndexCheck
from a2a_proxy.archive.verified import STORE
from a2a_proxy.receipts.problems import Problem
from a2a_proxy.store.base import Chain, Store


class ArchiveWalk:
    """Goes through the segments from `start` on. Its methods raise ArchiveError if the archive is down."""

    def __init__(
        self, bucket: Bucket, start: int, done: ArchiveProgress, bodies: KeptBodies, audit: ArchiveAudit
    ) -> None:
        """`done` is what the store said before anything was listed."""
        self._bucket, self._start, self._done, self._audit = bucket, start, done, audit
        self.bodies = bodies
        self._number = start - 1  # This segment was the last to be read.

    async def read(self, on_progress: Callable[[int, int], None]) -> None:
        """An index is written after its segments, so each that is listed first shows that they existed."""
        files = await catalog.stored(self._bucket)
        await self._read_new(IndexCheck(self._bucket, files, self._start, self._audit), on_progress)
        indexed = max((file.last for file in files), default=0)
        if (newest := max(self._done.number, indexed)) > self._number:
            who = "the store" if newest == self._done.number else "an index"
            self._missing(newest, f", though {who} says that the archive reached segment {newest}")
        elif self._number < self._start > 1:
            self._missing(self._start, ", and so is every later one")

    async def catch_up(self) -> None:
        """Reads the segments that were written since."""
        await self._read_new(None, lambda done, total: None)

    async def settle(self) -> None:
        """Reads again the stretches that a later one lies within, which is rare."""
        ledger = self._audit.ledger
        for number in range(self._start, self._number + 1) if ledger.unsettled else ():
            try:
                header = (await segments.load_opening(self._bucket, number)).header
            except ArchiveError:
                if self._audit.problem_count:  # It is missing or damaged, which was reported.
                    continue
                raise
            if any(ledger.is_unsettled(each.chain, each.first, each.last) for each in header.chains):
                self._audit.again(await segments.load(self._bucket, number))

    async def _read_new(self, indexes: IndexCheck | None, on_progress: Callable[[int, int], None]) -> None:
        numbers = [number async for number in segments.numbers(self._bucket, self._number)]
        async with aclosing(verified.loading(self._bucket, numbers)) as loads:
            async for number, load in loads:
                if number > self._number + 1:
                    is_oldest = self._number < self._start
                    self._missing(number - 1, f". If that is meant, pass --from {number}" * is_oldest)
                self._number = number
                if await self._check(number, data := await load) and indexes:
                    await indexes.add(number, data)
                on_progress(number - numbers[0] + 1, numbers[-1] - numbers[0] + 1)

    async def _check(self, number: int, data: bytes) -> bool:
        """Tells whether the segment has no problem of its own."""
        audit, name, before = self._audit, segments.name(number), self._audit.problems.count
        receipts = list(audit.segment(name, data, number))
        is_sound = audit.problems.count == before
        last = audit.last
        if last and last.header.number == number == self._done.number and last.hash != self._done.hash:
            audit.problems.add(name, "it was replaced: the store says that it archived another", 1)
        for found in receipts:
            await self.bodies.check(found)
        return is_sound

    def _missing(self, last: int, more: str) -> None:
        first = self._number + 1
        others = f" with all up to segment {last}" if last > first else ""
        self._audit.problems.add(segments.name(first), f"it is missing{others}{more}")


async def join_store(store: Store, walk: ArchiveWalk | None, audit: ArchiveAudit) -> None:
    """Verifies the store's chains, and that each continues the archive's. Raises Refusal.

    What the store has pruned while the archive was read is in newer segments, so those are read after it.
    """
    for chain in await store.chains():
        try:
            await _join_chain(store, chain, walk, audit)
        except ValueError as error:
            audit.problems.add(STORE, str(error))
    if walk:
        await walk.catch_up()


async def _join_chain(store: Store, chain: Chain, walk: ArchiveWalk | None, audit: ArchiveAudit) -> None:
    said = verified.checkpoint_of(chain)
    if not (state := audit.chain(STORE, said)):
        return
    seq, head, shared = said.seq, said.head, None  # `head` is the hash of receipt `seq`.
    async for found in verified.stored(store, chain, 1):
        audit.ledger.settle(chain.id, {seq: head})
        if seq <= state.last:
            shared = shared or (seq, head)
        if not state.has(seq):
            audit.counts["stored"] += 1
            audit.take(state, found)
            if walk:
                await walk.bodies.check(found)
        seq, head = seq - 1, str(found.receipt.get("prev"))
    state.stored = range(seq + 1, said.seq + 1)
    seq, head = shared or (seq, head)
    cause = f"its chain {chain.id} disagrees with the archive's, at or before receipt {seq}"
    audit.ledger.claim(chain.id, seq, head, Problem(STORE, 0, cause))
    state.signed = max(state.signed, seq)
