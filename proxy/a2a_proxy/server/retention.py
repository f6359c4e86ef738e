"""Applies `retention` while the proxy runs. Every replica does, since pruning needs no lock."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING

from a2a_proxy.lazy import LazyModule
from a2a_proxy.receipts import pruning
from a2a_proxy.server.state import ServerState
from a2a_proxy.store.failures import StoreFull
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.refusal import Refusal

if TYPE_CHECKING:
    from a2a_proxy.archive import pruning as archive_pruning
else:
    archive_pruning = LazyModule("a2a_proxy.archive.pruning")

PRUNE_SECONDS = 2
ROUNDS_PER_CAP = 50  # A round starts early once receipts have grown by this part of `max_bytes`.
REST = 4  # Work on what older releases wrote rests for so many times as long as it took.


class Pruner:
    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._services = state.runtime.services
        self._failing: set[str] = set()
        self._is_stuck = False

    async def forever(self) -> None:
        await asyncio.gather(self._keep_indexing(), self._keep_pruning())

    async def _keep_indexing(self) -> None:
        while True:
            started = monotonic()
            with self._reported("index"):
                await self._run(pruning.complete_index)
            await asyncio.sleep(max(PRUNE_SECONDS, REST * (monotonic() - started)))

    async def _keep_pruning(self) -> None:
        while True:
            growth = (self._state.runtime.config.retention.max_bytes or pruning.UNLIMITED) // ROUNDS_PER_CAP
            with suppress(TimeoutError):
                async with asyncio.timeout(PRUNE_SECONDS):
                    await self._services.recorder.wait_for_growth(growth)
            with self._reported("prune"):
                await self._prune()

    async def _prune(self) -> None:
        store = self._services.store
        removed = await self._run(pruning.prune)
        for lane, used in (await store.usage()).items():
            self._services.metrics.receipt_bytes.labels(lane).set(used.room)
        if not store.shortage:
            self._is_stuck = False
        elif removed:
            with suppress(StoreFull):
                await store.ping()  # This ends the shortage at once, if enough was freed.
        elif not self._is_stuck:
            self._is_stuck = True
            logs.log(logging.ERROR, "nothing to prune", detail=await pruning.why_still_full(store))

    async def _run(self, job: pruning.Job) -> int:
        store, config, total = self._services.store, self._state.runtime.config, 0
        if config.archive:
            steps = archive_pruning.prune(store, config, job, self._report_loss)
        else:
            steps = job(store, config.retention, pruning.everything)
        async for removed in steps:
            self._services.metrics.pruned.inc(removed)
            total += removed
        return total

    def _report_loss(self, count: int) -> None:
        self._services.metrics.archive_lost.inc(count)
        detail = "the archive is down, and the store would otherwise fill"
        logs.log(logging.ERROR, "unarchived receipts pruned", receipts=count, detail=detail)

    @contextmanager
    def _reported(self, job: str) -> Iterator[None]:
        """Counts each failure of a job, and logs the first of a series and its end."""
        try:
            yield
        except Exception as error:
            self._services.metrics.prune_failures.inc()
            if not self._failing:
                detail = error.advice if isinstance(error, Refusal) else logs.where(error)
                logs.log(logging.ERROR, "pruning failed", detail=detail)
            self._failing.add(job)
        else:
            if self._failing == {job}:
                logs.log(logging.INFO, "pruning resumed")
            self._failing.discard(job)
