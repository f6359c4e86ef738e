"""Writes a WebSocket's receipts: one before the 101, and one with both hash chains when it closes."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack
from time import perf_counter
from typing import Protocol, cast

from a2a_proxy.crypto.message_chain import MessageChain
from a2a_proxy.pipeline import audit, cleanup
from a2a_proxy.pipeline.answer import Answer
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.record import RefusalDetail, shortened
from a2a_proxy.pipeline.websocket import closures
from a2a_proxy.pipeline.websocket.closures import Closure
from a2a_proxy.pipeline.websocket.flow import Flow
from a2a_proxy.pipeline.websocket.relay import Relay
from a2a_proxy.receipts.model import AnswerEvidence
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.traffic import Reply
from a2a_proxy.wire.websocket import Socket

RETRY_SECONDS = 1


class Upgradable(Protocol):
    """The sink of a listener that takes handshakes."""

    async def upgrade(self, reply: Reply, max_message: int) -> Socket:
        """Writes the 101, and returns the caller's socket. Raises ConnectionError if the caller has left."""


async def carry(
    ctx: Context, answer: Answer, service: Socket, complete_head: Callable[[Context, Reply], None]
) -> None:
    """Returns once the socket has closed. Raises Refusal only before the caller has had its 101."""
    record, reply, relay = ctx.record, answer.reply, None
    assert answer.proofs, "a service's answer always has a receipt"
    chains = [MessageChain(record.evidence.get("call", ""), sender) for sender in ("caller", "service")]
    with ExitStack() as sockets:
        sockets.callback(service.close)
        record.awaits_answer = False
        try:
            await audit.store_receipt(ctx, "open", await answer.proofs.attest(reply))
        except asyncio.CancelledError:  # That receipt is stored all the same, so it needs its close.
            await _record_close(ctx, closures.cut("caller"), chains, sockets.close)
            raise
        complete_head(ctx, reply)
        record.opened = perf_counter()
        try:
            caller = await cast(Upgradable, ctx.sink).upgrade(reply, ctx.runtime.config.limits.body)
            sockets.callback(caller.close)
            relay = Relay(ctx, Flow(ctx, caller, service, chains[0]), Flow(ctx, service, caller, chains[1]))
            await relay.run()
        finally:
            closure = relay.closure if relay else closures.cut("caller")
            await _record_close(ctx, closure, chains, sockets.close)


async def _record_close(
    ctx: Context, closure: Closure, chains: list[MessageChain], hang_up: Callable[[], None]
) -> None:
    """Stores the closing receipt, and retries if the store fails.

    A client waits for the connection to close, and so finds the receipt stored.
    """
    record, summary = ctx.record, {str(chain.sender): chain.summary() for chain in chains}
    record.outcome = str(closure.outcome)
    if isinstance(closure.outcome, Reason):
        record.detail = shortened(closure.cause)
    evidence: AnswerEvidence = {"closed_by": closure.by, "websocket": summary}
    is_stored = await _stored(ctx, evidence)
    if ctx.handle:
        await ctx.handle.close()
    hang_up()
    ctx.permit.memory.release()
    _log_close(ctx, closure, evidence, is_stored)
    give_up_at = perf_counter() + ctx.runtime.config.limits.linger
    while not is_stored and perf_counter() < give_up_at:
        await asyncio.sleep(RETRY_SECONDS)
        is_stored = await _stored(ctx, evidence)
    if isinstance(closure.outcome, Reason):
        record.refusal = RefusalDetail(closure.cause, closure.outcome.status, "", 0)


async def _stored(ctx: Context, evidence: AnswerEvidence) -> bool:
    try:
        await audit.store_receipt(ctx, "close", evidence)
    except audit.ReceiptLost as error:
        cleanup.forget_frames(error)
        return False
    return True


def _log_close(ctx: Context, closure: Closure, evidence: AnswerEvidence, is_stored: bool) -> None:
    """Logs the close.

    The line repeats the chains, so that they outlive a store that never takes the receipt.
    """
    record = ctx.record
    line = {"side": record.side, "agent": record.agent.name if record.agent else ""}
    line |= {"request_id": record.request_id, "outcome": record.outcome}
    causes = closure.cause, "" if is_stored else "the store failed to take the receipt"
    if detail := "; ".join(filter(None, causes)):
        line["detail"] = detail
    level = logging.INFO if is_stored else logging.WARNING
    logs.emit(level, "websocket closed", {**line, "code": int(closure.code), **evidence})
