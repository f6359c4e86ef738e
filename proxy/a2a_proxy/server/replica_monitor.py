"""Refreshes the addresses and health of agents' replicas in the background."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.replicas.replica import Condition, Replica
from a2a_proxy.pipeline.routing import replica_cards
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.server import periodic
from a2a_proxy.server.state import ServerState
from a2a_proxy.wire.refusal import Outage, Refusal

TICK_SECONDS = 0.5


class ReplicaMonitor:
    """Each lookup and each check is a task of its own, so a silent replica delays no other's."""

    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._running: dict[object, asyncio.Future[None]] = {}
        self._counted: set[str] = set()  # These agents are in the metric.

    async def forever(self) -> None:
        try:
            await self._tick()
            await periodic.every(TICK_SECONDS, self._tick)
        finally:
            for task in self._running.values():
                task.cancel()

    async def _tick(self) -> None:
        runtime = self._state.runtime
        sets, gauge = runtime.services.replicas, runtime.services.metrics.replicas
        sets.keep_only(runtime.replicated)
        if (names := {agent.name for agent in runtime.replicated}) != self._counted:
            self._counted = names
            gauge.clear()
        for agent in runtime.replicated:
            replicas = sets.of(agent)
            if agent.is_found_by_dns:
                self._start(replicas, partial(replicas.refresh, runtime.config.limits.connect))
            for replica in replicas.listed.values():
                if replica.check_at <= monotonic():
                    self._start(replica, partial(_check, runtime, agent, replica))
            for state, count in replicas.counts().items():
                gauge.labels(agent.name, state).set(count)

    def _start(self, subject: object, job: Callable[[], Awaitable[None]]) -> None:
        if subject not in self._running:
            self._running[subject] = task = asyncio.ensure_future(job())
            task.add_done_callback(lambda _: self._running.pop(subject))


async def _check(runtime: Runtime, agent: Agent, replica: Replica) -> None:
    try:
        async with asyncio.timeout(runtime.config.limits.connect):
            await replica_cards.check(runtime, agent, replica)
    except TimeoutError:
        replica.check_failed(Condition.UNREACHABLE, "it did not answer its check within limits.connect")
    except Refusal as refusal:
        is_silent = refusal.outage is Outage.SILENT
        replica.check_failed(Condition.UNREACHABLE if is_silent else Condition.FAILING, refusal.advice)
    else:
        replica.check_passed()
