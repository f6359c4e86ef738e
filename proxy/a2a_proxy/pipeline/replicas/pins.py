"""Which replica has each task and context. docs/storage.md gives the format.

Pins are read in the round trip of a call's claim, and written in that of its receipt.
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
from a2a_proxy.store.base import Denied, Keep, Key, Put, Step, Store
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
        """No message of the context has been answered, so it may still begin elsewhere."""
        return self.note.startswith(_TENTATIVE)


class Pins:
    """The pins of the ids that one call names."""

    def __init__(self, store: Store, agent: Agent, call: Call, life: float, proposed: Replica) -> None:
        self._store, self._agent, self._life = store, agent, life
        self._context = self._key("context", call.context) if call.context else None
        task = self._key("task", call.task) if call.task else None
        self._own = list(filter(None, (task, self._context)))  # The others are only referred to.
        self._named = list(dict.fromkeys([*self._own, *(self._key("task", id) for id in call.references)]))
        self._found: dict[Key, Pin] = {}
        # A caller may choose a context's id, and send its next message before the first is answered.
        may_begin = call.message and call.context and not call.tasks
        self._proposal = Pin(proposed.name, _TENTATIVE + token_hex(6)) if may_begin else None
        self._owner = keys.owner(agent.did, "context", call.context) if may_begin else None
        self.predates_replicas = False  # The context began while the agent had one `url`.

    @property
    def leading(self) -> Pin | None:
        """The task's pin comes first, then the context's, then that of a task which is referred to."""
        pins = (self._found[key] for key in self._named if key in self._found)
        return min(pins, key=lambda pin: pin.is_tentative, default=None)

    async def read_with(self, claim: Sequence[Step]) -> Denied | None:
        """Applies a call's claim, together with its proposal for a new context, and reads the pins."""
        store, context, proposal, owner = self._store, self._context, self._proposal, self._owner
        if not self._named:
            return await store.apply(claim)
        if not (context and proposal and owner):
            denied, found = await asyncio.gather(store.apply(claim), store.get(self._named))
            self._found = {key: Pin.read(each) for key, each in zip(self._named, found, strict=True) if each}
            return denied
        denied, (pin, owned) = await asyncio.gather(
            store.apply([*claim, Keep(context, proposal.stored, self._life)]), store.get([context, owner])
        )
        if not (pin or denied):  # On SQLite and on a cluster, the read may overtake the write.
            (pin,) = await store.get([context])
        self._found = {context: Pin.read(pin) if pin else proposal}
        was_owned = bool(owned) and all(step.key != owner for step in claim)
        self.predates_replicas = was_owned and self._found[context] == proposal
        return denied

    async def move(self, replica: Replica, firmly: bool) -> None:
        """Points a tentative pin at the replica that is about to get the message."""
        if (context := self._context) and self._proposal and (pin := self._found[context]).is_tentative:
            moved = self._firm(replica) if firmly else pin._replace(replica=replica.name)
            if moved != pin:
                self._found[context] = moved
                await self._store.append([], [Put(context, moved.stored, self._life)])

    def steps(self, replica: Replica, outcome: Outcome) -> list[Step]:
        """Pins an answer's ids to its replica. An older pin stays and is renewed, unless it could move."""
        life, here, shared = self._life, self._firm(replica).stored, self._agent.shared_task_store
        given = [self._key("task", each) for each in outcome.tasks]
        given += [self._key("context", each) for each in outcome.contexts]
        steps: dict[Key, Step] = {key: Keep(key, here, life) for key in given}
        for key, pin in self._found.items():
            has_moved = pin.is_tentative or (shared and pin.replica != replica.name)
            is_settled = has_moved and key in self._own and not outcome.is_error
            steps[key] = Put(key, here, life) if is_settled else Keep(key, pin.stored, life)
        return list(steps.values())

    def age_of_word(self, pin: Pin) -> float | None:
        """Returns how long ago a proxy of this agent made the pin, or None unless it shows that one did."""
        at = pin.note.partition(".")[0]
        is_true = hmac.compare_digest(pin.note.encode(), self._word(pin.replica, at).encode())
        return time.time() - int(at) if is_true else None

    def _firm(self, replica: Replica) -> Pin:
        return Pin(replica.name, self._word(replica.name, str(int(time.time()))) if replica.address else "")

    def _word(self, name: str, at: str) -> str:
        """It is keyed, so that whoever writes to the store cannot send calls to an address of their own."""
        secret = self._agent.identity.key.derive("replica pin")
        return f"{at}.{b64(hmac.digest(secret, f'{name} {at}'.encode(), 'sha256')[:12])}"

    def _key(self, kind: str, identifier: str) -> Key:
        return keys.replica(self._agent.did, kind, identifier)
