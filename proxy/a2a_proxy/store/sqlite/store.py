"""Runs batches of work on the one thread that uses the database."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from a2a_proxy.store import keys
from a2a_proxy.store.base import (
    TIMEOUT,
    Chain,
    Denied,
    Entry,
    Indexed,
    Key,
    Lane,
    Place,
    Position,
    Put,
    Segment,
    Step,
    Store,
    Usage,
)
from a2a_proxy.store.batcher import Batcher
from a2a_proxy.store.failures import StoreFull, full, located, timed_out, unavailable
from a2a_proxy.store.sqlite import chains, file, index
from a2a_proxy.store.sqlite.disk import Disk, may_be_full
from a2a_proxy.store.sqlite.state import State
from a2a_proxy.wire.refusal import Refusal

T = TypeVar("T")

MEASURE_EVERY = 64 << 10  # bytes of receipts
DISK_FULL = full("free some room, since its disk is full")


class Write(NamedTuple):
    steps: Sequence[Step]
    segments: Sequence[Segment] = ()


class SqliteStore(Store):
    """Reads are batched apart from writes, so they need no lock and go on when the disk is full."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._disk = Disk(path)
        self._unmeasured = 0
        self._db: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._closed = False
        self._writes = Batcher[Write, Denied | None](lambda batch: self._on_thread(self._write, batch))
        self._gets = Batcher[Sequence[Key], State](lambda batch: self._on_thread(_load_all, batch))
        self._queries = Batcher[Callable[[sqlite3.Connection], Any], Any](
            lambda batch: self._on_thread(_query_all, batch)
        )

    async def ping(self) -> None:
        try:
            await self._query(file.has_schema)
            await self.apply([Put(keys.PING, str(time.time_ns()), 60)])
            await self._query(self._measure)
            self.require_room()
        except Refusal as refusal:
            raise located(refusal, str(self._path)) from None

    async def close(self) -> None:
        for batcher in (self._writes, self._gets, self._queries):
            await batcher.drain()
        if not self._closed:
            self._closed = True
            closing = asyncio.wrap_future(self._thread.submit(self._disconnect))
            self._thread.shutdown(wait=False)
            await asyncio.wait([closing], timeout=TIMEOUT)

    async def apply(self, steps: Sequence[Step]) -> Denied | None:
        return await self._writes.submit(Write(steps))

    async def get(self, keys: Sequence[Key]) -> list[str | None]:
        state = await self._gets.submit(keys)
        return [state.value(key) for key in keys]

    async def fields(self, key: Key) -> dict[str, str]:
        return (await self._gets.submit([key])).fields(key)

    async def append(self, segments: Sequence[Segment], steps: Sequence[Step] = ()) -> None:
        await self._writes.submit(Write(steps, segments))

    async def chains(self) -> list[Chain]:
        found: list[Chain] = []
        while more := await self._query(partial(chains.listed, after=found[-1].id if found else "")):
            found += more
        return found

    async def read(
        self,
        chain: str,
        first: Position,
        last: Position,
        limit: int,
        *,
        label: str | None = None,
        newest_first: bool = False,
    ) -> list[Entry]:
        return await self._query(lambda db: chains.read(db, chain, first, last, limit, label, newest_first))

    async def lines(self, places: Sequence[Place]) -> list[bytes | None]:
        return await self._query(lambda db: chains.lines(db, places))

    async def remove(self, lane: Lane, places: Sequence[Place]) -> int:
        """Removes receipts. Fewer deletes need less room in the WAL, so on a full disk it tries each half."""
        if len(places) <= file.ROWS_PER_STATEMENT:
            try:
                return await self._change(lambda db: chains.remove(db, places)) if places else 0
            except StoreFull:
                if len(places) == 1:
                    raise
        half = len(places) // 2
        return await self.remove(lane, places[:half]) + await self.remove(lane, places[half:])

    def room_of(self, entry: Entry) -> int:
        return index.room_of(len(entry.line), entry.position.seq)

    async def find(
        self, topics: Sequence[str], first: Place, last: Place, limit: int, *, newest_first: bool = False
    ) -> list[Indexed]:
        return await self._query(lambda db: index.find(db, topics, first, last, limit, newest_first))

    async def usage(self) -> dict[Lane, Usage]:
        return await self._query(index.usage)

    async def is_indexed(self) -> bool:
        return await self._query(index.is_complete)

    async def build_index(self) -> bool:
        try:
            while not await self.is_indexed():
                if not (await self._query(self._disk.room)).is_ample:
                    return False
                await self._change(index.build_some)
        except StoreFull:
            return False
        return True

    async def _change(self, change: Callable[[sqlite3.Connection], T]) -> T:
        """Runs apart from the batches, so that its failure is its own."""

        def run(db: sqlite3.Connection, _: None) -> T:
            with file.transaction(db):
                return change(db)

        return await self._on_thread(run, None)

    async def _query(self, query: Callable[[sqlite3.Connection], T]) -> T:
        result: T = await self._queries.submit(query)
        return result

    async def _on_thread(self, work: Callable[[sqlite3.Connection, Any], T], batch: object) -> T:
        if self._closed:
            raise unavailable("it was closed")
        try:
            async with asyncio.timeout(TIMEOUT):
                return await asyncio.wrap_future(self._thread.submit(self._attempt, work, batch))
        except TimeoutError:
            raise timed_out() from None
        except sqlite3.Error as error:
            raise unavailable(str(error)) from error
        except OSError as error:
            raise unavailable(f"cannot create its file: {error.strerror}") from error

    def _attempt(self, work: Callable[[sqlite3.Connection, Any], T], batch: object) -> T:
        """Runs a batch.

        A transaction that found no room was rolled back, so it can run again once room is made.
        """
        try:
            return work(self._connected(), batch)
        except sqlite3.Error as error:
            if not may_be_full(error):
                raise
        self._disk.make_room(self._db)
        try:
            return work(self._connected(), batch)
        except sqlite3.Error as error:
            if not may_be_full(error):
                raise
        self.shortage = DISK_FULL
        raise DISK_FULL.again()

    def _write(self, db: sqlite3.Connection, batch: list[Write]) -> list[Denied | Exception | None]:
        if self._unmeasured > MEASURE_EVERY:
            self._measure(db)
        self._unmeasured += sum(len(e.line) for write in batch for s in write.segments for e in s.entries)
        return _write_all(db, batch)

    def _measure(self, db: sqlite3.Connection) -> None:
        room = self._disk.room(db)
        self._disk.prepare(db, room)
        self.shortage, self._unmeasured = DISK_FULL if room.is_short else None, 0

    def _connected(self) -> sqlite3.Connection:
        if self._db is None:
            self._db = file.connect(self._path)
        return self._db

    def _disconnect(self) -> None:
        if self._db is not None:
            self._db.close()


def _write_all(db: sqlite3.Connection, batch: list[Write]) -> list[Denied | Exception | None]:
    results: list[Denied | Exception | None] = []
    with file.transaction(db):
        state = State(db, (step.key for write in batch for step in write.steps))
        appender = chains.Appender(db)
        for steps, segments in batch:
            try:
                appender.check(segments)
                results.append(state.apply(steps))
                appender.add(segments)
            except (Refusal, TypeError, ValueError) as error:
                results.append(error)
        state.save()
        appender.save()
    return results


def _load_all(db: sqlite3.Connection, batch: list[Sequence[Key]]) -> list[State]:
    return [State(db, (key for wanted in batch for key in wanted))] * len(batch)


def _query_all(db: sqlite3.Connection, batch: list[Callable[[sqlite3.Connection], Any]]) -> list[Any]:
    return [query(db) for query in batch]
