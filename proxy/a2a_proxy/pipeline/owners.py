"""Who started each task and context.

The store holds, for each id: a hash of the owner, whether it had only an envelope, and the first skill.
"""

from collections.abc import Sequence

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy.facts import ANONYMOUS, Caller, Facts
from a2a_proxy.store import keys
from a2a_proxy.store.base import Keep, Key, Own, Step
from a2a_proxy.wire.answers import Outcome
from a2a_proxy.wire.call import Call

_HASH = 16  # characters
_ENVELOPE, _OTHER = "e", "p"


class Owners:
    """One caller's view, for one call."""

    __slots__ = (
        "_agent",
        "_anonymous",
        "_kept",
        "_named",
        "_reach",
        "_runtime",
        "mark",
        "namespace",
        "skill",
    )

    def __init__(self, runtime: Runtime, agent: Agent, caller: Caller, namespace: str) -> None:
        self._runtime = runtime
        self._agent = agent
        self._anonymous = caller.method == ANONYMOUS
        self.namespace = namespace
        self.skill = ""
        owner = keys.fingerprint(caller.name, caller.sub, size=12)
        self.mark = owner + (_ENVELOPE if caller.method == "aletheia" else _OTHER)
        # An envelope covers no id, so a call with only that never reaches what a proof started.
        self._reach = self.mark if caller.method == "aletheia" else owner
        self._named: dict[Key, str] = {}
        self._kept: set[Key] = set()

    async def look_up(self, call: Call, facts: Facts) -> Own | None:
        """Fills in the facts. Returns the claim of a context that the call is the first to name."""
        callers = self._agent.callers
        if not (call.tasks or call.context) or not (callers.isolate_tasks or self._agent.skills):
            return None
        tasks = [self._key("task", task) for task in call.tasks]
        context = self._key("context", call.context) if call.context else None
        named = [*tasks, context] if context else tasks
        found = await self._runtime.store.get(named)
        self._named = {key: value for key, value in zip(named, found, strict=True) if value}
        if call.task and found[0]:
            facts.task_skill = found[0][_HASH + 1 :]
        if not callers.isolate_tasks:
            return None
        is_new = context is not None and found[-1] is None and callers.new_context_ids
        lax = facts.unsigned_task_access and callers.allow_unsigned_task_access
        for value in found[:-1] if is_new else found:
            by_envelope = lax and value and value[_HASH] == _ENVELOPE
            if not (by_envelope or (value and value.startswith(self._reach))):
                facts.names_foreign_id = True
        if context and is_new and call.message:
            return Own(context, self.mark, self._reach, self._runtime.config.retention.owners)
        return None

    async def listable(self, tasks: Sequence[str]) -> list[bool]:
        """Anonymous callers are one owner, and an id is all that keeps them apart, so they list nothing."""
        if self._anonymous or not tasks:
            return [False] * len(tasks)
        found = await self._runtime.store.get([self._key("task", task) for task in tasks])
        return [bool(value and value.startswith(self._reach)) for value in found]

    def learn(self, outcome: Outcome) -> list[Step]:
        """The first owner of an id stays. Each use renews its life."""
        values, self._named = self._named, {}
        for task in outcome.tasks:
            values.setdefault(self._key("task", task), self.mark + self.skill)
        for context in outcome.contexts:
            values.setdefault(self._key("context", context), self.mark)
        life = self._runtime.config.retention.owners
        steps: list[Step] = [Keep(key, value, life) for key, value in values.items() if key not in self._kept]
        self._kept = set(values)
        return steps

    def _key(self, kind: str, identifier: str) -> Key:
        return keys.owner(self.namespace, kind, identifier)
