"""Compares each stored index with its segments, since an edited index could hide a task."""

from collections import deque
from collections.abc import Sequence
from hashlib import sha256

from a2a_proxy.archive import catalog, index
from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.archive.catalog import IndexFile
from a2a_proxy.archive.verification.audit import ArchiveAudit


class _Expected:
    """The size and hash of each part of an index, which is that part of its segments' indexes, joined."""

    def __init__(self, file: IndexFile, start: int) -> None:
        self.file = file
        self.next = max(file.first, start)  # This segment is due.
        self._is_whole = file.first >= start
        self._sizes = [0] * (index.TIMES + 1)
        self._hashes = [sha256() for _ in self._sizes]

    def add(self, of_segment: bytes) -> None:
        self.next += 1
        for number, part in enumerate(index.parts(of_segment, len(of_segment))):
            self._sizes[number] += part.stop - part.start
            self._hashes[number].update(of_segment[part])

    def matches(self, data: bytes) -> bool:
        """Each part may start with whole entries for the segments that were removed."""
        try:
            parts = index.parts(data, len(data))
        except ValueError:
            return False
        for number, part in enumerate(parts):
            earlier = part.stop - part.start - self._sizes[number]
            if earlier < 0 or (earlier if self._is_whole else earlier % index.entry_size(number)):
                return False
            if sha256(data[part.start + earlier : part.stop]).digest() != self._hashes[number].digest():
                return False
        return bool(parts[0].start == index.TABLE_SIZE)


class IndexCheck:
    """Takes the segments that verified, in order. An index is passed over if one of its own did not."""

    def __init__(self, bucket: Bucket, files: Sequence[IndexFile], start: int, audit: ArchiveAudit) -> None:
        self._bucket, self._start, self._audit = bucket, start, audit
        self._waiting = deque(file for file in files if start <= file.last >= file.first)
        self._open: list[_Expected] = []
        for file in files:
            if not 0 < file.first <= file.last:
                audit.problems.add(file.name, "its name is that of no run of segments. Delete it")

    async def add(self, number: int, segment: bytes) -> None:
        while self._waiting and self._waiting[0].first <= number:
            self._open.append(_Expected(self._waiting.popleft(), self._start))
        self._open = [each for each in self._open if each.next == number <= each.file.last]
        made = catalog.of_segment(number, segment) if self._open else b""
        for each in self._open:
            each.add(made)
            if each.file.last == number:
                await self._compare(each)

    async def _compare(self, expected: _Expected) -> None:
        name = expected.file.name
        if (data := await self._bucket.get(name, 0, 2 * catalog.MAX_SIZE)) is None:
            return  # It has been merged since it was listed.
        self._audit.counts["indexes"] += 1
        if not expected.matches(data):
            advice = "Delete it, and its segments are read instead"
            self._audit.problems.add(name, f"it was changed: it is not what its segments give. {advice}")
