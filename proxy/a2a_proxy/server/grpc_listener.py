"""The gRPC end of the inbound and outbound listeners."""

import asyncio
from functools import partial
from typing import Any

import grpc

from a2a_proxy.config.models import Tls
from a2a_proxy.config.values import Address
from a2a_proxy.directory.client import MAX_HEADER
from a2a_proxy.pipeline import exit
from a2a_proxy.pipeline.exchange import REQUEST_ID, Exchange, Side
from a2a_proxy.server import grpc_metadata
from a2a_proxy.server.front import Front, Share, too_slow
from a2a_proxy.wire.operations import BY_GRPC_METHOD
from a2a_proxy.wire.refusal import INVALID_REQUEST, malformed
from a2a_proxy.wire.traffic import REFUSAL, Binding, Event, Headers, Reply, Request

MAX_DOORS = 64
SLACK = 64 * 1024  # a message this far past limits.body gets our refusal, and a larger one gets gRPC's

_CODES = {code.value[0]: code for code in grpc.StatusCode}


class GrpcSocket(grpc.GenericRpcHandler):
    def __init__(self, front: Front, side: Side, tls: Tls | None, base: str = "") -> None:
        """Every call is taken to be for `base`, if there is one."""
        self._front = front
        self._side = side
        self._base = base
        limits = front.runtime.config.limits
        options = {
            "grpc.so_reuseport": 0,
            "grpc.max_receive_message_length": min(limits.body + SLACK, 2**31 - 1),
            "grpc.max_metadata_size": 2 * MAX_HEADER,
        }
        self._server = grpc.aio.server(
            handlers=[self], options=list(options.items()), maximum_concurrent_rpcs=2 * limits.calls + 100
        )
        self.use(tls)

    def use(self, tls: Tls | None) -> None:
        pair = (tls.key_file.read_bytes(), tls.cert_file.read_bytes()) if tls else None
        self._certificate: Any = grpc.ssl_server_certificate_configuration([pair]) if pair else None

    async def listen(self, address: Address) -> int:
        try:
            if self._certificate:
                credentials = grpc.dynamic_ssl_server_credentials(
                    self._certificate, lambda: self._certificate
                )
                port = self._server.add_secure_port(str(address), credentials)
            else:
                port = self._server.add_insecure_port(str(address))
        except RuntimeError:
            raise OSError(0, "it is in use, or is not an address of this machine") from None
        await self._server.start()
        return port

    def refuse_new(self) -> None:
        """Tells each channel to go elsewhere. Calls under way go on, until `close`."""
        self._leaving = asyncio.create_task(self._server.stop(self._front.runtime.config.limits.drain + 5))

    async def close(self) -> None:
        await self._server.stop(0.5)

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        """On the wire one message is a stream of one, so one kind of handler serves every method."""
        method = handler_call_details.method
        return (
            grpc.stream_stream_rpc_method_handler(partial(self._handle, method))
            if method in BY_GRPC_METHOD
            else None
        )

    async def _handle(self, method: str, _messages: object, context: Any) -> None:
        headers, trust = grpc_metadata.read(context.invocation_metadata())
        request = Request("POST", method, "", headers, trust, b"", context.time_remaining())
        runtime, share = self._front.runtime, Share(self._front)
        sink = _Sink(context, runtime.config.limits.stream_idle)
        exchange = Exchange(runtime, self._side, request, Binding.GRPC, sink, self._base)
        try:
            reply = await exit.run(exchange, partial(_receive, context, share))
            if not exchange.opened:
                await sink.open(reply)
                await sink.write([] if reply.status else [Event(reply.body, reply.body)])
        except ConnectionError:
            context.set_code(grpc.StatusCode.CANCELLED)
            return
        finally:
            share.release()
        # Clients show only the trailers of a failed call.
        last = {name: value for name, value in reply.trust.items() if exchange.opened or name == REFUSAL}
        own = Headers({REQUEST_ID: exchange.id} if reply.status else {})
        theirs = tuple(pair for pair in reply.trailers if pair[0] not in own)
        context.set_trailing_metadata(theirs + grpc_metadata.written(own, last))
        context.set_code(_CODES[reply.status])
        context.set_details(reply.phrase or "")


class Doors:
    """A2A 0.3 over gRPC has no path and no tenant, so on loopback each base URL gets a port of its own."""

    def __init__(self, front: Front, host: str) -> None:
        self._front = front
        self._host = host
        self._addresses: dict[str, str] = {}
        self._sockets: list[GrpcSocket] = []
        self._opening = asyncio.Lock()

    async def open(self, base: str) -> str | None:
        if base.startswith("/t/"):  # any process could use a port that stood for a token
            base = "/" + base.split("/", 3)[3]
        async with self._opening:
            if base not in self._addresses and len(self._sockets) < MAX_DOORS:
                self._sockets.append(socket := GrpcSocket(self._front, "outbound", None, base))
                self._addresses[base] = str(Address(self._host, await socket.listen(Address(self._host, 0))))
        return self._addresses.get(base)

    async def close(self) -> None:
        await asyncio.gather(*(socket.close() for socket in self._sockets))


async def _receive(context: Any, share: Share, exchange: Exchange) -> Reply:
    seconds = exchange.runtime.config.limits.request
    try:
        async with asyncio.timeout(seconds):
            body = await context.read()
    except TimeoutError:
        raise too_slow(seconds) from None
    if body is grpc.aio.EOF:
        raise malformed("the call has no message; send one", INVALID_REQUEST)
    exchange.call.request.body = body
    share.hold(len(body))
    return await share.handle(exchange)


class _Sink:
    def __init__(self, context: Any, patience: float) -> None:
        self._context = context
        self._patience = patience

    async def open(self, reply: Reply) -> None:
        await self._sent(
            self._context.send_initial_metadata(grpc_metadata.written(reply.headers, reply.trust))
        )

    async def write(self, events: list[Event]) -> None:
        for event in events:
            if event.data is not None:
                await self._sent(self._context.write(event.data))

    async def _sent(self, sending: Any) -> None:
        try:
            async with asyncio.timeout(self._patience):
                await sending
        except (TimeoutError, grpc.aio.BaseError):
            raise ConnectionAbortedError from None
