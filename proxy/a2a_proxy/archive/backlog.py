"""Cuts the receipts that are not yet archived into stretches, and groups those into segments."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from a2a_proxy.archive import segments
from a2a_proxy.archive.progress import ArchiveProgress
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.receipts.lines import Checkpoint
from a2a_proxy.receipts.merge import Span, after, one_by_one
from a2a_proxy.store.base import Chain, Position, Store

SEGMENT_SIZE = 4 << 20
MAX_CHAINS = 128  # in a segment


@dataclass(slots=True)
class Cut:
    """Some of a chain's receipts, and the hash of the newest of them."""

    chain: Chain
    signer: str  # the DID of the chain's, or "" if its checkpoint is false
    head: str  # It is "" if the checkpoint does not lead to it.
    first: Position
    last: Position
    size: int = 0

    @property
    def span(self) -> Span:
        return Span(self.chain.id, self.first, self.last)


async def cuts(store: Store, chains: Iterable[Chain], done: ArchiveProgress) -> list[Cut]:
    """Returns them oldest first.

    The store is not trusted, so each chain is followed back from its checkpoint. A segment's signature then
    never vouches for a receipt that was edited there.
    """
    due = {chain.id: chain for chain in chains if chain.last > done.through(chain.id)}
    found: list[Cut] = []
    expected = signer = ""
    spans = [Span(chain.id, after(done.through(chain.id)), chain.last) for chain in due.values()]
    async for place, entry in one_by_one(store, spans):
        if is_new := not found or found[-1].chain.id != place.chain:
            expected, signer = _signed(due[place.chain])
        if is_new or found[-1].size + len(entry.line) >= SEGMENT_SIZE:
            found.append(Cut(due[place.chain], signer, expected, entry.position, entry.position))
        found[-1].first, found[-1].size = entry.position, found[-1].size + len(entry.line) + 1
        is_true = digest(entry.line) == expected
        expected = str(segments.parsed(entry.line).get("prev", "")) if is_true else ""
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
