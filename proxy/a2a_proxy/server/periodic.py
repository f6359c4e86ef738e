"""Runs periodic jobs in the background. Each runs forever, and survives a failure of the store."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from a2a_proxy.server.resident import release_free_memory
from a2a_proxy.server.state import ServerState
from a2a_proxy.store import clock
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.refusal import Refusal

STATS_SECONDS = 1
CHECK_SECONDS = 2
RELEASE_SECONDS = 10
NEWS_SECONDS = 3600  # Redis keeps its note of a loss for ever, but an older one is not logged again.


async def every(seconds: float, job: Callable[[], Awaitable[object]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            with suppress(Refusal):  # `StoreMonitor` reports it
                await job()
        except Exception as error:
            logs.log(logging.ERROR, "fault", error=logs.where(error))


async def release_memory() -> None:
    release_free_memory()


class StoreMonitor:
    """Logs when the store goes and comes, what is unsafe in its settings, and when a clock steps."""

    def __init__(self, state: ServerState) -> None:
        self._state, self._services = state, state.runtime.services
        self._was_up = False
        self._clock = clock.of(self._services.store)
        self._step = 0.0
        self._forgotten = self._clock.forgotten

    async def check(self) -> None:
        store, known = self._services.store, self._state.store_failure
        try:
            with suppress(Refusal):  # The ping says better what is wrong.
                await self._clock.load(store)
            await store.ping()
            await self._clock.save(store)
            if not self._was_up:
                for warning in await store.warnings():
                    logs.log(logging.WARNING, "store setting", detail=warning)
        except Refusal as refusal:
            self._state.store_failure, self._was_up = refusal.again(), False
            if not known:
                logs.log(logging.ERROR, "store down", detail=refusal.advice)
        else:
            self._state.store_failure, self._was_up = None, True
            if known:
                logs.log(logging.INFO, "store up")
        self._services.metrics.store_up.set(self._was_up)
        self._report_steps()

    def _report_steps(self) -> None:
        reading, forgotten = self._clock.read(), self._clock.forgotten
        if abs(reading.step - self._step) > clock.TOLERANCE:
            self._step = reading.step
            if reading.step:
                detail = (
                    f"this machine's clock is {reading.step:+.0f} s from the store's time, so it has stepped "
                    "or the store was long unused. Nothing is erased by it unless it stays so for "
                    f"{reading.believed_at - reading.time:.0f} s more"
                )
                logs.log(logging.ERROR, "clock stepped", detail=detail)
            else:
                logs.log(logging.INFO, "clock settled")
        if forgotten.through > max(self._forgotten.through + clock.TOLERANCE, reading.time - NEWS_SECONDS):
            detail = f"{forgotten.cause}, so requests that were signed before then are refused."
            logs.log(
                logging.ERROR, "replay records lost", detail=f"{detail} {forgotten.further_loss}".strip()
            )
        self._forgotten = forgotten
