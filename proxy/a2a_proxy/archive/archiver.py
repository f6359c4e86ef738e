"""Copies a store's new receipts into segments.

A segment's number can be taken only once. So writers need no lock to be correct, whether they are replicas or
have stores of their own, and one that died before it saved its progress is made up for by the next.
"""

import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from a2a_proxy.archive import backlog, catalog, presence, progress, segments
from a2a_proxy.archive.backlog import Cut, CutContent
from a2a_proxy.archive.bucket import PROBE, ArchiveError, Bucket
from a2a_proxy.archive.presence import RESTORE
from a2a_proxy.archive.progress import COMPLETE, FAILURE, SEGMENT, ArchiveProgress
from a2a_proxy.archive.segments import HEADER, SegmentHeader, Stretch
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts.export import key_links
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.receipts.reading import Broken
from a2a_proxy.store.base import Position, Store
from a2a_proxy.wire.refusal import Refusal

# Only so many of the newest segments are read. What an older one has is at worst written twice.
CATCH_UP = 16
FORGOTTEN_AT_ONCE = 256


class Archiver:
    def __init__(self, store: Store, bucket: Bucket, url: str, count: Callable[[int], object] = int) -> None:
        """`count` is given the number of receipts in each segment that it writes."""
        self._store, self._bucket, self._url, self._count = store, bucket, url, count
        self._is_prepared = False

    async def prepare(self, done: ArchiveProgress) -> None:
        """Comes before any write. Raises ArchiveError unless the archive is the one that `done` describes."""
        if done.number:  # This comes first, so that a folder that is gone is not made anew.
            name = segments.name(done.number)
            start = await self._bucket.get(name, size=segments.FIRST_READ)
            if start is None:  # A lifecycle rule may have removed it, if another store has written since.
                await presence.require(self._bucket, done)
            elif digest(start.partition(b"\n")[0]) != done.hash and await self._is_replaced(done):
                raise ArchiveError(f"{name} is not the one that was written to the archive. {RESTORE}")
        if not self._is_prepared:
            await self._bucket.prepare()
            self._is_prepared = True

    async def _is_replaced(self, done: ArchiveProgress) -> bool:
        """Tells whether the last archived segment was replaced by another.

        A header that is only damaged stops nothing, and `verify` names it.
        """
        with suppress(Broken):
            return segments.opening(await segments.load(self._bucket, done.number)).hash != done.hash
        return False

    async def run(self, identities: Sequence[Identity]) -> ArchiveProgress:
        """Archives all that is stored by now. Raises ArchiveError, or Refusal if the store fails."""
        try:
            return await self._run(identities)
        except Refusal:
            raise
        except Exception as error:  # Pruning must learn that it would wait in vain.
            cause = str(error) if isinstance(error, ArchiveError) else "the proxy has a fault; see its log"
            await progress.save(self._store, self._url, {FAILURE: cause})
            raise

    async def _run(self, identities: Sequence[Identity]) -> ArchiveProgress:
        started, done = int(time.time()), await progress.load(self._store, self._url)
        chains = {chain.id: chain for chain in await self._store.chains()}
        has_news = any(chain.last > done.through(chain.id) for chain in chains.values())
        if has_news or done.failure or not self._is_prepared:
            await self.prepare(done)
            await self._catch_up(done, chains, identities)
            if done.failure:  # The backlog grows with an outage, so it is not read for each try.
                await self._bucket.replace(PROBE, b"a2a-proxy writes this to see that an outage is over.\n")
            for cuts in backlog.grouped(await backlog.cuts(self._store, chains.values(), done)):
                while not await self._write(cuts, done, identities):
                    taken = done.number + 1
                    await self._catch_up(done, chains, identities)
                    if done.number < taken:
                        raise ArchiveError(f"{segments.name(taken)} is taken by something that is no segment")
        pruned = [chain for chain in done.chains if chain not in chains][:FORGOTTEN_AT_ONCE]
        await progress.save(
            self._store, self._url, dict.fromkeys([*pruned, FAILURE]) | {COMPLETE: str(started)}
        )
        done.complete, done.failure = started, ""
        return done

    async def _catch_up(
        self, done: ArchiveProgress, chains: Collection[str], identities: Sequence[Identity]
    ) -> None:
        """Takes note of the segments that are newer than the store knows.

        Only one that our own keys signed is believed to have our receipts, since pruning will rest on that.
        """
        indexed = 0 if done.number else await catalog.newest_indexed(self._bucket)
        listed = segments.numbers(self._bucket, max(done.number, indexed - 1))
        newest = deque([number async for number in listed], CATCH_UP)
        if indexed and not newest:
            raise ArchiveError(
                f"the archive ends before {segments.name(indexed)}, which a file in {catalog.FOLDER}/ names. "
                "Restore the segments, or delete that file"
            )
        for number in newest:
            opened = await segments.load_opening(self._bucket, number)
            is_ours = any(Signer.of(each) in opened.signers for each in identities)
            ours = [stretch for stretch in opened.header.chains if is_ours and stretch.chain in chains]
            await self._note(done, number, opened.hash, ours)

    async def _write(self, cuts: list[Cut], done: ArchiveProgress, identities: Sequence[Identity]) -> bool:
        """Returns False if another writer has taken the segment's number."""
        cuts = [cut for cut in cuts if cut.last > done.through(cut.chain.id)]
        contents = [await cut.content(self._store) for cut in cuts]
        stretches = [_stretch(cut, each) for cut, each in zip(cuts, contents, strict=True) if each.lines]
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
        text = [receipt for each in contents for receipt in each.lines]
        if not await self._bucket.create(segments.name(number), b"\n".join([line, *text, b""])):
            return False
        self._count(len(text))
        await self._note(done, number, digest(line), stretches)
        await catalog.add(self._bucket, number, (part for each in contents for part in each.indexed))
        return True

    async def _note(self, done: ArchiveProgress, number: int, header: str, stretches: list[Stretch]) -> None:
        """Records that a segment is archived. From here on, pruning may remove what the segment has."""
        done.number, done.hash = number, header
        for stretch in stretches:
            done.chains[stretch.chain] = max(Position(stretch.at, stretch.last), done.through(stretch.chain))
        marks = {stretch.chain: "{} {}".format(*done.chains[stretch.chain]) for stretch in stretches}
        await progress.save(self._store, self._url, {**marks, SEGMENT: f"{number} {header}", FAILURE: None})


def _stretch(cut: Cut, content: CutContent) -> Stretch:
    return Stretch(
        chain=cut.chain.id,
        first=content.first,
        last=cut.last.seq,
        at=cut.last.at,
        size=sum(map(len, content.lines)) + len(content.lines),
        head=cut.head,
        checkpoint=cut.chain.checkpoint.decode(errors="replace"),
    )
