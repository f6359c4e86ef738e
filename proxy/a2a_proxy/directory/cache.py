"""A bounded cache of things that are fetched, with one fetch for concurrent misses."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from math import ceil
from time import monotonic
from typing import Generic, TypeVar

from cachetools import FIFOCache

from a2a_proxy.wire.refusal import Reason, Refusal

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """A value is used for `fresh` seconds, and while its source fails, until it is `stale` seconds old.

    A failure is remembered for `retry` seconds, apart from the values, so junk keys push out no good one.
    """

    def __init__(
        self,
        load: Callable[[K], Awaitable[V]],
        *,
        fresh: float,
        stale: float = 0,
        retry: float = 0,
        size: int = 16_384,
        concurrency: int = 256,
    ) -> None:
        self._load = load
        self._fresh, self._stale, self._retry, self._concurrency = fresh, stale, retry, concurrency
        self._size = size
        # The least recently used comes first. An LRUCache would cost every call several Python calls more.
        self._values: OrderedDict[K, tuple[V, float]] = OrderedDict()
        self._failures: FIFOCache[K, tuple[Refusal, float]] = FIFOCache(size)
        self._loading: dict[K, asyncio.Task[V | Refusal]] = {}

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
        elif known or key in self._loading or len(self._loading) < self._concurrency:
            result = await asyncio.shield(self._start(key))
        else:
            raise Refusal(Reason.OVERLOADED, "too many lookups are under way; retry shortly")
        if not isinstance(result, Refusal):
            return result
        if spare:
            return spare[0]
        refusal = result.again()
        if max_age is None and (failure := self._failures.get(key)):  # a sooner retry would get this again
            refusal.retry_after = max(refusal.retry_after, ceil(failure[1] + self._retry - monotonic()))
        raise refusal

    def forget(self, matches: Callable[[K], bool] = lambda _: True) -> None:
        for held in (self._values, self._failures):
            for key in [key for key in held if matches(key)]:
                del held[key]

    def _start(self, key: K) -> asyncio.Task[V | Refusal]:
        if key not in self._loading:
            self._loading[key] = asyncio.create_task(self._fetch(key))
        return self._loading[key]

    async def _fetch(self, key: K) -> V | Refusal:
        try:
            value = await self._load(key)
        except Refusal as refusal:
            self._failures[key] = refusal.again(), monotonic()
            if not self._stale:
                self._values.pop(key, None)
            return refusal
        finally:
            del self._loading[key]
        self._failures.pop(key, None)
        self._values[key] = value, monotonic()
        if len(self._values) > self._size:
            self._values.popitem(last=False)
        return value
