"""The spans of one request: a server span, and under it a client span for each attempt to send it on."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from a2a_proxy.telemetry import conventions
from a2a_proxy.telemetry.conventions import Attributes, Ending
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import UNKNOWN
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Binding, Event, Reply, Request, Source

if TYPE_CHECKING:
    from a2a_proxy.telemetry.traces import Tracer


class Spans:
    def __init__(self, tracer: "Tracer", call: Call, received: Attributes) -> None:
        self._tracer = tracer
        self._call = call
        self.sent = call  # A translated call leaves in another form.
        self._received = received
        self._span = tracer.start_server(call.request.headers, received)
        self._attempts = 0
        self._last: _ClientSpan | None = None

    async def attempt(
        self, to: Interface, request: Request, send: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        """Sends the request under a client span, which ends with the answer or with its stream."""
        request = replace(request, headers=request.headers.copy())
        attributes = conventions.sent(self.sent, to, request, self._attempts)
        span = self._tracer.start_client(self._span, request.headers, attributes)
        self._attempts += 1
        self._last = client = _ClientSpan(to.binding, partial(self._tracer.end, span))
        try:
            reply = await send(request)
        except BaseException as error:
            client.failed(error)
            client.end()
            raise
        client.answered(reply)
        if reply.source:
            reply.source = _TracedSource(reply.source, client)
        else:
            client.end()
        return reply

    def end(self, fields: Mapping[str, Any], ending: Ending, leads_to_peers: bool) -> str:
        """Ends the server span with the log line's fields, and returns the trace's id."""
        call, attributes = self._call, dict(self._received)
        if call.binding is Binding.JSONRPC and call.is_read and call.request.method == "POST":
            attributes |= conventions.jsonrpc(call)
        # A request that matches no route may be read as JSON-RPC too, for the id that its refusal repeats.
        is_routed = self._attempts or "method" in fields or call.binding is not Binding.JSONRPC
        if "url.path" in attributes and call.operation is not UNKNOWN and is_routed:
            attributes["http.route"] = conventions.route(call, attributes["url.path"], leads_to_peers)
        if "rpc.method" not in attributes:
            ending = ending._replace(rpc_code=0)
        elif self._last and self.sent.binding is call.binding and not ending.rpc_code:
            ending = ending._replace(rpc_code=self._last.ending.rpc_code)
        self._span.update_name(conventions.name(attributes))
        attributes |= conventions.ended(call.binding, ending, is_server=True)
        attributes |= {f"a2a.{name}": value for name, value in fields.items()}
        self._tracer.end(self._span, attributes, fields["outcome"] if "detail" in fields else "")
        return f"{self._span.get_span_context().trace_id:032x}"


class _ClientSpan:
    """Gathers how an attempt ends."""

    def __init__(self, binding: Binding, end: Callable[[Attributes], None]) -> None:
        self._binding = binding
        self._end: Callable[[Attributes], None] | None = end
        self.ending = Ending()

    def answered(self, reply: Reply) -> None:
        """A gRPC stream has its status only at its end."""
        if not (reply.source and self._binding is Binding.GRPC):
            self.ending = Ending(reply.status)
        self.read(reply.body)

    def read(self, data: bytes) -> None:
        if self._binding is Binding.JSONRPC and (code := conventions.error_code(data)):
            self.ending = self.ending._replace(rpc_code=code)

    def finished(self, ending: Reply) -> None:
        if self._binding is Binding.GRPC:
            self.ending = Ending(ending.status)

    def failed(self, error: BaseException) -> None:
        """An attempt that is cancelled, since its caller has left, is no error."""
        if isinstance(error, Exception):
            failure = error.reason.value if isinstance(error, Refusal) else type(error).__qualname__
            self.ending = self.ending._replace(failure=failure)

    def end(self) -> None:
        end, self._end = self._end, None
        if end:
            end(conventions.ended(self._binding, self.ending, is_server=False))


class _TracedSource:
    def __init__(self, source: Source, client: _ClientSpan) -> None:
        self._source = source
        self._client = client
        self.ending = source.ending

    async def read(self) -> list[Event]:
        try:
            events = await self._source.read()
        except Refusal as refusal:
            self._client.failed(refusal)
            raise
        self.ending = self._source.ending
        for event in events:
            self._client.read(event.data or b"")
        if not events:
            self._client.finished(self.ending)
        return events

    def close(self) -> None:
        self._source.close()
        self._client.end()
