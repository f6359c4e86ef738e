"""The result of a registry search. It may have 100,000 records, so it is read a part at a time."""

import asyncio
import heapq
from collections.abc import AsyncGenerator, Container, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from a2a_proxy.wire.registry import Record

PART = 1000  # This many records take a few milliseconds to check.


class Listing:
    """Records of one registry, in its own order and by trust."""

    __slots__ = ("__weakref__", "by_trust", "records")

    def __init__(self, records: Iterable[Record], by_trust: Iterable[Record] | None = None) -> None:
        self.records = tuple(records)
        self.by_trust = tuple(_by_trust(self.records) if by_trust is None else by_trust)


NOTHING = Listing((), ())


class Found(NamedTuple):
    local: Listing  # of the registry file, before `query` is applied
    remote: Listing | None = None  # of the HTTP registry, which has applied `query` itself
    in_file: Container[str] = ()  # For these DIDs the file wins.
    query: str = ""

    @property
    def source(self) -> Listing:
        """For one file and one search, this is the same object for as long as the result is the same."""
        return self.remote or self.local

    def total(self) -> int:
        """Counts the records, without regard to `query` in the file."""
        return len(self.local.records) + sum(1 for _ in self._remote(by_trust=False))

    async def parts(self, by_trust: bool) -> AsyncGenerator[list[Record], None]:
        """Yields every record, and lets other calls run between one part and the next."""
        local, remote = self.local.by_trust if by_trust else self.local.records, self._remote(by_trust)
        records = (
            heapq.merge(local, remote, key=_standing, reverse=True) if by_trust else chain(local, remote)
        )
        words = self.query.casefold().split()
        while part := list(islice(records, PART)):
            yield [each for each in part if _matches(each, words)] if words else part
            await asyncio.sleep(0)

    def _remote(self, by_trust: bool) -> Iterator[Record]:
        remote = self.remote or NOTHING
        records = remote.by_trust if by_trust else remote.records
        return (record for record in records if record.did not in self.in_file)


def _matches(record: Record, words: list[str]) -> bool:
    if not record.trusted:  # It is the HTTP registry's.
        return True
    text = f"{record.name} {record.description} {' '.join(record.capabilities or ())}".casefold()
    return all(map(text.__contains__, words))


def _standing(record: Record) -> tuple[float, str]:
    return _score(record), record.checked_at


def _score(record: Record) -> float:
    return -1 if record.trust_score is None else record.trust_score


def _by_trust(records: Iterable[Record]) -> list[Record]:
    """Sorts by `_standing` in two passes, since comparing tuples would hold the interpreter far longer."""
    return sorted(
        sorted(records, key=lambda record: record.checked_at, reverse=True), key=_score, reverse=True
    )
