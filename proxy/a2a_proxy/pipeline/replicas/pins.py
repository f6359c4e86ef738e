"""Pins each task and context to the replica that holds it. docs/formats.md gives the format.

Pins are read in the round trip of a call's owners, or else of its claim, and written in that of its receipt.
"""

import asyncio
import hmac
import time
from collections.abc import Sequence
from secrets import token_hex
from typing import NamedTuple

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto.encoding import b64
from a2a_proxy.pipeline.replicas.replica import Replica
from a2a_proxy.store import keys
from a2a_proxy.store.base import Denied, Keep, Key, Put, Step, Store, Swap
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.outcome import Outcome

_VERSION = "1"
_TENTATIVE = "?"


class Pin(NamedTuple):
    replica: str
    note: str = ""  # This marks a tentative pin, or is a proxy's word that the address was the agent's.

    @classmethod
    def read(cls, stored: str) -> "Pin":
        return cls(*stored.split(" ")[1:3])

    @property
    def stored(self) -> str:
        return " ".join((_VERSION, *filter(None, self)))

    @property
    def is_tentative(self) -> bool:
        """Tells whether the context may still move, because none of its messages has been answered."""
        return self.note.startswith(_TENTATIVE)


class Pins:
    """The pins of the ids that one call names."""

    def __init__(self, store: Store, agent: Agent, call: Call, life: float, proposed: Replica) -> None:
        self._store, self._agent, self._life = store, agent, life
        context = self._key("context", call.context) if call.context else None
        task = self._key("task", call.task) if call.task else None
        self._own = list(filter(None, (task, context)))  # The others are only referred to.
        self._named = list(dict.fromkeys([*self._own, *(self._key("task", id) for id in call.references)]))
        self._deciding = self._own if task else self._named
        self._found: dict[Key, Pin] = {}
        self._is_read = False
        self._settled: set[Key] = set()  # An earlier event of the answer has moved these.
        # A caller may choose a context's id, and send its next message before the first is answered.
        self._begun = context if call.message and not task else None  # The call may begin this context.
        self._owner = keys.owner(agent.did, "context", call.context) if self._begun else None
        self._proposal = Pin(proposed.name, _TENTATIVE + token_hex(6)) if self._begun else None
        self._had_owner = False

    @property
    def leading(self) -> Pin | None:
        """Returns the task's pin, or else the context's, or else that of a task which is referred to.

        The call's own proposal does not count.
        """
        pins = (self._found.get(key) for key in self._deciding)
        return next((pin for pin in pins if pin and pin != self._proposal), None)

    @property
    def predates_replicas(self) -> bool:
        """Tells whether the message is for a context that began while the agent had one `url`."""
        if not (self._begun and self._had_owner):
            return False
        # Only under `isolate_tasks` does a context get its owner before its first answer.
        pin = self._found.get(self._begun)
        return not pin or (pin.is_tentative and not self._agent.callers.isolate_tasks)

    async def read_beside(self, owners: Sequence[Key]) -> list[str | None]:
        """Reads the pins in one round trip with the keys of some owners, and returns the values of those."""
        found = await self._store.get([*owners, *self._named])
        values, pins = found[: len(owners)], zip(self._named, found[len(owners) :], strict=True)
        self._found, self._is_read = {key: Pin.read(each) for key, each in pins if each}, True
        self._had_owner = any(each for key, each in zip(owners, values, strict=True) if key == self._owner)
        return values

    async def claim(self, steps: Sequence[Step]) -> Denied | None:
        """Applies a call's claim with its proposal for a new context, and reads the pins that are unread."""
        store, context, proposal = self._store, self._begun, self._proposal
        reading = [self._owner] if self._owner else []
        if not (context and proposal) or self._had_owner or context in self._found:
            if self._is_read or not self._named:
                return await store.apply(steps)
            return (await asyncio.gather(store.apply(steps), self.read_beside(reading)))[0]
        # On a cluster the proposal is atomic with the claim of the context only if it follows that directly.
        at = next((n for n, step in enumerate(steps, 1) if step.key == self._owner), len(steps))
        proposing = [*steps[:at], Keep(context, proposal.stored, self._life), *steps[at:]]
        denied, _ = await asyncio.gather(
            store.apply(proposing), self.read_beside([] if self._is_read else reading)
        )
        if not (denied or context in self._found):  # On SQLite and on a cluster, a read may overtake a write.
            await self._read_again(context)
        return denied

    async def move(self, replica: Replica, firmly: bool) -> bool:
        """Points a tentative pin at the replica that is about to get the message.

        Returns False if another call has changed the pin meanwhile. Its new value is then known.
        """
        if not ((context := self._begun) and (pin := self._found.get(context)) and pin.is_tentative):
            return True
        moved = self._firm(replica) if firmly else pin._replace(replica=replica.name)
        if moved != pin and await self._store.apply([Swap(context, moved.stored, pin.stored, self._life)]):
            await self._read_again(context)
            return False
        self._found[context] = moved
        return True

    def steps(self, replica: Replica, outcome: Outcome) -> list[Step]:
        """Pins an answer's ids to its replica. An older pin stays and is renewed, unless it could move."""
        life, here, shared = self._life, self._firm(replica).stored, self._agent.shared_task_store
        given = [self._key("task", each) for each in outcome.tasks]
        given += [self._key("context", each) for each in outcome.contexts]
        steps: dict[Key, Step] = {key: Keep(key, here, life) for key in given}
        for key, pin in self._found.items():
            has_moved = pin.is_tentative or (shared and pin.replica != replica.name)
            if key in self._settled:
                steps.pop(key, None)
            elif has_moved and key in self._own and not outcome.is_error:
                steps[key] = Put(key, here, life)
                self._settled.add(key)
            else:
                steps[key] = Keep(key, pin.stored, life)
        return list(steps.values())

    def attested_age(self, pin: Pin) -> float | None:
        """Returns how long ago a proxy of this agent saw the pin's address, or None if that is not shown."""
        at = pin.note.partition(".")[0]
        is_true = hmac.compare_digest(pin.note.encode(), self._attestation(pin.replica, at).encode())
        return time.time() - int(at) if is_true else None

    async def _read_again(self, key: Key) -> None:
        if stored := (await self._store.get([key]))[0]:
            self._found[key] = Pin.read(stored)
        else:
            self._found.pop(key, None)

    def _firm(self, replica: Replica) -> Pin:
        if not replica.address:
            return Pin(replica.name)
        seen = time.time() - (time.monotonic() - replica.seen)
        return Pin(replica.name, self._attestation(replica.name, str(int(seen))))

    def _attestation(self, name: str, at: str) -> str:
        """Returns a time and a MAC of it with a replica's name.

        The MAC keeps whoever can write to the store from sending calls to an address of their own.
        """
        secret = self._agent.identity.key.derive("replica pin")
        return f"{at}.{b64(hmac.digest(secret, f'{name} {at}'.encode(), 'sha256')[:12])}"

    def _key(self, kind: str, identifier: str) -> Key:
        return keys.replica(self._agent.did, kind, identifier)
