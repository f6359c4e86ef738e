"""A queue in the store, which holds one task's notifications for one webhook in order.

Any replica adds to a queue. One at a time, the holder of its lease, takes from it. Each change replaces the
revision that it read, in one transaction with the notification and the room that it takes.
"""

import secrets
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from yarl import URL

from a2a_proxy.crypto import sealing
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.push.relay import PushRelay
from a2a_proxy.pipeline.push.subscription import Subscription
from a2a_proxy.receipts.model import Receipt
from a2a_proxy.store import keys
from a2a_proxy.store.base import Delete, Denied, Key, Once, Put, PutFields, Refund, Spend, Step, Store, Swap
from a2a_proxy.wire import relay_urls
from a2a_proxy.wire.refusal import Reason, Refusal

LEAST_ROOM = 4096  # A notification counts as at least this large, so the room caps their number too.
GRACE_SECONDS = 2 * 86_400  # The store keeps a queue this much longer than it is tried.
EMPTY_SECONDS = 60
MAX_CONFLICTS = 100

# A queue's name is three hashes of this length: of the caller or peer with the webhook's origin, of the
# webhook's URL, and of the task. So its first parts name the shares of the room that it belongs to.
_PART = 12


class Queued(NamedTuple):
    """All of a notification but its body."""

    id: str
    subscription: str
    at: float  # It was accepted at this time, in Unix seconds.
    room: int
    content_type: str
    receipt: Receipt


class Progress(NamedTuple):
    """Notifications are numbered. Those from `head` to before `tail` wait."""

    head: int = 0
    recorded: int = 0  # Those before this one have been checked against their task, and have a receipt.
    tail: int = 0
    attempts: int = 0  # So many deliveries of the head have failed.
    room: int = 0

    @property
    def is_empty(self) -> bool:
        return self.head >= self.tail


class Repeated(Exception):
    """A notification of this id was accepted before."""


def name_of(subscription: Subscription, task: str) -> str:
    """Returns the queue's name. A task keeps its queue when a later turn gives the same webhook again.

    A caller's proxy gives a new relay URL on each turn, so there the task and the config's id stand for it.
    """
    url = subscription.webhook.url
    host = subscription.parties.get("caller", ""), subscription.peer, str(URL(url).origin())
    lasting = relay_urls.without_secrets(url, [url])
    webhook = [url] if lasting == url else [lasting, task, subscription.given_config or task]
    return "".join(keys.fingerprint(*names, size=9) for names in (host, webhook, [task]))


def shares_of(name: str) -> tuple[str, str]:
    """Returns what a queue has in common with those of its host, and with those of its webhook."""
    return name[:_PART], name[: 2 * _PART]


class PushQueue:
    def __init__(self, store: Store, relay: PushRelay, name: str) -> None:
        self.name = name
        self._store = store
        self._relay = relay
        self._keys = relay.keys
        self._life = relay.settings.retry_for + GRACE_SECONDS
        self._lease = ""  # This is the value of the lease that was last taken.
        host, webhook = shares_of(name)
        self._totals = self._keys.room(webhook), self._keys.room(host), self._keys.room("")

    async def add(self, queued: Queued, body: bytes, once: Key | None) -> None:
        """Raises OVERLOADED or TOO_LARGE for want of room, and Repeated if `once` was used before."""
        secret, life = await self._relay.secret(self._store), self._life
        spends = await self._spends(queued.room)
        sealed_body = await offload(len(body), sealing.seal, secret, body.decode())

        def change(old: Progress) -> tuple[Progress, list[Step]]:
            return old._replace(tail=old.tail + 1, room=old.room + queued.room), [
                *([Once(once, life)] if once else []),
                *spends.values(),
                Put(self._keys.notification(self.name, old.tail), sealing.seal(secret, queued), life),
                Put(self._keys.body(self.name, old.tail), sealed_body, life),
                PutFields(self._keys.queues(), {self.name: "1"}, life),  # This renews the list's life too.
            ]

        if not (denied := await self._change(change)):
            return
        if isinstance(denied.step, Once):
            raise Repeated
        whose = next(whose for whose, spend in spends.items() if spend is denied.step)
        advice = f"the notifications that wait for {whose} fill its part of webhooks.queue; retry later"
        raise Refusal(Reason.OVERLOADED, advice, retry_after=5)

    async def _spends(self, room: int) -> dict[str, Spend]:
        """Returns the steps that take the room, by whose share each is. Raises TOO_LARGE.

        A host must leave as much room free as it holds, so that a few dead ones cannot take it all.
        """
        most, (of_webhook, of_host, of_agent) = self._relay.settings.queue, self._totals
        if room > (quarter := max(most // 4, LEAST_ROOM)):
            advice = f"the notification is larger than a quarter of webhooks.queue, {quarter} bytes"
            raise Refusal(Reason.TOO_LARGE, f"{advice}; send less")
        (held,) = await self._store.get([of_host])
        limits = {
            "this webhook": (of_webhook, quarter),
            "this webhook's host": (of_host, most // 2),
            "this agent": (of_agent, most - int(held or 0)),
        }
        return {
            whose: Spend(key, room, max(limit, LEAST_ROOM), self._life)
            for whose, (key, limit) in limits.items()
        }

    async def progress(self) -> Progress:
        return (await self._read())[1]

    async def notifications(self, numbers: range) -> list[Queued | None]:
        """Loads notifications by their numbers.

        One is None if it has expired, or is from before the agent's key was replaced outright.
        """
        secret = await self._relay.secret(self._store)
        texts = await self._store.get([self._keys.notification(self.name, number) for number in numbers])
        opened = (text and sealing.unseal(secret, text) for text in texts)
        return [Queued(*values) if values else None for values in opened]

    async def body(self, number: int) -> bytes | None:
        (text,) = await self._store.get([self._keys.body(self.name, number)])
        secret = await self._relay.secret(self._store)
        body = text and await offload(len(text), sealing.unseal, secret, text)
        return body.encode() if body else None

    async def take_lease(self, seconds: float) -> float:
        """Returns 0 if the lease was free, and else about how long it will still be held."""
        if await self._swap_lease(None, seconds):
            return 0
        (until,) = await self._store.get([self._keys.lease(self.name)])
        return max(float(until or 0) - time.time(), 0.05)

    async def renew_lease(self, seconds: float) -> bool:
        """Returns False if the lease has run out, after which another replica may have moved on."""
        return await self._swap_lease(self._lease, seconds)

    async def release(self) -> None:
        """Ends the lease, unless it has become another replica's."""
        await self.renew_lease(0)

    async def _swap_lease(self, expected: str | None, seconds: float) -> bool:
        until = str(time.time() + seconds)
        if await self._store.apply([Swap(self._keys.lease(self.name), until, expected, seconds)]):
            return False
        self._lease = until
        return True

    async def mark_recorded(self, through: int) -> None:
        await self._change(lambda old: (old._replace(recorded=max(old.recorded, through)), []))

    async def postpone(self, number: int, seconds: float) -> None:
        """Counts a failed attempt. The lease stays for the wait, so that no replica tries sooner."""
        lease = Put(self._keys.lease(self.name), str(time.time() + seconds), seconds)
        await self._change(
            lambda old: (
                (old._replace(attempts=old.attempts + 1), [lease]) if old.head == number else (old, [])
            )
        )

    async def remove(self, number: int, room: int) -> None:
        """Takes the head off, unless another replica has, and gives up the lease."""

        def change(old: Progress) -> tuple[Progress, list[Step]]:
            if old.head != number or old.is_empty:
                return old, []
            is_last = number + 1 == old.tail
            freed = old.room if is_last else room  # This makes up for any that could not be read.
            new = Progress(number + 1, max(old.recorded, number + 1), old.tail, 0, old.room - freed)
            return new, [
                Delete(self._keys.notification(self.name, number)),
                Delete(self._keys.body(self.name, number)),
                Delete(self._keys.lease(self.name)),
                *(Refund(total, freed) for total in self._totals),
                *self._unlisted(new),
            ]

        await self._change(change)

    async def unlist_if_empty(self) -> None:
        """Takes a queue that has expired off the list, where it would otherwise stay."""
        await self._change(lambda old: (old, self._unlisted(old)))

    def _unlisted(self, progress: Progress) -> list[Step]:
        return [PutFields(self._keys.queues(), {self.name: None}, self._life)] if progress.is_empty else []

    async def _read(self) -> tuple[str | None, Progress]:
        (text,) = await self._store.get([self._keys.queue(self.name)])
        if text is None:
            return None, Progress()
        revision, *numbers = text.split()
        return revision, Progress(*map(int, numbers))

    async def _change(self, change: Callable[[Progress], tuple[Progress, Sequence[Step]]]) -> Denied | None:
        """Applies the steps that `change` makes of the latest progress, and returns the denial of one."""
        for _ in range(MAX_CONFLICTS):
            revision, old = await self._read()
            new, steps = change(old)
            text = " ".join([f"1.{secrets.token_hex(8)}", *map(str, new)])
            swap = Swap(
                self._keys.queue(self.name), text, revision, EMPTY_SECONDS if new.is_empty else self._life
            )
            denied = await self._store.apply([swap, *steps])
            if not (denied and denied.step is swap):
                return denied
        raise Refusal(
            Reason.OVERLOADED, "too many notifications of this task come at once; send them in turn"
        )
