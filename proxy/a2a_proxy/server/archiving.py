"""Writes to the archive while the proxy runs. Each replica writes its own bodies, and they share the rest."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress

from a2a_proxy.archive import expiry, progress
from a2a_proxy.archive.archiver import Archiver
from a2a_proxy.archive.body_writer import BodyWriter
from a2a_proxy.archive.bucket import ArchiveError
from a2a_proxy.archive.connect import open_bucket
from a2a_proxy.config.archive import ArchiveSettings
from a2a_proxy.server.state import ServerState
from a2a_proxy.store import clock, keys
from a2a_proxy.store.lease import lease
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.refusal import Refusal

LAST_SECONDS = 10  # A proxy that stops has this long to write what is left.
EXPIRY_SECONDS = 600  # Bodies expire at least this often.
RELOAD_SECONDS = 1  # A pause follows a reload within this time.


class Archiving:
    def __init__(self, state: ServerState, settings: ArchiveSettings) -> None:
        self._state, self._url = state, settings.url
        self._services = services = state.runtime.services
        self._bucket = services.archive = open_bucket(settings, state.runtime.config.network)
        self._bodies = services.bodies = BodyWriter(self._bucket, settings.buffer)
        self._archiver = Archiver(services.store, self._bucket, settings.url, services.metrics.archived.inc)
        self._failures: dict[str, str] = {}  # by job
        self._done = progress.ArchiveProgress()  # It is kept, so that bodies need no store.
        self._complete = time.time()
        services.metrics.bodies_waiting.set_function(lambda: self._bodies.waiting)
        services.metrics.archive_lag.set_function(lambda: max(0, time.time() - self._complete))

    @property
    def _settings(self) -> ArchiveSettings:
        settings = self._state.runtime.config.archive
        assert settings, "only a restart can remove `archive`"
        return settings

    def jobs(self) -> list[Coroutine[None, None, None]]:
        """Returns the background jobs. Each runs until it is cancelled."""
        return [self._keep_archiving(), self._keep_writing_bodies(), self._keep_expiring()]

    async def announce(self) -> None:
        """Lets commands tell an archive whose first round has not ended from a mistyped one."""
        with suppress(Refusal):  # The first round that ends will do as well.
            await progress.save(self._services.store, self._url, {progress.IN_USE: "1"})

    async def finish(self) -> None:
        """Writes what is left, since the store may go with the process. The `jobs` must have ended."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_SECONDS):
                await asyncio.gather(
                    self._job("bodies", self._write_bodies), self._job("last", self._archive)
                )
        if lost := self._bodies.waiting:
            logs.log(
                logging.ERROR, "bodies dropped", detail=f"{lost:,} bytes were not archived before the end"
            )

    async def _keep_archiving(self) -> None:
        while True:
            await self._job("receipts", self._take_turn)
            await _pause(lambda: self._settings.interval)

    async def _keep_writing_bodies(self) -> None:
        while True:
            is_down = "bodies" in self._failures
            await _pause(lambda: self._settings.interval, None if is_down else self._bodies.has_full_pack)
            await self._job("bodies", self._write_bodies)

    async def _keep_expiring(self) -> None:
        while True:
            await _pause(self._expiry_pause)
            await self._job("expiry", self._expire)

    def _expiry_pause(self) -> float:
        settings = self._settings
        return min(max(settings.interval, (settings.retention or math.inf) / 10), EXPIRY_SECONDS)

    def _turn(self, job: str, pause: float) -> AbstractAsyncContextManager[bool]:
        """Takes the lease on a job. Its name includes the interval, so a shorter one need not wait."""
        return lease(self._services.store, keys.archiver(self._url, f"{job} {pause}"), pause * 0.9)

    async def _take_turn(self) -> None:
        """Reports how the archive fares, whichever replica's turn it was."""
        done = None
        with suppress(ArchiveError):
            async with self._turn("receipts", self._settings.interval) as is_ours:
                if is_ours:
                    done = await self._archive()
        self._done = done = done or await progress.load(self._services.store, self._url)
        self._complete = done.complete or self._complete
        if done.failure:
            raise ArchiveError(done.failure)

    async def _archive(self) -> progress.ArchiveProgress | None:
        identities = self._state.runtime.config.identities
        return await self._archiver.run(identities) if identities else None

    async def _write_bodies(self) -> None:
        settings, bodies = self._settings, self._bodies
        bodies.buffer = settings.buffer
        if dropped := bodies.dropped:
            bodies.dropped, detail = 0, "`archive.buffer` had no room for them"
            self._services.metrics.bodies_dropped.inc(dropped)
            logs.log(logging.ERROR, "bodies dropped", calls=dropped, detail=detail)
        if bodies.waiting:
            await self._archiver.prepare(self._done)
            await bodies.flush(settings.encryption_key)

    async def _expire(self) -> None:
        if retention := self._settings.retention:
            store = self._services.store
            async with self._turn("expiry", self._expiry_pause()) as is_ours:
                if is_ours:
                    await expiry.expire(self._bucket, await clock.time_to_erase_by(store) - retention)

    async def _job(self, name: str, work: Callable[[], Awaitable[object]]) -> None:
        """Logs the first failure of a series, and its end."""
        try:
            await work()
        except Refusal:  # `StoreMonitor` reports it.
            return
        except Exception as error:
            detail = str(error) if isinstance(error, ArchiveError) else logs.where(error)
            if not self._failures:
                logs.log(logging.ERROR, "archive down", detail=detail)
            self._failures[name] = detail
        else:
            if self._failures.pop(name, None) and not self._failures:
                logs.log(logging.INFO, "archive up")
        self._services.archive_failure = next(iter(self._failures.values()), "")
        self._services.metrics.archive_failing.set(bool(self._failures))


async def _pause(seconds: Callable[[], float], until: asyncio.Event | None = None) -> None:
    """Waits for a time that a reload may change, or until the event is set."""
    started, until = time.monotonic(), until or asyncio.Event()
    while not until.is_set() and (left := started + seconds() - time.monotonic()) > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(left, RELOAD_SECONDS)):
                await until.wait()
