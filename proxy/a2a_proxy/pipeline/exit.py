"""The one exit. Every path leaves through it, and is counted and logged here."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

from a2a_proxy.pipeline import info, relay
from a2a_proxy.pipeline.exchange import HEAVY, Exchange
from a2a_proxy.receipts.model import ANSWERED, CALLER_LEFT
from a2a_proxy.telemetry import logs
from a2a_proxy.wire import errors
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.traffic import Binding, Reply

Path = Callable[[Exchange], Awaitable[Reply]]


async def run(exchange: Exchange, path: Path) -> Reply:
    """Returns the reply to write or, if a stream was opened, how it ended."""
    tracer = exchange.runtime.services.tracer
    span = tracer and tracer.start(exchange.side, exchange.call.request.headers)
    fields: dict[str, Any] = {}
    if exchange.side == "outbound":
        exchange.decorate = partial(info.add, exchange, None, None)
    try:
        try:
            reply = await path(exchange)
        except Refusal as refusal:
            reply = await _refuse(exchange, refusal)
        except ConnectionError:
            raise
        except Exception as error:
            logs.log(logging.ERROR, "fault", request_id=exchange.id, error=logs.where(error))
            advice = "the proxy has a fault, and the agent may have acted; report this X-Request-Id"
            reply = await _refuse(exchange, Refusal(Reason.INTERNAL_ERROR, advice))
        if not exchange.opened:
            exchange.stamp(reply)
            fields["status"] = reply.status
        return reply
    except (asyncio.CancelledError, ConnectionError):
        if exchange.witness:
            exchange.witness.caller_left()
        else:
            exchange.outcome = CALLER_LEFT
        raise
    finally:
        _report(exchange, fields, span)
        exchange.witness = exchange.decorate = exchange.refusal = (
            None  # frees the bodies without the collector
        )


async def _refuse(exchange: Exchange, refusal: Refusal) -> Reply:
    call = exchange.call
    exchange.refusal, exchange.outcome = refusal, refusal.reason.value
    if refusal.address and exchange.side == "outbound":
        refusal.args = (f"{refusal} (tried {quoted(refusal.address)})",)
    if call.binding is Binding.JSONRPC and 0 < len(call.request.body) < HEAVY:
        with suppress(Refusal):  # to echo the id of a call that was refused before it was read
            await exchange.decode(call.binding, "")
    if exchange.opened:
        return await relay.break_off(exchange, refusal)
    return await relay.deliver(exchange, errors.reply(call, refusal))


def _report(exchange: Exchange, last: dict[str, Any], span: Any) -> None:
    services, call, side, outcome = exchange.runtime.services, exchange.call, exchange.side, exchange.outcome
    agent, ended = exchange.agent.name if exchange.agent else "", perf_counter()
    fields = {"side": side, "agent": agent, "outcome": outcome, **exchange.notes, **last}
    fields["request_id"], fields["ms"] = exchange.id, round((ended - exchange.started) * 1000, 2)
    level = logging.INFO
    if refusal := exchange.refusal:
        fields["detail"] = refusal.advice
        if refusal.address:
            fields["address"] = refusal.address
        level = logging.WARNING if refusal.status >= 500 else level
    if span and services.tracer:
        fields["trace_id"] = services.tracer.end(span, fields, refused=refusal is not None)
    if exchange.document:
        level = logging.DEBUG if exchange.document == "health" and outcome == ANSWERED else level
        logs.emit(level, "document", {"document": exchange.document, **fields})
        return
    seconds = (exchange.opened or ended) - exchange.started
    services.metrics.calls(side, agent, call.operation.name, call.binding.value, outcome).inc()
    services.metrics.duration(side, agent).observe(seconds)
    if would_refuse := fields.get("would_refuse"):
        services.metrics.audited.labels(agent, would_refuse).inc()
    peer = fields.get("caller" if side == "inbound" else "callee", "")
    services.stats.count(side, agent, peer, outcome, seconds)
    logs.emit(level, "call", fields)
