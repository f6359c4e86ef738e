"""Turns concurrent requests into one round trip."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from a2a_proxy.wire.refusal import Reason, Refusal

T = TypeVar("T")
R = TypeVar("R")

MAX_BATCH = 512
MAX_QUEUED = 20_000
TURNS_UNDER_LOAD = 3  # of the event loop, between two batches


class Batcher(Generic[T, R]):
    """Runs one batch at a time, in order. What arrives meanwhile forms the next, so a lone item never waits.

    `run` returns a result or an exception for each item. If it raises, the items that queued behind the
    batch fail with it, untried: a frozen store costs each caller one timeout, not one for each batch ahead.
    """

    def __init__(self, run: Callable[[list[T]], Awaitable[Sequence[R | Exception]]]) -> None:
        self._run = run
        self._queue: list[tuple[T, asyncio.Future[R]]] = []
        self._worker: asyncio.Task[None] | None = None

    def submit(self, item: T) -> asyncio.Future[R]:
        """The item runs even if the future is cancelled."""
        if len(self._queue) >= MAX_QUEUED:
            raise Refusal(Reason.OVERLOADED, "too many calls are waiting for the store; retry shortly")
        loop = self._worker.get_loop() if self._worker else asyncio.get_running_loop()  # The last is slower.
        future: asyncio.Future[R] = loop.create_future()
        self._queue.append((item, future))
        if self._worker is None:
            self._worker = loop.create_task(self._work())
        return future

    async def drain(self) -> None:
        if self._worker is not None:
            await asyncio.shield(self._worker)

    async def _work(self) -> None:
        while self._queue:
            batch, self._queue = self._queue[:MAX_BATCH], self._queue[MAX_BATCH:]
            try:
                results = await self._run([item for item, _ in batch])
            except Exception as error:
                batch, self._queue = batch + self._queue, []
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result.again() if isinstance(result, Refusal) else result)
                else:
                    future.set_result(result)
            # A queue means load. The calls that were just woken get to add their next items to it.
            for _ in range(TURNS_UNDER_LOAD if self._queue else 0):
                await asyncio.sleep(0)
        self._worker = None
