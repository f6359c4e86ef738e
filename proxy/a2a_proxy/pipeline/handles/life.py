"""Creates, renews and ends a handle, as its inbound call goes on.

A handle ends when its key is deleted or expires. One whose call has started a task outlives the call, and is
then also listed under that task. Whichever call sees the task end deletes the list, and so ends the handles
of all its turns without having to read them.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import proof
from a2a_proxy.crypto.secrets import Secrets
from a2a_proxy.pipeline.handles.parent import ParentCall, key_of, mark_of, sealed
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.record import CallRecord
from a2a_proxy.policy.facts import Facts
from a2a_proxy.store import keyring, keys
from a2a_proxy.store.base import Delete, Prepend, Put, Step, Store
from a2a_proxy.wire import answers, baggage, handles
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.outcome import TERMINAL, Outcome
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Reply, Request

MAX_TURNS = 128  # A task keeps the handles of this many of its latest turns.

_EXPIRED = (
    "the user's credential has expired within its leeway, so this call's Trust-Context has too; renew it"
)

_closing: set["asyncio.Task[None]"] = set()  # The event loop keeps only weak references to its tasks.


class Handle:
    """Its methods return the steps that the call's own transactions take along."""

    __slots__ = (
        *("_agent", "_ended_tasks", "_has_task", "_is_ended", "_is_message", "_key", "_parent", "_store"),
        *("_secrets", "_streams", "text"),
    )

    def __init__(
        self, store: Store, agent: Agent, secrets: Secrets, parent: ParentCall, is_message: bool
    ) -> None:
        self.text = handles.new()
        self._store = store
        self._agent = agent
        self._secrets = secrets
        self._parent = parent
        self._key = key_of(agent, self.text)
        self._is_message = is_message  # Only a message can start work that goes on after its reply.
        self._streams = False
        self._ended_tasks: Sequence[str] = ()  # The reply is a list that shows these as ended.
        self._has_task = False  # The answer has named a task that goes on.
        self._is_ended = False

    def stored(self) -> list[Step]:
        """Returns the steps that bring it to life."""
        agent, parent = self._agent, self._parent
        life = parent.expires - time.time()
        steps: list[Step] = [Put(self._key, sealed(self._secrets, self.text, parent), life)]
        if parent.task:
            mark = mark_of(self._key)
            steps.append(
                Prepend(keys.task_handles(agent.did, parent.task), mark, MAX_TURNS * len(mark), life)
            )
        return steps

    def in_baggage(self, request: Request) -> Request:
        request = structs.replace(request, headers=request.headers.copy())
        baggage.put(request.headers, self.text)
        return request

    async def answered(self, call: Call, reply: Reply) -> None:
        """Takes the agent's reply before it is observed, and keeps the handle out of its headers."""
        handles.mask(reply.headers)
        reply.trailers = tuple(pair for pair in reply.trailers if self.text not in str(pair[1]))
        self._streams = reply.source is not None
        if call.operation.gives == "tasks" and not self._streams:
            self._ended_tasks = await offload(len(reply.body), answers.ended_tasks, call, reply)

    def observed(self, outcome: Outcome) -> list[Step]:
        """Follows a whole reply, or an event of a stream."""
        is_task = bool(outcome.task) and not outcome.is_message
        if is_task and outcome.state in TERMINAL:
            is_own = not self._has_task or outcome.task == self._parent.task  # A stream may relay another's.
            return [*(self._end() if is_own else ()), self._unlisted(outcome.task)]
        if is_task and self._is_message:
            return self._tie(outcome.task)
        if not self._streams or ((outcome.is_message or outcome.is_error) and not self._has_task):
            return [*self._end(), *map(self._unlisted, self._ended_tasks)]
        return []

    async def close(self) -> None:
        """Ends it with its call, unless the answer named a task. If the store fails, it expires."""
        if not self._has_task and (steps := self._end()):
            with suppress(Refusal):
                await self._store.append([], steps)

    def caller_left(self, is_sent: bool) -> None:
        """Ends the handle, unless the agent got the message and so may still be working."""
        if not (self._is_message and is_sent):
            _closing.add(task := asyncio.create_task(self.close()))
            task.add_done_callback(_closing.discard)

    def _tie(self, task: str) -> list[Step]:
        """Returns the steps that tie the handle to a task.

        This happens only once, so that a late event cannot revive a handle that another call has ended.
        """
        is_new = not (self._is_ended or self._has_task or task == self._parent.task)
        self._has_task = True
        if not is_new:
            return []
        self._parent = self._parent._replace(task=task)
        return self.stored()

    def _end(self) -> list[Step]:
        was_ended, self._is_ended = self._is_ended, True
        return [] if was_ended else [Delete(self._key)]

    def _unlisted(self, task: str) -> Step:
        """Returns the step that ends every handle of a task."""
        return Delete(keys.task_handles(self._agent.did, task))


async def issue(
    store: Store, agent: Agent, call: Call, facts: Facts, record: CallRecord, life: float
) -> Handle:
    """Returns a handle that is not yet stored. `facts` are those that the agent is told."""
    assert agent.targets, "only an agent that calls takes handles"
    user, grant = facts.user, facts.grant
    if user and user.token and not agent.targets.exchanges_tokens:
        user = replace(user, token="")
    now = time.time()
    expires = min([now + life, *(each.expires for each in (user, grant) if each)])
    if expires <= now:
        record.hint = _EXPIRED
    record.txn = record.txn or proof.new_txn()
    task = call.task if call.message else ""
    parent = ParentCall(record.as_parent, record.txn, expires, user, "" if user else facts.user_name, task)
    return Handle(
        store, agent, await keyring.secrets(store, agent.identity), parent, call.message is not None
    )
