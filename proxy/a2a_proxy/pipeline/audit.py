"""The record phase: turns a call's record into its receipts, its metrics and its log line."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from a2a_proxy.crypto.encoding import digest
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline import refused
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.record import CallRecord
from a2a_proxy.receipts.model import ANSWERED, CALLER_LEFT, FAILED_STATES, AnswerEvidence, Part, Receipt
from a2a_proxy.store.base import Step
from a2a_proxy.telemetry import logs, summary
from a2a_proxy.wire.refusal import Reason, Refusal

if TYPE_CHECKING:
    from a2a_proxy.pipeline import tracing
    from a2a_proxy.telemetry.spans import Spans
else:
    tracing = LazyModule("a2a_proxy.pipeline.tracing")

_STORE_FAILURES = (Reason.STORE_UNAVAILABLE, Reason.OVERLOADED)


class ReceiptLost(Refusal):
    """The agent got the call, and the store did not take its receipt."""


def can_be_recorded(refusal: Refusal) -> bool:
    """A store that has just failed is not tried again, since its caller would wait for it twice."""
    return not (isinstance(refusal, ReceiptLost) or refusal.reason in _STORE_FAILURES)


def as_refusal(ctx: Context, error: Exception) -> Refusal:
    """Any other error is a bug, which is logged here."""
    if isinstance(error, Refusal):
        return error
    logs.log(logging.ERROR, "fault", request_id=ctx.record.request_id, error=logs.where(error))
    advice = "the proxy has a fault, and the agent may have acted; report this X-Request-Id"
    return Refusal(Reason.INTERNAL_ERROR, advice)


async def store_receipt(
    ctx: Context, part: Part, evidence: AnswerEvidence, steps: Sequence[Step] = ()
) -> None:
    """Stores a receipt together with `steps`. Raises ReceiptLost."""
    if write := _submit(ctx, part, evidence, steps):
        ctx.record.has_receipt |= await _stored(ctx.record, write)


async def store_steps(ctx: Context, steps: Sequence[Step]) -> None:
    """Stores what an event says where no receipt is due. Raises ReceiptLost."""
    await _stored(ctx.record, ctx.runtime.store.append([], steps))


def caller_left(ctx: Context, part: Part, evidence: AnswerEvidence, has_new_error: bool = False) -> None:
    """Clients close a stream as soon as its turn ends, so only one that leaves sooner is recorded.

    They also close it on an error, which has no seal, and so may be in no receipt yet.
    """
    record = ctx.record
    if record.outcome == ANSWERED and (record.awaits_answer or has_new_error):
        record.outcome = CALLER_LEFT if record.awaits_answer else ANSWERED
        if write := _submit(ctx, part, evidence, ()):
            write.add_done_callback(lambda done: done.cancelled() or done.exception())


def failed_over(ctx: Context, cause: str) -> None:
    """Logs that the peer of the last attempt is given up for another, since the call's own line will not."""
    record = ctx.record
    agent, peer = record.agent.name if record.agent else "", record.peer.did if record.peer else ""
    logs.log(
        logging.WARNING,
        "failover",
        side=record.side,
        agent=agent,
        **({"replica": record.replica} if record.replica else {"peer": peer}),
        request_id=record.request_id,
        detail=cause,
    )


def begin(ctx: Context) -> "Spans | None":
    """Starts the request's span, if there are traces."""
    tracer = ctx.runtime.services.tracer
    return tracing.start(ctx, tracer) if tracer else None


def report_soon(ctx: Context, spans: "Spans | None") -> None:
    """Reports a request that has ended. An answered call's listener first gets to write its reply."""
    if ctx.record.outcome == ANSWERED and not ctx.record.waiver:
        ctx.runtime.loop.call_soon(_report, ctx, spans, perf_counter())
    else:  # A refusal is described by the request, which is about to be dropped.
        _report(ctx, spans, perf_counter())


def _report(ctx: Context, spans: "Spans | None", ended: float) -> None:
    """Writes the request's log line, ends its span, and counts it if it is a call."""
    record, services = ctx.record, ctx.runtime.services
    side, agent, outcome = record.side, record.agent.name if record.agent else "", record.outcome
    line: dict[str, Any] = {"side": side, "agent": agent, "outcome": outcome, **record.fields()}
    if record.status is not None:
        line["status"] = record.status
    if record.final_status:
        line["final_status"] = record.final_status
    line["request_id"], line["ms"] = record.request_id, round((ended - record.started) * 1000, 2)
    level = logging.INFO
    if refusal := record.refusal:
        line["detail"] = refusal.advice
        if refusal.address:
            line["address"] = refusal.address
        level = logging.WARNING if refusal.status >= 500 else level
    if record.replica:
        line["replica"] = record.replica
    if record.hint:
        line["hint"] = record.hint
    if spans:
        line["trace_id"] = tracing.end(ctx, spans, line)
    if outcome != ANSWERED or record.waiver:
        refused.note(ctx)
    if record.document:
        level = logging.DEBUG if record.document == "health" and outcome == ANSWERED else level
        logs.emit(level, "document", {"document": record.document, **line})
        return
    seconds = (record.opened or ended) - record.started
    services.metrics.calls.count(side, agent, ctx.call.operation.name, ctx.call.binding, outcome, seconds)
    stats, peer = services.stats, line.get("caller" if side == "inbound" else "callee", "")
    series = stats.series(side, agent, peer, partial(refused.is_known, ctx))
    stats.count(series, outcome, seconds)
    if record.agent:
        stats.identify(agent, record.agent.did)
    if record.would_refuse:
        services.metrics.audited.labels(agent, record.would_refuse).inc()
        stats.remark(series, record.would_refuse)
    if outcome == ANSWERED and (record.error or record.state in FAILED_STATES):
        stats.remark(series, summary.ERROR)
    logs.emit(level, "call", line)


def report_late(ctx: Context, error: Exception | None = None) -> None:
    """Logs how a call ended that lingered. It was counted when its caller stopped waiting."""
    record = ctx.record
    line: dict[str, Any] = {"side": record.side, "agent": record.agent.name if record.agent else ""}
    line |= {"outcome": record.outcome, **record.fields(), "request_id": record.request_id}
    line["ms"] = round((perf_counter() - record.started) * 1000, 2)
    if error:
        refusal = as_refusal(ctx, error)
        line["outcome"], line["detail"] = refusal.reason.value, refusal.advice
    logs.emit(logging.WARNING if error else logging.INFO, "lingered", line)


def _submit(
    ctx: Context, part: Part, evidence: AnswerEvidence, steps: Sequence[Step]
) -> asyncio.Future[None] | None:
    """Queues the receipt, which is then stored even if the caller leaves. A stranger's refusal has none."""
    record = ctx.record
    if not (record.agent and record.lane):
        return None
    if record.refusal and record.lane == "refused" and ctx.runtime.store.shortage:
        return None  # The room that is left is for the calls that were sent.
    receipt: Receipt = {
        "action": "a2a_receive" if record.side == "inbound" else "a2a_send",
        "part": part,
        "outcome": record.outcome,
        "request_id": record.request_id,
        "agent": record.agent.name,
        **record.fields(),
        **record.evidence,
        **evidence,
    }
    if record.status is not None:  # Each receipt of a stream has the status that it opened with.
        receipt["status"] = record.status if record.peer_status is None else record.peer_status
    if "request_hash" not in receipt:  # The call has ended before it was ready to be sent.
        receipt["request_hash"] = digest(ctx.call.request.body)
    recorder, signer = ctx.runtime.services.recorder, record.agent.identity
    if ctx.tape and record.lane == "admitted":
        return ctx.tape.record(recorder, signer, receipt, steps)
    return recorder.record(signer, record.lane, receipt, steps)


async def _stored(record: CallRecord, write: Awaitable[object]) -> bool:
    """A refusal is given even if its receipt is lost, which False says. An agent's answer is not."""
    try:
        await write
    except Refusal:
        if not record.refusal:
            advice = "the agent got the call, and then the store failed; check the task before you retry"
            raise ReceiptLost(Reason.OUTCOME_UNKNOWN, advice) from None
        return False
    return True
