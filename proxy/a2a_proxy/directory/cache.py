"""A bounded cache of fetched values. Concurrent misses share one fetch."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from math import ceil
from operator import itemgetter
from time import monotonic
from typing import Generic, TypeVar

from cachetools import FIFOCache, TTLCache

from a2a_proxy.directory.footprint import footprint
from a2a_proxy.wire.refusal import Reason, Refusal

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

MIB = 1 << 20
FAILURES_ROOM = 4 * MIB
OVERHEAD = 400  # This is what the cache itself spends on an entry, in bytes.
QUEUE_SECONDS = 10  # This is the longest wait for a turn to fetch.
REFRESH_SECONDS = 1  # A value is fetched before its time at most once in this period.
MAX_REFRESHED = 4096


class Cache(Generic[K, V]):
    """A value is used for `fresh` seconds, and while its source fails, until it is `stale` seconds old.

    It holds at most `size` values, which with their keys take at most `room` bytes by `weigh`. The newest
    stays whatever it weighs. A failure is remembered for `retry` seconds, apart from the values, so junk keys
    push out no good one. With a `size` of 0 it remembers nothing, and only shares and limits the fetches.

    An old value is spared only a failure that `is_passing`, and also stands in for a fetch that takes over
    `wait` seconds.

    At most `concurrency` fetches run at once, and `queue` more wait their turn. The rest are OVERLOADED.
    """

    def __init__(
        self,
        load: Callable[[K], Awaitable[V]],
        *,
        fresh: float,
        stale: float = 0,
        retry: float = 0,
        wait: float | None = None,
        is_passing: Callable[[Refusal], bool] = lambda _: True,
        size: int = 16_384,
        room: int = 16 * MIB,
        weigh: Callable[[V], int] = footprint,
        concurrency: int = 256,
        queue: int = 4096,
    ) -> None:
        self._load = load
        self._fresh, self._stale, self._retry = fresh, stale, retry
        self._wait, self._is_passing = wait, is_passing
        self._size, self._room, self._weigh = size, room, weigh
        self._turns, self._most_loading = asyncio.Semaphore(concurrency), concurrency + queue
        # The least recently used comes first. An LRUCache would cost every call several Python calls more.
        self._values: OrderedDict[K, tuple[V, float, int]] = OrderedDict()  # with its time and its weight
        self._weight = 0
        self._failures: FIFOCache[K, tuple[Refusal, float, int]] = FIFOCache(FAILURES_ROOM, itemgetter(2))
        self._loading: dict[K, asyncio.Task[V | Refusal]] = {}
        self._refreshed: TTLCache[K, bool] = TTLCache(MAX_REFRESHED, REFRESH_SECONDS)

    async def get(self, key: K, max_age: float | None = None) -> V:
        """Raises the Refusal that loading raised. With `max_age`, nothing older is ever returned."""
        now, known = monotonic(), self._values.get(key)
        if known:
            self._values.move_to_end(key)
            if now - known[1] < (self._fresh if max_age is None else max_age):
                return known[0]
        spare = known if known and max_age is None and now - known[1] < self._stale else None
        failure = self._failures.get(key)
        if failure and now - failure[1] < (self._retry if max_age is None else min(max_age, self._retry)):
            result: V | Refusal = failure[0]
        elif failure and spare:  # the source is down: try it again, but keep no caller waiting for that
            self._start(key)
            return spare[0]
        elif spare:
            done, _ = await asyncio.wait([self._start(key)], timeout=self._wait)
            result = done.pop().result() if done else spare[0]
        elif known or key in self._loading or len(self._loading) < self._most_loading:
            result = await asyncio.shield(self._start(key))
        else:
            raise _overloaded()
        if not isinstance(result, Refusal):
            return result
        if spare and self._is_passing(result):
            return spare[0]
        refusal = result.again()
        if max_age is None and (failure := self._failures.get(key)):  # a sooner retry would get this again
            refusal.retry_after = max(refusal.retry_after, ceil(failure[1] + self._retry - monotonic()))
        raise refusal

    async def refresh(self, key: K) -> V | None:
        """Fetches a value again before its time, and returns it. Returns None if it was not fetched.

        Anybody may be able to cause this. So each key has a rate of its own, which no other key can use up,
        and a fetch that this starts changes nothing by failing. It joins a fetch that is under way.
        """
        if key not in self._loading:
            if key in self._refreshed or len(self._loading) >= self._most_loading:
                return None
            self._refreshed[key] = True
        result = await asyncio.shield(self._start(key, is_early=True))
        return None if isinstance(result, Refusal) else result

    def fresh(self, key: K) -> V | None:
        """Returns what `get` would give without a fetch, if anything."""
        known = self._values.get(key)
        return known[0] if known and monotonic() - known[1] < self._fresh else None

    def last(self, key: K) -> V | None:
        """Returns the value that was last fetched, however old, if it is still held."""
        known = self._values.get(key)
        return known[0] if known else None

    def failure(self, key: K) -> Refusal | None:
        """Returns how the last fetch failed, if it did."""
        failure = self._failures.get(key)
        return failure[0].again() if failure else None

    def forget(self, matches: Callable[[K], bool] = lambda _: True) -> None:
        for key in [key for key in (*self._values, *self._failures) if matches(key)]:
            self._drop(key)
            self._failures.pop(key, None)

    def _start(self, key: K, is_early: bool = False) -> asyncio.Task[V | Refusal]:
        if key not in self._loading:
            self._loading[key] = asyncio.create_task(self._fetch_in_turn(key, is_early))
        return self._loading[key]

    async def _fetch_in_turn(self, key: K, is_early: bool) -> V | Refusal:
        try:
            if not await self._take_turn():
                return _overloaded()
            try:
                return await self._fetch(key, is_early)
            finally:
                self._turns.release()
        finally:
            del self._loading[key]

    async def _take_turn(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(QUEUE_SECONDS):
                return await self._turns.acquire()
        return False

    async def _fetch(self, key: K, is_early: bool) -> V | Refusal:
        try:
            value = await self._load(key)
        except Refusal as refusal:
            failure = refusal.again()  # The copy has no traceback, which would hold what was fetched.
            if is_early:
                return failure
            weight = 2 * OVERHEAD + footprint(key, failure.args, failure.advice, failure.address)
            if self._size and weight <= FAILURES_ROOM:
                self._failures[key] = failure, monotonic(), weight
            if not (self._stale and self._is_passing(failure)):
                self._drop(key)
            return failure
        self._failures.pop(key, None)
        if self._size:
            self._keep(key, value)
        return value

    def _keep(self, key: K, value: V) -> None:
        self._drop(key)
        weight = OVERHEAD + footprint(key) + self._weigh(value)
        while self._values and (len(self._values) >= self._size or self._weight + weight > self._room):
            self._drop(next(iter(self._values)))
        self._values[key] = value, monotonic(), weight
        self._weight += weight

    def _drop(self, key: K) -> None:
        if known := self._values.pop(key, None):
            self._weight -= known[2]


def _overloaded() -> Refusal:
    return Refusal(Reason.OVERLOADED, "too many lookups are under way; retry shortly")
