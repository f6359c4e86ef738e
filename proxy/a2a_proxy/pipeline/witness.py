"""Stands between an answer and its caller, and stores the receipt before the caller sees it.

The two sides differ only in what they do with proofs: `signing` makes them and `verifying` checks them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, cast

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.proof import EventChain
from a2a_proxy.pipeline.exchange import Exchange, work
from a2a_proxy.receipts.model import ANSWERED, CALLER_LEFT, Receipt
from a2a_proxy.store.base import Lane, Step
from a2a_proxy.wire import answers
from a2a_proxy.wire.answers import Outcome
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Event, Reply

Fields = dict[str, Any]
Learner = Callable[[Outcome], Sequence[Step]]  # what to store beside the receipt, given what an answer says

_NO_STORE = (Reason.STORE_UNAVAILABLE, Reason.OVERLOADED)


class Witness(ABC):
    __slots__ = (
        *("_chain", "_ids", "_opening", "_sealed", "_settled", "_store_failed"),
        *("agent", "call_id", "evidence", "exchange", "lane", "learners"),
    )
    action: ClassVar[str]

    def __init__(self, exchange: Exchange, agent: Agent) -> None:
        self.exchange = exchange
        self.agent = agent
        self.call_id = ""  # the `call` claim, if the call was signed
        self.evidence: Fields = {}  # the call's own signatures
        self.lane: Lane = "refused"  # until the call is admitted
        self.learners: list[Learner] = []
        self._chain: EventChain | None = None
        self._opening: Fields | None = None  # until it is in a receipt
        self._ids: tuple[object, ...] = ()
        self._sealed = -1  # how many events the last seal covered
        self._settled = False  # all that was asked for has been answered
        self._store_failed = False

    @abstractmethod
    async def attest(self, reply: Reply, body_hash: str | None) -> Fields:
        """Deals with the answer's proof, and returns what the receipt says of the answer."""

    @abstractmethod
    def seal(self, carrier: Event, claims: Fields) -> Fields:
        """Deals with the seal that `carrier` has or needs, and returns what the receipt says of it."""

    @abstractmethod
    async def end(self, ending: Reply) -> list[Event]:
        """The last events of a stream that its source has ended."""

    @abstractmethod
    async def broken(self, error: list[Event], ending: Reply) -> list[Event]:
        """The last events of a stream that the proxy breaks off."""

    async def answer(self, reply: Reply) -> None:
        exchange, size = self.exchange, len(reply.body)
        fields = await self.attest(reply, await work(size, digest, reply.body))
        ours = exchange.refusal is not None
        outcome = Outcome() if ours else await work(size, answers.of_reply, exchange.call, reply)
        self._settled = True
        await self._record("answer", fields, self._learn(outcome))

    async def open(self, reply: Reply) -> None:
        self._opening = await self.attest(reply, None)
        self._chain = EventChain(self.call_id)

    async def event(self, event: Event) -> list[Event]:
        """What may now be released."""
        if event.data is not None:
            outcome = await work(len(event.data), answers.of_event, self.exchange.call, event.data)
            await self.counted(event, outcome, outcome.needs_seal or event.unterminated)
        elif event.unterminated and self.unsealed:  # nothing can follow it, so it carries the last seal
            await self.close_turn(event)
        return [event]

    async def counted(self, event: Event, outcome: Outcome, sealed: bool) -> None:
        """Adds an event to the chain, and stores what its caller must be able to rely on."""
        assert self._chain and event.data is not None
        self._chain.add(event.data)
        self._settled = outcome.ends_turn or outcome.is_error
        ids = outcome.tasks, outcome.contexts, outcome.state
        steps = self._learn(outcome) if sealed or ids != self._ids else ()
        self._ids = ids
        if sealed:
            await self.close_turn(event, steps)
        elif self._opening is not None:
            await self._record("open", {}, steps)
        elif steps:
            await self._stored(self.exchange.runtime.store.apply(steps))

    async def close_turn(self, carrier: Event, steps: Sequence[Step] = ()) -> None:
        assert self._chain
        claims = self._chain.claims()
        fields = {"events": claims["count"], "events_hash": claims["events"], **self.seal(carrier, claims)}
        await self._record("seal", fields, steps)
        self._sealed = self._chain.count

    @property
    def count(self) -> int:
        return self._chain.count if self._chain else 0

    @property
    def unsealed(self) -> bool:
        return self._sealed != self.count

    def caller_left(self) -> None:
        """Clients close a stream as soon as its turn ends, which is no event worth a receipt."""
        if self._settled or self.exchange.outcome != ANSWERED:
            return
        self.exchange.outcome = CALLER_LEFT
        fields = {"events": self._chain.count} if self._chain else {}
        stored = self._submit("seal" if self._chain else "answer", fields, ())
        stored.add_done_callback(lambda done: done.cancelled() or done.exception())

    def _learn(self, outcome: Outcome) -> list[Step]:
        if self.exchange.refusal:
            return []
        context = outcome.contexts[0] if outcome.contexts else ""
        self.exchange.note(task=outcome.task, context=context, state=outcome.state)
        return [step for learn in self.learners for step in learn(outcome)]

    async def _record(self, part: str, fields: Fields, steps: Sequence[Step]) -> None:
        refusal = self.exchange.refusal
        if not (self._store_failed or (refusal and refusal.reason in _NO_STORE)):
            await self._stored(self._submit(part, fields, steps))

    def _submit(self, part: str, fields: Fields, steps: Sequence[Step]) -> Any:
        exchange = self.exchange
        receipt = {
            "action": self.action,
            "part": part,
            "outcome": exchange.outcome,
            "request_id": exchange.id,
            "agent": self.agent.name,
            **exchange.notes,
            **self.evidence,
            **(self._opening or {}),
            **fields,
        }
        self._opening = None
        recorder = exchange.runtime.services.recorder
        return recorder.record(self.agent.identity, self.lane, cast(Receipt, receipt), steps)

    async def _stored(self, write: Any) -> None:
        """A refusal is given even if its receipt is lost. An agent's answer is not."""
        try:
            await write
        except Refusal:
            self._store_failed = True
            if not self.exchange.refusal:
                advice = "the agent got the call, and then the store failed; check the task before you retry"
                raise Refusal(Reason.OUTCOME_UNKNOWN, advice) from None
