"""The gRPC end of the inbound and outbound listeners."""

import asyncio
import ssl
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc

from a2a_proxy.config.models import Limits, Tls
from a2a_proxy.config.values import Address
from a2a_proxy.directory.client import MAX_HEADER
from a2a_proxy.pipeline.context import REQUEST_ID, Context, new_context
from a2a_proxy.pipeline.limits.memory import SMALL_BODY, Share
from a2a_proxy.pipeline.limits.spool import Unsent
from a2a_proxy.pipeline.record import Side
from a2a_proxy.pipeline.run import run
from a2a_proxy.server import grpc_metadata
from a2a_proxy.server.clients import UNKNOWN
from a2a_proxy.server.grpc_arrivals import Arrivals
from a2a_proxy.server.listeners import grpc_health
from a2a_proxy.server.listeners.tls import Pems, client_ca_file
from a2a_proxy.server.state import ServerState, check_size, too_slow
from a2a_proxy.wire.operations import BY_GRPC_METHOD
from a2a_proxy.wire.refusal import INVALID_REQUEST, malformed
from a2a_proxy.wire.traffic import PROOF, REFUSAL, TARGET, Binding, Event, Headers, Reply, Request, Trust

MAX_BASE_PORTS = 64
VERIFIED_SECONDS = 600  # A channel's client certificate is verified again after about this long.
SLACK = 64 * 1024  # a message this far past limits.body gets our refusal, and a larger one gets gRPC's

_CODES = {code.value[0]: code for code in grpc.StatusCode}


class GrpcSocket(grpc.GenericRpcHandler):
    def __init__(self, state: ServerState, side: Side, tls: Tls | None, base: str = "") -> None:
        """Every call is taken to be for `base`, if there is one."""
        self._state = state
        self._side = side
        self._base = base
        # grpcio either requires a client's certificate or does not ask for one.
        self._requires_certificate = client_ca_file(tls) is not None
        limits = state.runtime.config.limits
        most_calls = min(2 * limits.calls + 1000, 2**31 - 1)
        options = {
            "grpc.so_reuseport": 0,
            "grpc.max_receive_message_length": min(limits.body + SLACK, 2**31 - 1),
            "grpc.max_metadata_size": 2 * MAX_HEADER,
            # With the probe, grpcio would take megabytes of each message that nobody has asked it for.
            "grpc.http2.bdp_probe": 0,
            # Past these, grpcio would cancel the calls of a burst before the proxy has seen them.
            "grpc.server.max_pending_requests": most_calls,
            "grpc.server.max_pending_requests_hard_limit": most_calls,
            "grpc.server_max_unrequested_time_in_server": 3600,
            # A client may ping as often as its agent would let it, with calls or without.
            "grpc.keepalive_permit_without_calls": 1,
            "grpc.http2.max_ping_strikes": 0,
        }
        if self._requires_certificate:  # Calls under way go on, and new ones get a new handshake.
            options["grpc.max_connection_age_ms"] = int(VERIFIED_SECONDS * 1000)
        self._server = grpc.aio.server(
            handlers=[self], options=list(options.items()), maximum_concurrent_rpcs=most_calls
        )
        self.use(tls)

    def use(self, tls: Tls | None) -> None:
        self._certificate: Any = None
        if tls:
            key, chain, client_cas = Pems.read(tls)
            self._certificate = grpc.ssl_server_certificate_configuration([(key, chain)], client_cas)

    async def listen(self, address: Address) -> int:
        try:
            if self._certificate:
                credentials = grpc.dynamic_ssl_server_credentials(
                    self._certificate, lambda: self._certificate, self._requires_certificate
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
        self._leaving = asyncio.create_task(self._server.stop(self._state.runtime.config.limits.drain + 5))

    async def close(self) -> None:
        await self._server.stop(0.5)

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        """On the wire one message is a stream of one, so one kind of handler serves every method."""
        method = handler_call_details.method
        if method == grpc_health.METHOD and self._side == "inbound":
            return grpc.stream_stream_rpc_method_handler(partial(grpc_health.check, self._state))
        return (
            grpc.stream_stream_rpc_method_handler(partial(self._handle, method))
            if method in BY_GRPC_METHOD
            else None
        )

    async def _handle(self, method: str, _messages: object, context: Any) -> None:
        headers, trust = grpc_metadata.read(context.invocation_metadata())
        request = Request("POST", method, "", headers, trust, b"", context.time_remaining())
        state, certificate = self._state, _client_certificate(context) if self._requires_certificate else None
        client = state.client(self._side, request, _client_address(context.peer()), certificate)
        permit = state.permit()
        sink = _GrpcSink(context, permit.memory, state.runtime.config.limits)
        if self._base and not trust.get(TARGET):
            trust[TARGET] = self._base
        ctx = new_context(state.runtime, self._side, request, Binding.GRPC, sink, permit, client)
        try:
            reply = await run(ctx, partial(_receive, state.grpc_arrivals, context))
            if not ctx.record.opened:
                await sink.open(reply)
                await sink.write([] if reply.status else [Event(b"", reply.take_body())])
        except ConnectionError:
            context.set_code(grpc.StatusCode.CANCELLED)
            return
        finally:
            permit.release()
        # Clients show only the trailers of a failed call.
        last = {name: value for name, value in reply.trust.items() if ctx.record.opened or name == REFUSAL}
        last |= sink.to_repeat
        own = Headers({REQUEST_ID: ctx.record.request_id} if reply.status else {})
        theirs = tuple(pair for pair in reply.trailers if pair[0] not in own)
        context.set_trailing_metadata(theirs + grpc_metadata.written(own, last))
        context.set_code(_CODES[reply.status])
        context.set_details(reply.phrase or "")


class BasePorts:
    """A2A 0.3 over gRPC has no path and no tenant, so on loopback each base URL gets a port of its own."""

    def __init__(self, state: ServerState, host: str) -> None:
        self._state = state
        self._host = host
        self._addresses: dict[str, str] = {}
        self._sockets: list[GrpcSocket] = []
        self._opening = asyncio.Lock()

    async def open(self, base: str) -> str | None:
        if base.startswith("/t/"):  # any process could use a port that stood for a token
            base = "/" + base.split("/", 3)[3]
        async with self._opening:
            if base not in self._addresses and len(self._sockets) < MAX_BASE_PORTS:
                self._sockets.append(socket := GrpcSocket(self._state, "outbound", None, base))
                self._addresses[base] = str(Address(self._host, await socket.listen(Address(self._host, 0))))
        return self._addresses.get(base)

    async def close(self) -> None:
        await asyncio.gather(*(socket.close() for socket in self._sockets))


async def _receive(arrivals: Arrivals, context: Any, ctx: Context) -> None:
    limits, memory = ctx.runtime.config.limits, ctx.permit.memory
    try:
        body = await arrivals.read(context.read(), limits.request)
    except TimeoutError:
        raise too_slow(limits.request) from None
    if body is grpc.aio.EOF:
        raise malformed("the call has no message; send one", INVALID_REQUEST)
    check_size(len(body), limits.body)
    memory.add_received(len(body))
    ctx.call.request.body = body
    ctx.permit.acquire_call()


def _client_address(peer: str) -> str:
    """Takes the IP address out of gRPC's `ipv4:192.0.2.7:50000` or `ipv6:%5B::1%5D:50000`."""
    return unquote(peer.partition(":")[2].rpartition(":")[0]).strip("[]") or UNKNOWN


def _client_certificate(context: Any) -> bytes:
    return ssl.PEM_cert_to_DER_cert(context.auth_context()["x509_pem_cert"][0].decode())


class _GrpcSink:
    """Writes one answer.

    On a busy event loop, grpcio's client drops the initial metadata of an answer that has no message. So
    until a message is written, the answer's proof is kept in `to_repeat`, for the trailers.
    """

    def __init__(self, context: Any, memory: Share, limits: Limits) -> None:
        self._context = context
        self._memory = memory
        self._limits = limits
        self.to_repeat: Trust = {}

    async def open(self, reply: Reply) -> None:
        if PROOF in reply.trust:
            self.to_repeat[PROOF] = reply.trust[PROOF]
        metadata = grpc_metadata.written(reply.headers, reply.trust)
        await _sent(self._context.send_initial_metadata(metadata), self._limits.stream_idle)

    async def write(self, events: list[Event]) -> None:
        for event in events:
            if event.data is None:
                continue
            self.to_repeat.clear()
            if len(event.data) <= SMALL_BODY:
                await _sent(self._context.write(event.data), self._limits.stream_idle)
                continue
            with Unsent(event.data, self._memory) as unsent:
                event.raw, event.data = b"", None
                await self._write_large(unsent)

    async def _write_large(self, unsent: Unsent) -> None:
        """grpcio keeps a copy of a whole message until the caller has taken it, however long that takes.

        So while memory is short, it gets one large message at a time, and the others wait on disk. Its
        reader then has only `limits.request` to take it.
        """
        memory, budget = self._memory, self._memory.budget
        seconds = min(self._limits.stream_idle, self._limits.response)
        if not budget.keeping.admits(memory):
            await unsent.make_way()
            await budget.keeping.wait(memory)
        memory.set_answer(2 * unsent.size)
        budget.reading.update(leaving=memory)
        if not budget.keeping.is_open:
            seconds = min(seconds, self._limits.request)
        await _sent(self._context.write(await unsent.read(unsent.size)), seconds)


async def _sent(sending: Any, seconds: float) -> None:
    try:
        async with asyncio.timeout(seconds):
            await sending
    except (TimeoutError, grpc.aio.BaseError):
        raise ConnectionAbortedError from None
