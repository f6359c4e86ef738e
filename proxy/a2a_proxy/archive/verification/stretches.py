"""Reads a segment one stretch of a chain at a time, so that a damaged stretch hides no other."""

from collections.abc import Iterator
from typing import NamedTuple

from a2a_proxy.archive import segments
from a2a_proxy.archive.segments import Archived, Opening, Stretch
from a2a_proxy.receipts.reading import Broken


class ReadStretch(NamedTuple):
    stretch: Stretch
    receipts: list[Archived]  # These verified, and have the numbers of their lines in the segment.
    broken: Broken | None  # This is where it stopped.

    @property
    def hashes(self) -> dict[int, str]:
        head = {self.stretch.last: self.stretch.head} if self.stretch.head else {}
        return head | {each.receipt["seq"] - 1: str(each.receipt.get("prev")) for each in self.receipts}


def read(data: bytes, opened: Opening) -> Iterator[ReadStretch]:
    """Yields a segment's stretches.

    If bytes were added or removed, no later stretch is where the header says, so none of them is read.
    """
    stretches, start, offset = opened.header.chains, opened.size, 0
    is_shifted = len(data) != start + sum(stretch.size for stretch in stretches)
    for number, stretch in enumerate(stretches, 1):
        end = len(data) if number == len(stretches) else start + stretch.size
        yield (found := _one(data[start:end], opened, stretch, offset))
        if found.broken and is_shifted:
            yield from (ReadStretch(each, [], None) for each in stretches[number:])
            return
        start, offset = end, offset + stretch.last - stretch.first + 1
    if is_shifted:
        raise Broken(1, "the segment does not have the size that its header gives")


def _one(text: bytes, opened: Opening, stretch: Stretch, offset: int) -> ReadStretch:
    alone = opened._replace(header=opened.header.model_copy(update={"chains": [stretch]}), size=0)
    found = []
    try:
        if not 0 < stretch.first <= stretch.last:
            raise Broken(1, "its header lists a stretch with no receipts")
        for each in segments.receipts(text, alone):
            if not segments.is_receipt(each.receipt):
                raise Broken(each.number, "it is as it was signed, but is no receipt")
            found.append(each._replace(number=each.number + offset))
    except Broken as broken:
        line = broken.line + offset if broken.line > 1 else 1
        return ReadStretch(stretch, found, Broken(line, broken.cause))
    return ReadStretch(stretch, found, None)
