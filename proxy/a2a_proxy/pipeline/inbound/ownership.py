"""Records and checks which caller started each task and context.

The store holds, for each id: a hash of the owner, whether it had only an envelope, and the first skill.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import TYPE_CHECKING

from msgspec import Struct

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.inbound.authn import CallerIdentity
from a2a_proxy.pipeline.routing.route import Upstream
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy.facts import ANONYMOUS, Caller, is_unsigned_task_access
from a2a_proxy.store import keys
from a2a_proxy.store.base import Keep, Key, Own, Step, Store
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.outcome import Outcome

if TYPE_CHECKING:
    from a2a_proxy.pipeline.replicas.pins import Pins

_HASH = 16  # characters
_ENVELOPE, _ENVELOPE_FOR_USER, _OTHER = "e", "u", "p"


class Owner(Struct, frozen=True):
    """One caller at one agent, for one user or for none."""

    namespace: str
    mark: str  # This is stored for what the caller starts.
    prefix: str  # A stored value that starts with this is the caller's.
    is_anonymous: bool

    def key(self, kind: str, identifier: str) -> Key:
        return keys.owner(self.namespace, kind, identifier)

    def owns(self, stored: str | None) -> bool:
        return stored is not None and stored.startswith(self.prefix)

    async def may_list(self, store: Store, tasks: Sequence[str]) -> list[bool]:
        """Anonymous callers are one owner, and an id is all that keeps them apart, so they list nothing."""
        if self.is_anonymous or not tasks:
            return [False] * len(tasks)
        return list(map(self.owns, await store.get([self.key("task", task) for task in tasks])))


@lru_cache(maxsize=1024)
def _owner(namespace: str, caller: Caller, user: str) -> Owner:
    """Returns the owner to record. The user is hashed as its own field, so no `sub` can imitate one.

    A token's subject that calls for itself is the same owner whether or not its issuer has `users`.
    """
    for_user = (user,) if user and user != caller.name else ()
    hashed = keys.fingerprint(caller.name, caller.sub, *for_user, size=12)
    if caller.method == "aletheia":  # An envelope covers no id, so it never reaches what a proof started.
        mark = hashed + (_ENVELOPE_FOR_USER if user else _ENVELOPE)  # No unsigned call reaches a user's.
        return Owner(namespace, mark, mark, False)
    return Owner(namespace, hashed + _OTHER, hashed, caller.method == ANONYMOUS)


class Ownership(Struct, frozen=True):
    """What the store says of the ids that a call names."""

    owner: Owner
    known: Mapping[Key, str] = {}
    task_skill: str | None = None
    names_foreign_id: bool = False
    new_context: Own | None = None  # This claims a context that the call is the first to name.
    pins: "Pins | None" = None  # They say which replica has each id, once the claim is applied.

    @classmethod
    async def look_up(
        cls, runtime: Runtime, agent: Agent, call: Call, identity: CallerIdentity, upstream: Upstream
    ) -> "Ownership":
        # Two agents behind a gateway may use the same id.
        namespace = f"{agent.did} {upstream.peer.entry.did}" if upstream.peer else agent.did
        caller, callers = identity.caller, agent.callers
        owner = _owner(namespace, caller, identity.user.name if identity.user else "")
        unsigned = callers.allow_unsigned_task_access and is_unsigned_task_access(call.operation, caller)
        if not (call.tasks or call.context) or not (callers.isolate_tasks or unsigned or agent.skills):
            return cls(owner, pins=upstream.pins)
        tasks = [owner.key("task", task) for task in call.tasks]
        context = owner.key("context", call.context) if call.context else None
        named = [*tasks, context] if context else tasks
        found = await (upstream.pins.read_beside if upstream.pins else runtime.store.get)(named)
        is_new = context is not None and found[-1] is None and callers.new_context_ids
        foreign = not all(
            owner.owns(stored) or (unsigned and stored and stored[_HASH] == _ENVELOPE)
            for stored in (found[:-1] if is_new else found)
        )
        claims = context and is_new and call.message and callers.isolate_tasks
        return cls(
            owner,
            {key: stored for key, stored in zip(named, found, strict=True) if stored},
            found[0][_HASH + 1 :] if call.task and found[0] else None,
            foreign,
            Own(context, owner.mark, owner.prefix, runtime.config.retention.owners)
            if context and claims
            else None,
            upstream.pins,
        )

    def steps(self, skill: str, life: float, outcome: Outcome) -> list[Step]:
        """Makes the caller the owner of an answer's ids. The first owner stays, and each use renews it."""
        owner, values = self.owner, dict(self.known)
        for task in outcome.tasks:
            values.setdefault(keys.owner(owner.namespace, "task", task), owner.mark + skill)
        for context in outcome.contexts:
            values.setdefault(keys.owner(owner.namespace, "context", context), owner.mark)
        return list(map(Keep, values, values.values(), repeat(life)))
