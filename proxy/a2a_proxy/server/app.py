"""Starts, reloads and stops one proxy."""

import asyncio
import logging
import re
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from a2a_proxy import __version__
from a2a_proxy.config.advice import warnings
from a2a_proxy.config.loader import ConfigError, Loaded, load
from a2a_proxy.config.models import Config
from a2a_proxy.directory.file_registry import FileRegistry
from a2a_proxy.directory.registry import CombinedRegistry
from a2a_proxy.incidents import block_list
from a2a_proxy.incidents.block_list import BlockList
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.review import LOOKUP_SECONDS, REVIEW_SECONDS, StreamReviewer, ask_registry
from a2a_proxy.pipeline.runtime import Runtime, Services
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.server import features, periodic, watch
from a2a_proxy.server.listeners.listeners import SIDES, Listeners, StartError, fixed
from a2a_proxy.server.registry_monitor import RegistryMonitor
from a2a_proxy.server.registry_reader import RegistryReader
from a2a_proxy.server.retention import Pruner
from a2a_proxy.server.state import FailedReload, ServerState
from a2a_proxy.server.turns import Turns, free_in_turns, in_turns
from a2a_proxy.server.upstream.network import Networks
from a2a_proxy.store import keyring
from a2a_proxy.store.connect import open_store
from a2a_proxy.store.failures import StoreFull
from a2a_proxy.telemetry import logs
from a2a_proxy.telemetry.metrics import Metrics
from a2a_proxy.telemetry.refusals import RefusalLog
from a2a_proxy.telemetry.stats import Stats
from a2a_proxy.wire.refusal import Refusal

if TYPE_CHECKING:
    from a2a_proxy.pipeline import tracing
    from a2a_proxy.server import archiving, push, replica_monitor
    from a2a_proxy.telemetry import traces
else:
    tracing = LazyModule("a2a_proxy.pipeline.tracing")
    archiving = LazyModule("a2a_proxy.server.archiving")
    push = LazyModule("a2a_proxy.server.push")
    replica_monitor = LazyModule("a2a_proxy.server.replica_monitor")
    traces = LazyModule("a2a_proxy.telemetry.traces")


class Server:
    def __init__(self, loaded: Loaded) -> None:
        """Raises ConfigError for a bad registry file. Needs a running event loop."""
        self._loaded, config = loaded, loaded.config
        features.import_modules(config)
        self._watch = watch.Watch(loaded.files)
        self._registry = RegistryReader()
        file = self._registry.read(config.registry.file, Turns())
        store = open_store(config.store, config.store_prefix)
        self._services = Services(
            store,
            Recorder(store),
            Metrics(),
            Stats(store),
            BlockList(store),
            RefusalLog(store),
            loaded.document,
        )
        self._networks = Networks()
        self.state = ServerState(self._runtime(config, file))
        self._listeners = Listeners(self.state)
        self._archiving = archiving.Archiving(self.state, config.archive) if config.archive else None
        self._push: push.PushWorker | None = None
        self._watches_replicas = False
        self._tasks: list[asyncio.Task[None]] = []
        self._reloading = asyncio.Lock()
        self._warned: set[str] = set()

    async def start(self) -> None:
        """Raises StartError. Redis may be down: the proxy then starts unready."""
        config, state, metrics = self._loaded.config, self.state, self._services.metrics
        logs.configure(config.log.level, config.log.format)
        if config.traces:
            self._services.tracer = traces.Tracer(config.traces, config.network)
        metrics.config_ok.set(1)
        metrics.in_flight.set_function(lambda: state.calls)
        metrics.buffered.set_function(lambda: state.buffered)
        metrics.websockets.set_function(self._services.websockets.count)
        store = periodic.StoreMonitor(state)
        await store.check()
        failure = state.store_failure
        if failure and config.store.startswith("sqlite") and not isinstance(failure, StoreFull):
            raise StartError(f"store: {failure.advice}")
        registries = RegistryMonitor(state, self._registry)
        registries.start()
        blocks, reviewer = self._services.blocks, StreamReviewer()
        metrics.blocks.set_function(blocks.count)
        if not failure:
            await self._keep_secrets(config)
            with suppress(Refusal):
                await blocks.renew()
            if self._archiving:
                await self._archiving.announce()
        self._follow_config()
        await self._listeners.open()
        for seconds, job in (
            (periodic.CHECK_SECONDS, store.check),
            (periodic.CHECK_SECONDS, registries.check),
            (periodic.STATS_SECONDS, self._services.stats.flush),
            (periodic.STATS_SECONDS, self._services.refusals.flush),
            (periodic.RELEASE_SECONDS, periodic.release_memory),
            (keyring.KEEP_SECONDS, lambda: self._keep_secrets(state.runtime.config)),
            (block_list.POLL_SECONDS, blocks.renew),
            (REVIEW_SECONDS, lambda: reviewer.review(state.runtime)),
            (LOOKUP_SECONDS, lambda: ask_registry(state.runtime)),
            (watch.POLL_SECONDS, self._reload_if_changed),
            (watch.RETRY_SECONDS, self._retry_reload),
        ):
            self._tasks.append(asyncio.create_task(periodic.every(seconds, job)))
        self._tasks.append(asyncio.create_task(Pruner(state).forever()))
        if self._archiving:
            self._tasks += map(asyncio.create_task, self._archiving.jobs())
        self._tasks.append(asyncio.create_task(asyncio.to_thread(features.import_libraries, config)))
        self._warn()
        urls = {name: each.public_url for name in (*SIDES, "admin") if (each := getattr(config, name))}
        logs.log(logging.INFO, "serving", version=__version__, agents=len(config.agents), **urls)

    async def reload(self, retrying: bool = False) -> None:
        """Applies the whole new config, or none of it.

        Calls under way keep their config, and the next review checks the open streams against the new one.
        """
        metrics = self._services.metrics
        async with self._reloading:
            try:
                loaded, file = await in_turns(self._read)
                await self._keep_secrets(loaded.config)
                self._listeners.renew_certificates(loaded.config)
                replaced = list(self.state.runtime.registry.file.records)
                self.state.runtime = self._runtime(loaded.config, file)
            except (ConfigError, OSError) as error:
                failed = self.state.failed_reload or FailedReload("", int(time.time() * 1000))
                if not retrying or str(error) != failed.detail:
                    metrics.reloads.labels("failed").inc()
                    metrics.config_ok.set(0)
                    logs.log(logging.ERROR, "reload failed", detail=f"{error} (the old config stays)")
                self.state.failed_reload = failed._replace(detail=str(error))
                return
            self._loaded, self.state.failed_reload = loaded, None
            self._services.document = loaded.document
            if tracer := self._services.tracer:
                tracer.follow(loaded.config.network)
            self._follow_config()
        metrics.reloads.labels("ok").inc()
        metrics.config_ok.set(1)
        logs.log(logging.INFO, "reloaded", agents=len(loaded.config.agents), registered=len(file.records))
        logs.configure(loaded.config.log.level, loaded.config.log.format)
        self._warn()
        await free_in_turns(replaced)

    async def drain(self, hurry: bool = False) -> None:
        """Turns readiness off, gives load balancers time to see that, and waits for the calls under way."""
        state, limits = self.state, self.state.runtime.config.limits
        state.draining = True
        logs.log(logging.INFO, "draining", calls=state.calls)
        await asyncio.sleep(0 if hurry else limits.unready)
        self._listeners.refuse_new_callers()
        await self._services.websockets.close_all()
        await self._calls_ended(limits.drain)

    async def stop(self) -> None:
        self.state.draining = True
        for job in self._tasks:
            job.cancel()
        await self._services.websockets.close_all()
        if self._push:
            await self._push.stop()
        await self._networks.close()
        await self._calls_ended(1)
        await self._listeners.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks.clear()  # A cancelled task keeps its frames, and so the bodies that it was writing.
        await self._services.recorder.drain()
        if self._archiving:
            await self._archiving.finish()
        with suppress(Refusal):
            await self._services.stats.flush()
            await self._services.refusals.flush()
        await self._services.store.close()
        if tracer := self._services.tracer:
            await asyncio.to_thread(tracer.close)

    def _follow_config(self) -> None:
        """Starts a worker with the first config that needs it. It then follows the reloads to the end."""
        state = self.state
        if state.runtime.replicated and not self._watches_replicas:
            self._watches_replicas = True
            self._tasks.append(asyncio.create_task(replica_monitor.ReplicaMonitor(state).forever()))
        if state.runtime.relays_push and not self._push:
            self._push = push.PushWorker(state)
        if self._push:
            self._push.follow_config()

    async def _keep_secrets(self, config: Config) -> None:
        """Stores the agents' secrets.

        This must happen before a new key signs a receipt, after which it would look like a key that was
        already in use.
        """
        await keyring.keep(self._services.store, config.identities)

    def _warn(self) -> None:
        """Logs only the warnings that are new, since the registry file may change often.

        Their place does not count: lines move, and only the start names the file by a relative path.
        """
        found = {re.sub(r"^.*?:\d+: ", "", warning): warning for warning in warnings(self._loaded)}
        for subject, warning in found.items():
            if subject not in self._warned:
                logs.log(logging.WARNING, "config warning", detail=warning)
        self._warned = set(found)

    async def _calls_ended(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.state.calls or self.state.buffered:
                    await asyncio.sleep(0.02)

    async def _reload_if_changed(self) -> None:
        async with self._reloading:
            changed = await asyncio.to_thread(self._watch.changed)
        if changed:
            await self.reload()

    async def _retry_reload(self) -> None:
        """Repeats a failed reload.

        A file that only the new config names is not watched, and may arrive after it.
        """
        if self.state.failed_reload:
            await self.reload(retrying=True)

    def _read(self, turns: Turns) -> tuple[Loaded, FileRegistry]:
        """Runs in a thread."""
        self._watch.reading()
        loaded = load(self._loaded.path)
        old, new = fixed(self._loaded.config), fixed(loaded.config)
        if changed := [key for key in old if old[key] != new[key]]:
            raise ConfigError(f"{', '.join(changed)} can change only with a restart")
        features.import_modules(loaded.config)
        features.import_libraries(loaded.config)
        file = self._registry.read(loaded.config.registry.file, turns)
        self._watch.follow(loaded.files)
        return loaded, file

    def _runtime(self, config: Config, file: FileRegistry) -> Runtime:
        directory, client = self._networks.open(config)
        transport = tracing.TracedTransport(client) if self._loaded.config.traces else client
        return Runtime(
            config, self._services, directory, CombinedRegistry(file, directory.registry), transport
        )
