"""The observe phase: reads what an answer says, and has it stored before the caller may see it."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from a2a_proxy.pipeline import audit
from a2a_proxy.pipeline.answer import Answer, OutcomeHook
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.masking import Mask, mask_ending, mask_events
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.proofs import Release, ResponseProofs, StreamProofs
from a2a_proxy.receipts.model import AnswerEvidence, Part
from a2a_proxy.store.base import Keep, Key, Step
from a2a_proxy.wire import answers
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import SEAL, Event, Reply

if TYPE_CHECKING:
    from a2a_proxy.pipeline.translation import Translator

_NO_OUTCOME = Outcome()


async def observe_answer(ctx: Context, answer: Answer) -> Answer:
    """Attests a whole reply, stores its receipt, and returns it as its caller takes it.

    Raises Refusal if it cannot be read or stored. A stream is observed later, event by event.
    """
    reply = answer.reply
    if answer.peer_refusal:
        words = answers.refusal_words(ctx.sent if answer.translator else ctx.call, reply)
        ctx.record.refused_by_peer(answer.peer_refusal, answer.undelivered, words)
    if reply.source or not answer.proofs:
        return answer
    evidence, steps = await answer.proofs.attest(reply), []
    if not ctx.record.refusal:
        call = ctx.sent if answer.translator else ctx.call
        steps = _steps(ctx, answer.hooks, await offload(len(reply.body), answers.of_reply, call, reply))
        if ctx.answer_interceptors:
            try:
                await ctx.answer_interceptors.check(call, reply.body, reply.status)
            except Refusal:  # The task goes on, and its caller must be able to find and cancel it.
                await audit.store_steps(ctx, steps)
                raise
    if answer.translator:
        answer = Answer(await answer.translator.whole(reply))
    ctx.record.awaits_answer = False
    await audit.store_receipt(ctx, "answer", evidence, steps)
    return answer


async def observe_stream(ctx: Context, answer: Answer, proofs: ResponseProofs) -> "StreamObserver":
    """Attests a stream's opening, and returns the observer of its events."""
    opening = await proofs.attest(answer.reply)
    return StreamObserver(ctx, proofs.for_stream(), answer.hooks, opening, answer.translator, answer.mask)


class StreamObserver:
    """Stores a receipt before a stream's first event, and before each event that has a seal.

    Each method returns the events that may then go to the caller.
    """

    __slots__ = (
        *("_ctx", "_hooks", "_kept", "_last_seen", "_mask", "_opening", "_proofs", "_stored_error"),
        "_translator",
    )

    def __init__(
        self,
        ctx: Context,
        proofs: StreamProofs,
        hooks: Sequence[OutcomeHook],
        opening: AnswerEvidence,
        translator: "Translator | None" = None,
        mask: Mask | None = None,
    ) -> None:
        self._ctx = ctx
        self._proofs, proofs.tape = proofs, ctx.tape
        self._hooks = hooks
        self._opening = opening  # It is emptied when it goes into a receipt.
        self._translator = translator  # It gets a peer's events once they are released.
        self._mask = mask
        self._kept: Collection[Key] = ()
        self._last_seen: tuple[object, ...] = ()
        self._stored_error = ""

    async def event(self, event: Event) -> list[Event]:
        ctx = self._ctx
        if event.seal:
            await self._proofs.find_key(event.seal)
        if event.data is None:
            return await self._for_caller(await self._release(self._proofs.feed(event, _NO_OUTCOME)))
        call = ctx.sent if self._translator else ctx.call
        outcome = await offload(len(event.data), answers.of_event, call, event.data)
        if ctx.answer_interceptors and not ctx.record.refusal:
            try:
                await ctx.answer_interceptors.check(call, event.data)
            except Refusal:
                await audit.store_steps(ctx, self._new_steps(outcome))
                raise
        release = self._proofs.feed(event, outcome)
        events, seal = release.events, release.seal
        error = "" if outcome.task else outcome.error or answers.error_event(call, event)
        if error:
            ctx.record.agent_erred(error)
        ctx.record.awaits_answer = not (outcome.ends_turn or error)
        seen = outcome.tasks, outcome.contexts, outcome.state
        is_news = (seal or seen != self._last_seen) and not ctx.record.refusal
        steps, self._last_seen = self._new_steps(outcome) if is_news else (), seen
        if seal or self._opening:
            await self._store("seal" if seal else "open", seal or {}, steps)
        elif steps:
            await audit.store_steps(ctx, steps)
        return await self._for_caller(events) if self._translator or self._mask else events

    async def finish(self, ending: Reply) -> list[Event]:
        if seal := ending.trust.get(SEAL):
            await self._proofs.find_key(seal)
        ctx, release = self._ctx, self._proofs.finish(ending)
        call = ctx.sent if self._translator else ctx.call
        ctx.record.agent_erred(answers.error_status(call, ending.status))
        events = await self._for_caller(await self._release(release))
        if self._mask:
            mask_ending(ending, self._mask)
        return events + self._translator.end(ending) if self._translator else events

    async def abort(self, errors: list[Event], ending: Reply) -> list[Event]:
        outcome = answers.of_event(self._ctx.call, errors[-1].data or b"") if errors else _NO_OUTCOME
        return await self._release(self._proofs.abort(errors, outcome, ending))

    def caller_left(self) -> None:
        evidence: AnswerEvidence = {**self._opening, **self._proofs.unsigned_seal()}
        audit.caller_left(self._ctx, "seal", evidence, self._ctx.record.error != self._stored_error)

    async def _for_caller(self, events: list[Event]) -> list[Event]:
        if self._mask:
            mask_events(events, self._mask)
        if not (translator := self._translator):
            return events
        return [translated for event in events for translated in await translator.event(event)]

    def _new_steps(self, outcome: Outcome) -> list[Step]:
        """Leaves out the keys that were kept for the event before, since most events repeat its ids."""
        steps, before = _steps(self._ctx, self._hooks, outcome), self._kept
        self._kept = [step.key for step in steps if isinstance(step, Keep)]
        return [step for step in steps if step.key not in before]

    async def _release(self, release: Release) -> list[Event]:
        if release.seal:
            await self._store("seal", release.seal, ())
        return release.events

    async def _store(self, part: Part, evidence: AnswerEvidence, steps: Sequence[Step]) -> None:
        opening, self._opening, self._stored_error = self._opening, {}, self._ctx.record.error
        await audit.store_receipt(self._ctx, part, {**opening, **evidence}, steps)
        if opening and self._ctx.tape:
            self._ctx.drop_request()


def _steps(ctx: Context, hooks: Sequence[OutcomeHook], outcome: Outcome) -> list[Step]:
    ctx.record.observed(outcome)
    steps: list[Step] = []
    for hook in hooks:
        steps += hook(outcome)
    return steps
