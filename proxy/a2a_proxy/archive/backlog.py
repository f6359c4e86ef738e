"""Cuts the unarchived receipts into stretches, or runs of one chain, and groups those into segments."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from a2a_proxy.archive import index, segments
from a2a_proxy.archive.progress import ArchiveProgress
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.receipts.lines import Checkpoint
from a2a_proxy.receipts.merge import Span, after, one_by_one
from a2a_proxy.store.base import Chain, Entry, Position, Store

SEGMENT_SIZE = 4 << 20
MAX_CHAINS = 128  # in a segment
MAX_KEPT = 16 << 20  # So many bytes of a backlog stay in memory. The rest is read again as it is written.


@dataclass(slots=True)
class CutContent:
    """What a segment and its index take from a cut, newest receipt first."""

    lines: list[bytes] = field(default_factory=list)
    indexed: list[dict[str, Any]] = field(default_factory=list)
    first: int = 0  # This is the `seq` of the oldest.

    def add(self, entry: Entry, receipt: dict[str, Any]) -> None:
        """`receipt` is the entry, parsed. A reader of the segment takes any line break for a line's end."""
        self.lines.append(entry.line)
        self.first = entry.position.seq
        for each in map(segments.parsed, entry.line.split(b"\n")) if b"\n" in entry.line else (receipt,):
            if segments.is_receipt(each):
                self.indexed.append(index.indexed_part(each))


@dataclass(slots=True)
class Cut:
    """Some of a chain's receipts, and the hash of the newest of them."""

    chain: Chain
    signer: str  # the DID of the chain's, or "" if its checkpoint is false
    head: str  # It is "" if the checkpoint does not lead to it.
    first: Position
    last: Position
    size: int = 0
    kept: CutContent | None = None

    @property
    def span(self) -> Span:
        return Span(self.chain.id, self.first, self.last)

    async def content(self, store: Store) -> CutContent:
        """Returns the cut's receipts.

        One that is read again may have lost its oldest receipts, if the store was about to fill.
        """
        if self.kept:
            return self.kept
        content = CutContent()
        async for _, entry in one_by_one(store, [self.span]):
            content.add(entry, segments.parsed(entry.line))
        return content


async def cuts(store: Store, chains: Iterable[Chain], done: ArchiveProgress) -> list[Cut]:
    """Returns them oldest first.

    The store is not trusted, so each chain is followed back from its checkpoint. A segment's signature then
    never vouches for a receipt that was edited there.
    """
    due = {chain.id: chain for chain in chains if chain.last > done.through(chain.id)}
    found: list[Cut] = []
    expected = signer = ""
    spans = [Span(chain.id, after(done.through(chain.id)), chain.last) for chain in due.values()]
    room = MAX_KEPT
    async for place, entry in one_by_one(store, spans):
        line, position = entry.line, entry.position
        if is_new := not found or found[-1].chain.id != place.chain:
            expected, signer = _signed(due[place.chain])
        if is_new or found[-1].size + len(line) >= SEGMENT_SIZE:
            found.append(Cut(due[place.chain], signer, expected, position, position, kept=CutContent()))
        cut, receipt, room = found[-1], segments.parsed(line), room - len(line)
        cut.first, cut.size = position, cut.size + len(line) + 1
        if cut.kept and room >= 0:
            cut.kept.add(entry, receipt)
        else:
            cut.kept = None
        expected = str(receipt.get("prev", "")) if digest(line) == expected else ""
    return sorted(found, key=lambda cut: cut.first)


def grouped(waiting: Iterable[Cut]) -> Iterator[list[Cut]]:
    """Yields the cuts of each segment."""
    group: list[Cut] = []
    for cut in waiting:
        if group and (len(group) == MAX_CHAINS or sum(each.size for each in group) + cut.size > SEGMENT_SIZE):
            yield group
            group = []
        group.append(cut)
    if group:
        yield group


def _signed(chain: Chain) -> tuple[str, str]:
    with suppress(ValueError):
        said = Checkpoint.verified(chain.checkpoint.decode(errors="replace"))
        return said.head, said.signer.did
    return "", ""
