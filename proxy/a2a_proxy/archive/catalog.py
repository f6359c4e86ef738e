"""Finds segments through their indexes, and keeps the number of indexes small.

Each segment is written with an index. Sixteen indexes in a row are merged into one, and so on up to a size.
They are made from the segments alone, so a segment that has none is read instead.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from a2a_proxy.archive import index, segments
from a2a_proxy.archive.bucket import ArchiveError, Bucket
from a2a_proxy.archive.index import Times
from a2a_proxy.receipts.filter import Filter

FOLDER = "index"
FAN_IN = 16
MAX_SIZE = 16 << 20  # of a merged index
AT_ONCE = 16  # This many indexes are searched together.
TRIES = 3

_NAME = re.compile(rf"{FOLDER}/([0-9]{{10}})-([0-9]{{10}})\.idx")

_Sought = dict[bytes, list[Filter]]  # Filters are under their label, which is empty if they have none.


class IndexFile(NamedTuple):
    """The index of the segments from `first` to `last`. One of no size is not stored, and has one segment."""

    first: int
    last: int
    size: int = 0

    @property
    def name(self) -> str:
        return f"{FOLDER}/{self.first:010}-{self.last:010}.idx"


class _Merged(ArchiveError):
    """An index that was listed is gone, as it is once it has been merged."""


async def find(bucket: Bucket, *wanted: Filter) -> list[Times]:
    """Returns the segments that may hold a match of any filter, in order, from the first that is left."""
    sought: _Sought = {}
    for each in wanted:
        named = (index.label(field, value) for field in index.FIELDS if (value := getattr(each, field)))
        sought.setdefault(next(named, b""), []).append(each)
    for _ in range(TRIES - 1):
        try:
            return await _find(bucket, sought)
        except _Merged:
            continue
    return await _find(bucket, sought)


async def add(bucket: Bucket, number: int, receipts: Iterable[Mapping[str, Any]]) -> None:
    """Indexes a segment that was just written, and merges the indexes that it completes."""
    made = await asyncio.to_thread(index.of_segment, number, receipts)
    await bucket.replace(IndexFile(number, number).name, made)
    span = FAN_IN
    while number % span == 0 and await _merge(bucket, number - span + 1, number):
        span *= FAN_IN


def of_segment(number: int, segment: bytes) -> bytes:
    return index.of_segment(number, segments.unverified(segment))


async def stored(bucket: Bucket, first: int = 1) -> list[IndexFile]:
    """Returns the indexes that start at or after a segment, each before those that it includes."""
    found = [
        IndexFile(int(name[1]), int(name[2]), size)
        async for each, size in bucket.objects(FOLDER, f"{FOLDER}/{first:010}")
        if (name := _NAME.fullmatch(each))
    ]
    return sorted(found, key=lambda file: (file.first, -file.last))


async def newest_indexed(bucket: Bucket) -> int:
    return max((file.last for file in await stored(bucket)), default=0)


async def _cover(bucket: Bucket, files: Sequence[IndexFile], done: int = 0) -> AsyncIterator[IndexFile]:
    """Yields one index for each segment after `done`."""
    for file in [*files, None]:
        if file is None or file.first > done + 1:
            async for number in segments.numbers(bucket, done):
                if file and number >= file.first:
                    break
                yield IndexFile(number, number)
        if file and file.last > done:
            yield file
            done = file.last


async def _find(bucket: Bucket, sought: _Sought) -> list[Times]:
    if not sought or (oldest := await anext(segments.numbers(bucket), None)) is None:
        return []
    files = [file async for file in _cover(bucket, await stored(bucket)) if file.last >= oldest]
    found: list[Times] = []
    for start in range(0, len(files), AT_ONCE):
        searches = (_search(bucket, file, sought) for file in files[start : start + AT_ONCE])
        found += (
            each for of_file in await asyncio.gather(*searches) for each in of_file if each.number >= oldest
        )
    return found


async def _search(bucket: Bucket, file: IndexFile, sought: _Sought) -> list[Times]:
    made = b"" if file.size else await _whole(bucket, file)

    async def read(part: slice) -> bytes:
        return made[part] if made or part.start == part.stop else await _read(bucket, file, part)

    try:
        parts = index.parts(await read(slice(0, index.TABLE_SIZE)), file.size or len(made))
    except ValueError as error:
        raise _damaged(file.name, error) from None
    labels: defaultdict[int, list[bytes]] = defaultdict(list)  # by segment
    for first_byte in {label[0] for label in sought if label}:
        for label, number in index.having(sought, await read(parts[first_byte])):
            labels[number].append(label)
    if not labels and b"" not in sought:
        return []
    return [
        each
        for each in index.times(await read(parts[index.TIMES]))
        if any(
            each.since <= wanted.until and each.until >= wanted.since
            for label in (b"", *labels.get(each.number, ()))
            for wanted in sought.get(label, ())
        )
    ]


async def _merge(bucket: Bucket, first: int, last: int) -> bool:
    """Returns False if the result would be too large."""
    files = [file for file in await stored(bucket, first) if file.last <= last]
    cover = [file async for file in _cover(bucket, files, first - 1)]
    cover = list(takewhile(lambda file: file.last <= last, cover))
    if sum(file.size for file in cover) > MAX_SIZE:
        return False
    merged = IndexFile(first, last)
    try:
        data = await asyncio.to_thread(index.merged, [await _whole(bucket, file) for file in cover])
    except ValueError as error:
        raise _damaged(f"an index of segments {first} to {last}", error) from None
    await bucket.replace(merged.name, data)
    for file in files:
        if file.name != merged.name:
            await bucket.delete(file.name)
    return True


async def _whole(bucket: Bucket, file: IndexFile) -> bytes:
    if file.size:
        return await _read(bucket, file, slice(0, file.size))
    return await asyncio.to_thread(of_segment, file.first, await segments.load(bucket, file.first))


async def _read(bucket: Bucket, file: IndexFile, part: slice) -> bytes:
    if (data := await bucket.get(file.name, part.start, min(part.stop - part.start, 2 * MAX_SIZE))) is None:
        raise _Merged(f"{file.name} was removed while it was read; try again")
    return data


def _damaged(name: str, error: ValueError) -> ArchiveError:
    return ArchiveError(f"{name} cannot be read: {error}. Delete it, and its segments are read instead")
