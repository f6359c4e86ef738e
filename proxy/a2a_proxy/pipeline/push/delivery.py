"""Works on one queue: writes receipts for new notifications, and tries once to deliver the oldest."""

import asyncio
import logging
import random
import time
from http import HTTPStatus
from typing import TYPE_CHECKING

from yarl import URL

from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.directory.client import USER_AGENT
from a2a_proxy.pipeline import cleanup
from a2a_proxy.pipeline.flight import Flight
from a2a_proxy.pipeline.limits.memory import Share
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.push import destination, receiver, standing, subscription
from a2a_proxy.pipeline.push.queue import Progress, PushQueue, Queued
from a2a_proxy.pipeline.push.relay import PushRelay
from a2a_proxy.pipeline.push.subscription import Subscription
from a2a_proxy.pipeline.record import shortened
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.receipts.model import UNDELIVERED
from a2a_proxy.store import keys
from a2a_proxy.store.base import Delete, Step
from a2a_proxy.telemetry import logs
from a2a_proxy.wire import interfaces, notifications
from a2a_proxy.wire.outcome import TERMINAL
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import PROOF, REFUSAL, Reply, Request, Trust

if TYPE_CHECKING:
    from a2a_proxy.archive.body_writer import Tape

ATTEMPT_SECONDS = 10
LEASE_SECONDS = 15  # A replica that is killed in an attempt holds its queue up for at most this long.
FIRST_WAIT = 1.0
LONGEST_WAIT = 300.0
MAX_REFUSED = 5  # A notification that is refused is tried only this often, since the next may be taken.
MAX_RECORDED = 256  # One turn gives receipts to at most this many.

PEER_HEADER = "Trust-Push-From"

_BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)
_LOGGED = ("caller", "callee", "peer", "task", "state", "push", "request_id")


class _LeaseLost(Exception):
    """The turn took so long that another replica may have delivered this notification, and later ones."""


class Delivery:
    """Its methods raise Refusal only when the store fails."""

    def __init__(self, runtime: Runtime, relay: PushRelay, queue: PushQueue, memory: Share) -> None:
        self._runtime = runtime
        self._relay = relay
        self._queue = queue
        self._memory = memory
        self._subscriptions: dict[str, Subscription | None] = {}

    async def is_held(self, progress: Progress) -> bool:
        """Tells whether the oldest notification still waits for the answer that names its task."""
        if progress.recorded > progress.head:
            return False
        (queued,) = await self._queue.notifications(range(progress.head, progress.head + 1))
        subscribed = queued and await subscription.load(self._runtime.store, self._relay, queued.subscription)
        return bool(subscribed and not subscribed.task)

    async def take_turn(self) -> float:
        """Returns the seconds to wait for the next turn. The caller must hold the lease, which this ends."""
        queue = self._queue
        progress = await queue.progress()
        if progress.is_empty or await self._record_new(progress) <= progress.head:
            await queue.release()
            return 0
        (queued,) = await queue.notifications(range(progress.head, progress.head + 1))
        try:
            wait = await self._settle(queued, progress)
        except _LeaseLost:
            return 0
        if wait:
            await queue.postpone(progress.head, wait)
        else:
            await queue.remove(progress.head, queued.room if queued else 0)
        return wait

    async def _record_new(self, progress: Progress) -> int:
        """Gives receipts to the notifications that lack one, in order, so a dead webhook holds none back.

        It stops at one that is held, and returns the number of the first that is left.
        """
        numbers = range(progress.recorded, min(progress.tail, progress.recorded + MAX_RECORDED))
        through, writes = progress.recorded, []
        for queued in await self._queue.notifications(numbers):
            subscribed = queued and await self._subscription(queued)
            if subscribed and not subscribed.task:
                break
            if queued and subscribed and subscribed.task == queued.receipt["task"]:
                writes.append((queued, await self._tape(queued, through)))
            through += 1
        if through > progress.recorded:
            await asyncio.gather(*(self._record(*each) for each in writes))
            await self._queue.mark_recorded(through)
        return through

    async def _tape(self, queued: Queued, number: int) -> "Tape | None":
        """Returns a tape with the notification's body, if bodies are recorded and it is still as signed."""
        agent = self._relay.agent
        if agent.record != "bodies" or (body := await self._queue.body(number)) is None:
            return None
        is_as_signed = await offload(len(body), digest, body) == queued.receipt["push_hash"]
        return self._runtime.services.tape(agent, "notification", body) if is_as_signed else None

    def _record(self, queued: Queued, tape: "Tape | None") -> asyncio.Future[None]:
        recorder, identity = self._runtime.services.recorder, self._relay.agent.identity
        if tape:
            return tape.record(recorder, identity, queued.receipt.copy(), self._steps(queued))
        return recorder.record(identity, "admitted", queued.receipt, self._steps(queued))

    def _steps(self, queued: Queued) -> list[Step]:
        """Returns the steps that end a task's handles, if the notification says that the task has ended."""
        has_ended = self._relay.side == "inbound" and queued.receipt.get("state") in TERMINAL
        return [Delete(keys.task_handles(self._relay.agent.did, queued.receipt["task"]))] if has_ended else []

    async def _settle(self, queued: Queued | None, progress: Progress) -> float:
        """Delivers or drops the notification and returns 0, or else returns the wait before another try."""
        if not queued:
            cause = "it has expired, or the agent's key was replaced"
            self._report(logging.WARNING, UNDELIVERED, None, cause)
            return 0
        if not (subscribed := await self._subscription(queued)):
            cause = "its push config was deleted, or the answer to its call named no task"
            self._report(logging.WARNING, UNDELIVERED, queued, cause)
            return 0
        if subscribed.task != queued.receipt["task"]:
            refusal = receiver.other_task()
            self._report(logging.WARNING, refusal.reason.value, queued, refusal.advice)
            return 0
        body, attempts = await self._queue.body(progress.head), progress.attempts + 1
        if body is None:
            return await self._give_up(queued, "it has expired", attempts)
        try:
            await standing.check(self._runtime, self._relay, subscribed)
            if not await self._queue.renew_lease(LEASE_SECONDS):
                raise _LeaseLost
            await self._post(queued, subscribed, body)
        except Refusal as refusal:
            failure = refusal.again()
            cleanup.forget_frames(refusal)
        else:
            self._report(logging.INFO, "DELIVERED", queued, attempts=attempts)
            return 0
        is_outage = failure.status >= 500
        is_old = time.time() - queued.at > self._relay.settings.retry_for
        if is_old or (not is_outage and attempts >= MAX_REFUSED):
            return await self._give_up(queued, str(failure), attempts)
        backoff = FIRST_WAIT * 2 ** min(attempts - 1, 16) * random.uniform(0.8, 1.2)
        wait = min(max(backoff, failure.retry_after), LONGEST_WAIT)
        self._report(
            logging.WARNING, "RETRYING", queued, str(failure), attempts=attempts, wait=round(wait, 1)
        )
        return wait

    async def _give_up(self, queued: Queued, cause: str, attempts: int) -> float:
        receipt = queued.receipt.copy()
        receipt["outcome"], receipt["detail"] = UNDELIVERED, shortened(cause)
        await self._runtime.services.recorder.record(self._relay.agent.identity, "admitted", receipt)
        self._report(logging.ERROR, UNDELIVERED, queued, cause, attempts=attempts)
        return 0

    async def _post(self, queued: Queued, subscribed: Subscription, body: bytes) -> None:
        """Raises Refusal unless the webhook takes it. A caller's meets the address guard as it is dialled."""
        url = destination.allowed_url(self._relay, subscribed.webhook.url)
        is_own = self._relay.side == "outbound"
        headers = subscribed.webhook.headers()
        headers.update({"Content-Type": queued.content_type, "User-Agent": USER_AGENT})
        request = Request("POST", "", url.raw_query_string, headers, {}, body)
        to = interfaces.of_service(_without_query(url), trusted=is_own, direct=is_own)
        self._memory.set_request(len(body))
        try:
            async with asyncio.timeout(ATTEMPT_SECONDS):
                reply = await self._runtime.transport.send(
                    to, request, self._trust(queued, subscribed), 2 * ATTEMPT_SECONDS, Flight(self._memory)
                )
        except TimeoutError:
            raise Refusal(
                Reason.AGENT_TIMEOUT, f"the webhook gave no answer in {ATTEMPT_SECONDS} s"
            ) from None
        except Refusal as refusal:
            if refusal.reason is Reason.ADDRESS_NOT_ALLOWED:
                raise destination.private_address() from None
            raise Refusal(refusal.reason, refusal.advice.replace("the agent", "the webhook")) from None
        if reply.source:
            reply.source.close()
        if not 200 <= reply.status < 300:
            raise _not_taken(reply)

    def _trust(self, queued: Queued, subscribed: Subscription) -> Trust:
        """Returns the `Trust-` headers of a delivery.

        A caller's webhook gets a fresh proof, and the agent's own is told whose proof was verified.
        """
        trust, receipt = {notifications.ID_HEADER: queued.id}, queued.receipt
        if self._relay.side == "inbound":
            claims = proof.push_claims(subscribed.task, subscribed.webhook.url, receipt["push_hash"])
            trust[PROOF] = proof.sign_push(self._relay.agent.identity, queued.id, claims, time.time())
        elif "push_proof" in receipt:
            trust[PEER_HEADER] = subscribed.peer
        return trust

    async def _subscription(self, queued: Queued) -> Subscription | None:
        if (wanted := queued.subscription) not in self._subscriptions:
            self._subscriptions[wanted] = await subscription.load(self._runtime.store, self._relay, wanted)
        return self._subscriptions[wanted]

    def _report(
        self, level: int, outcome: str, queued: Queued | None, detail: str = "", **more: float
    ) -> None:
        """Counts and logs a delivery.

        A webhook's path and query may be secrets, so the line has only its origin.
        """
        side, agent = self._relay.side, self._relay.agent.name
        metrics = self._runtime.services.metrics
        metrics.push_deliveries.labels(side, agent, outcome).inc()
        line: dict[str, object] = {"side": side, "agent": agent, "outcome": outcome}
        if queued:
            line |= {name: value for name, value in queued.receipt.items() if name in _LOGGED}
            line["ms"] = round((time.time() - queued.at) * 1000, 2)
            if subscribed := self._subscriptions.get(queued.subscription):
                line["webhook"] = str(URL(subscribed.webhook.url).origin())
        logs.emit(level, "push", line | more | ({"detail": detail} if detail else {}))


def _without_query(url: URL) -> URL:
    return url.origin().with_path(url.raw_path, encoded=True)


def _not_taken(reply: Reply) -> Refusal:
    """Returns a refusal whose status is 500 or more if the webhook may well take the notification later."""
    reason = reply.trust.get(REFUSAL, "")
    cause = f"the webhook answered HTTP {reply.status}" + (
        f", {reason}" if reason in Reason.__members__ else ""
    )
    if reply.status < 500 and reply.status not in _BUSY:
        redirect = ", and no redirect is followed" if reply.status < 400 else ""
        return Refusal(Reason.WEBHOOK_NOT_ALLOWED, cause + redirect)
    asked = reply.headers.get("Retry-After", "")
    seconds = int(asked) if asked.isascii() and asked.isdigit() and len(asked) < 10 else 0
    return Refusal(Reason.AGENT_UNREACHABLE, cause, retry_after=seconds)
