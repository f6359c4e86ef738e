"""Delivers the push notifications that wait in the store. Without a relay in the config it does nothing.

Each queue that is not empty has a task on every replica, so none waits for another, and a lease in the store
says whose turn it is. A replica starts at once on what it has queued itself, and finds the rest by polling.
"""

import asyncio
import logging
from contextlib import suppress
from weakref import WeakValueDictionary

from a2a_proxy.pipeline.push import queue as queues
from a2a_proxy.pipeline.push.delivery import LEASE_SECONDS, LONGEST_WAIT, Delivery
from a2a_proxy.pipeline.push.queue import PushQueue
from a2a_proxy.pipeline.push.relay import PushRelay, relays_of
from a2a_proxy.server import periodic
from a2a_proxy.server.state import ServerState
from a2a_proxy.store.keys import PushKeys
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.refusal import Refusal

POLL_SECONDS = 2
SHORTEST_HOLD, LONGEST_HOLD = 0.02, 2.0  # A held notification is looked at again after such a time.
SLOTS = (256, 16)  # A replica has at most so many deliveries in flight to one host, and to one webhook.

QueueId = tuple[PushKeys, str]


class PushWorker:
    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._relays: dict[PushKeys, PushRelay] = {}
        self._poller: asyncio.Task[None] | None = None
        self._draining: dict[QueueId, tuple[asyncio.Task[None], asyncio.Event]] = {}
        self._slots: WeakValueDictionary[QueueId, asyncio.Semaphore] = WeakValueDictionary()
        state.runtime.services.push_queued = self._wake

    def follow_config(self) -> None:
        """Runs at the start and after each reload."""
        runtime = self._state.runtime
        self._relays = {
            relay.keys: relay for agent in runtime.config.agents.values() for relay in relays_of(agent)
        }
        runtime.services.metrics.push_waiting.clear()
        if self._relays and not self._poller:
            self._poller = asyncio.create_task(periodic.every(POLL_SECONDS, self._poll))
        elif self._poller and not self._relays:
            self._poller.cancel()
            self._poller = None

    async def stop(self) -> None:
        self._relays = {}
        tasks = [task for task, _ in self._draining.values()] + ([self._poller] if self._poller else [])
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _poll(self) -> None:
        await asyncio.gather(*map(self._poll_relay, self._relays))

    async def _poll_relay(self, keys: PushKeys) -> None:
        services = self._state.runtime.services
        names, (room,) = await asyncio.gather(
            services.store.fields(keys.queues()), services.store.get([keys.room("")])
        )
        services.metrics.push_waiting.labels(keys.side, keys.agent_name).set(int(room or 0))
        for name in names:
            if (keys, name) not in self._draining:
                self._wake(keys, name, is_listed=True)

    def _wake(self, keys: PushKeys, name: str, is_listed: bool = False) -> None:
        if running := self._draining.get((keys, name)):
            running[1].set()
        elif keys in self._relays:
            woken = asyncio.Event()
            self._draining[keys, name] = asyncio.create_task(self._drain(keys, name, woken, is_listed)), woken

    async def _drain(self, keys: PushKeys, name: str, woken: asyncio.Event, is_listed: bool) -> None:
        """Ends when the queue is empty, or on a failure, after which the next poll starts it again."""
        hold = SHORTEST_HOLD
        try:
            while keys in self._relays:
                woken.clear()
                wait = await self._turn(keys, name, hold, is_listed)
                hold, is_listed = min(2 * hold, LONGEST_HOLD) if wait else SHORTEST_HOLD, False
                if wait is None and not woken.is_set():
                    return
                if wait:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(woken.wait(), wait)
        except Refusal:
            pass  # `StoreMonitor` reports it.
        except Exception as error:
            logs.log(logging.ERROR, "fault", error=logs.where(error))
        finally:
            del self._draining[keys, name]

    async def _turn(self, keys: PushKeys, name: str, hold: float, is_listed: bool) -> float | None:
        """Returns the seconds until the next turn, or None if the queue is empty."""
        of_host, of_webhook = (
            self._slots.setdefault((keys, share), asyncio.Semaphore(most))
            for share, most in zip(queues.shares_of(name), SLOTS, strict=True)
        )
        async with of_webhook, of_host:
            if not (relay := self._relays.get(keys)):
                return None
            runtime, permit = self._state.runtime, self._state.permit()
            queue = PushQueue(runtime.store, relay, name)
            delivery, progress = Delivery(runtime, relay, queue, permit.memory), await queue.progress()
            if progress.is_empty:
                if is_listed:
                    await queue.unlist_if_empty()
                return None
            if await delivery.is_held(progress):
                return hold
            if wait := await queue.take_lease(LEASE_SECONDS):
                return min(wait, LONGEST_WAIT)
            try:
                return await delivery.take_turn()
            except asyncio.CancelledError:  # The proxy stops, and another need not wait for its lease.
                with suppress(Refusal):
                    await queue.release()
                raise
            finally:
                permit.release()
