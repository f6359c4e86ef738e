"""Creates the trace spans of a call. None of this runs without `traces`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.flight import Flight
from a2a_proxy.pipeline.runtime import Transport
from a2a_proxy.telemetry import conventions
from a2a_proxy.telemetry.conventions import Ending
from a2a_proxy.telemetry.spans import Spans
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.traffic import Reply, Request, Trust

if TYPE_CHECKING:
    from a2a_proxy.telemetry.traces import Tracer


def start(ctx: Context, tracer: "Tracer") -> Spans:
    call, listener = ctx.call, getattr(ctx.runtime.config, ctx.record.side)
    scheme = "https" if listener and listener.tls else "http"
    received = conventions.received(call.request, call.binding, scheme, ctx.host, ctx.client.address)
    ctx.flight.spans = spans = Spans(tracer, call, received)
    return spans


def end(ctx: Context, spans: Spans, line: Mapping[str, Any]) -> str:
    """Returns the trace's id."""
    record, refusal = ctx.record, ctx.record.refusal
    ending = Ending(
        record.final_status or record.status,
        refusal.code if refusal else 0,
        record.outcome if refusal and refusal.code and record.opened else "",
    )
    leads_to_peers = record.side == "outbound" or bool(record.agent and record.agent.gateway)
    return spans.end(line, ending, leads_to_peers)


class TracedTransport:
    """Gives each request that it sends a client span."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def send(
        self, to: Interface, request: Request, trust: Trust, timeout: float, flight: Flight
    ) -> Reply:
        if not flight.spans:
            return await self._transport.send(to, request, trust, timeout, flight)
        return await flight.spans.attempt(
            to, request, lambda traced: self._transport.send(to, traced, trust, timeout, flight)
        )
