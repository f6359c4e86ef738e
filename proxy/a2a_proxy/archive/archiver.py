"""Copies a store's new receipts into segments.

A segment's number can be taken only once. So writers need no lock to be correct, whether they are replicas or
have stores of their own, and one that died before it saved its progress is made up for by the next.
"""

import time
from collections import deque
from collections.abc import Callable, Collection, Sequence

from a2a_proxy.archive import backlog, catalog, progress, segments
from a2a_proxy.archive.backlog import Cut
from a2a_proxy.archive.bucket import ArchiveError, Bucket
from a2a_proxy.archive.progress import COMPLETE, FAILURE, SEGMENT, ArchiveProgress
from a2a_proxy.archive.segments import HEADER, SegmentHeader, Stretch
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts.export import key_links
from a2a_proxy.receipts.merge import one_by_one
from a2a_proxy.store.base import Position, Store
from a2a_proxy.wire.refusal import Refusal

CATCH_UP = (
    16  # Only so many of the newest segments are read. What an older one has is at worst written twice.
)
FORGOTTEN_AT_ONCE = 256


class Archiver:
    def __init__(self, store: Store, bucket: Bucket, url: str, count: Callable[[int], object] = int) -> None:
        """`count` is given the number of receipts in each segment that it writes."""
        self._store, self._bucket, self._url, self._count = store, bucket, url, count
        self._is_prepared = False

    async def prepare(self) -> None:
        """Comes before any write to the bucket. Raises ArchiveError."""
        if not self._is_prepared:
            await self._bucket.prepare()
            self._is_prepared = True

    async def run(self, identities: Sequence[Identity]) -> None:
        """Archives all that is stored by now. Raises ArchiveError, or Refusal if the store fails."""
        try:
            await self._run(identities)
        except Refusal:
            raise
        except Exception as error:  # Pruning must learn that it would wait in vain.
            cause = str(error) if isinstance(error, ArchiveError) else "the proxy has a fault; see its log"
            await progress.save(self._store, self._url, {FAILURE: cause})
            raise

    async def _run(self, identities: Sequence[Identity]) -> None:
        started, done = int(time.time()), await progress.load(self._store, self._url)
        chains = {chain.id: chain for chain in await self._store.chains()}
        has_news = any(chain.last > done.through(chain.id) for chain in chains.values())
        if has_news or done.failure or not self._is_prepared:
            await self.prepare()
            await self._catch_up(done, chains)
            for cuts in backlog.grouped(await backlog.cuts(self._store, chains.values(), done)):
                while not await self._write(cuts, done, identities):
                    await self._catch_up(done, chains, is_behind=True)
        pruned = [chain for chain in done.chains if chain not in chains][:FORGOTTEN_AT_ONCE]
        await progress.save(
            self._store, self._url, dict.fromkeys([*pruned, FAILURE]) | {COMPLETE: str(started)}
        )

    async def _catch_up(
        self, done: ArchiveProgress, chains: Collection[str], is_behind: bool = False
    ) -> None:
        """Takes note of the segments that are newer than the store knows."""
        start = done.number or await catalog.newest_indexed(self._bucket)
        listed = segments.numbers(self._bucket, max(0, start - 1))
        newest = deque([number async for number in listed], CATCH_UP)
        if max(newest, default=0) < done.number + is_behind:
            raise ArchiveError(
                f"the archive ends before {segments.name(done.number + is_behind)}, which was written to it. "
                "Restore it, or give `archive.url` a new place"
            )
        for number in newest:
            if number > done.number:
                opened = await segments.load_opening(self._bucket, number)
                ours = [stretch for stretch in opened.header.chains if stretch.chain in chains]
                await self._note(done, number, opened.hash, ours)

    async def _write(self, cuts: list[Cut], done: ArchiveProgress, identities: Sequence[Identity]) -> bool:
        """Returns False if another writer has taken the segment's number."""
        cuts = [cut for cut in cuts if cut.last > done.through(cut.chain.id)]
        stretches, text = await self._read(cuts)
        if not stretches:
            return True
        named = {cut.signer for cut in cuts}
        signers = [each for each in identities if each.did in named] or identities[:1]
        number, links = done.number + 1, await key_links(self._store, signers)
        header = SegmentHeader(
            v=segments.VERSION,
            number=number,
            prev=done.hash,
            at=int(time.time() * 1000),
            chains=stretches,
            key_links=links,
        )
        line = HEADER.sign(header, signers)
        segment = b"\n".join([line, *text, b""])
        if not await self._bucket.create(segments.name(number), segment):
            return False
        self._count(len(text))
        await self._note(done, number, digest(line), stretches)
        await catalog.add(self._bucket, number, segment)
        return True

    async def _read(self, cuts: list[Cut]) -> tuple[list[Stretch], list[bytes]]:
        """A cut may have lost its oldest receipts by now, if the store was about to fill."""
        stretches: list[Stretch] = []
        text: list[bytes] = []
        for cut in cuts:
            entries = [entry async for _, entry in one_by_one(self._store, [cut.span])]
            if entries:
                text += (entry.line for entry in entries)
                stretch = Stretch(
                    chain=cut.chain.id,
                    first=entries[-1].position.seq,
                    last=cut.last.seq,
                    at=cut.last.at,
                    size=sum(len(entry.line) + 1 for entry in entries),
                    head=cut.head,
                    checkpoint=cut.chain.checkpoint.decode(errors="replace"),
                )
                stretches.append(stretch)
        return stretches, text

    async def _note(self, done: ArchiveProgress, number: int, header: str, stretches: list[Stretch]) -> None:
        """From here on, pruning may remove what the segment has."""
        done.number, done.hash = number, header
        for stretch in stretches:
            done.chains[stretch.chain] = max(Position(stretch.at, stretch.last), done.through(stretch.chain))
        marks = {stretch.chain: "{} {}".format(*done.chains[stretch.chain]) for stretch in stretches}
        await progress.save(self._store, self._url, {**marks, SEGMENT: f"{number} {header}", FAILURE: None})
