"""Requests to agents. Each is sent once, and a failure says whether any of it left."""

import asyncio
from functools import lru_cache
from http import HTTPStatus
from io import BytesIO
from typing import TYPE_CHECKING

from yarl import URL

from a2a_proxy.config.egress import Egress, EgressProxy
from a2a_proxy.config.models import Limits
from a2a_proxy.directory import causes
from a2a_proxy.directory.client import UNCACHED
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.flight import Flight
from a2a_proxy.pipeline.limits.memory import SMALL_BODY, Share
from a2a_proxy.server.upstream import failures
from a2a_proxy.server.upstream.connection import Connection, NotHttp
from a2a_proxy.server.upstream.deadline import Deadline
from a2a_proxy.server.upstream.dialer import Origin
from a2a_proxy.server.upstream.inflated import Inflated
from a2a_proxy.server.upstream.pool import Pool
from a2a_proxy.wire import answers, framing, handles
from a2a_proxy.wire.compression import Inflater, Undecodable
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.refusal import INVALID_REQUEST, Refusal, malformed
from a2a_proxy.wire.sse import Splitter
from a2a_proxy.wire.traffic import PROOF, SWITCHING, Binding, Event, Reply, Request, Trust, sort_headers

if TYPE_CHECKING:
    from a2a_proxy.server.upstream import handshake
    from a2a_proxy.server.upstream.grpc import Channels
else:
    handshake = LazyModule("a2a_proxy.server.upstream.handshake")

# After a larger body, uvicorn runs the connection's later requests in that request's context. Under
# OpenTelemetry they would pass on its handle, and so be made for its user.
_LARGEST_BODY_THAT_LEAVES_NO_CONTEXT = 64 * 1024


class AgentClient:
    """Sends HTTP requests itself, and hands gRPC calls to its channels."""

    def __init__(
        self, pool: Pool, channels: "Channels | None", limits: Limits, egress: Egress | None
    ) -> None:
        self._egress = egress
        self._pool = pool
        self._channels = channels
        self._limits = limits

    async def send(
        self, to: Interface, request: Request, trust: Trust, timeout: float, flight: Flight
    ) -> Reply:
        if to.binding is Binding.GRPC:
            assert self._channels
            return await self._channels.send(to, request, trust, timeout, flight, self._limits)
        origin, host, path = _parts(to.upstream, to.trusted, to.address)
        egress = self._egress.via(to.upstream) if self._egress and not to.direct else None
        if egress or request.key_pair:
            origin = origin._replace(key_pair=request.key_pair, egress=egress)
        is_handshake = bool(request.upgrade) and to.binding is Binding.HTTP
        # It reads the request, where otherwise it tunnels. Few egress proxies would pass an upgrade on.
        forwarder = None if origin.secure or is_handshake else egress
        head = _head(handshake.offered(request) if is_handshake else request, trust, host, path, forwarder)
        deadline = Deadline(flight, timeout, self._pool.clock)
        connection = await self._pool.take(origin, self._limits.connect, is_handshake and bool(egress))
        reply = None
        try:
            flight.sending(len(request.body) if origin.secure else 0)
            connection.send(head, request.body, is_handshake)
            while not connection.status:
                await _more(connection, deadline)
            if len(request.body) > _LARGEST_BODY_THAT_LEAVES_NO_CONTEXT and handles.CONTEXT in trust:
                connection.reusable = False
            if forwarder:
                _check_forwarded(connection, flight)
            if connection.status == SWITCHING:
                handshake.check_accepted(connection)
                reply = _opening(connection, request.method)
                reply.source = handshake.upgraded(connection, flight.memory.budget, self._limits.reply)
                return reply
            reply = _opening(connection, request.method)
            streams = framing.is_stream(to.binding, reply)
            # A service's compressed file is its own affair, since nothing here reads it.
            inflater = _inflater(reply) if streams or to.binding is not Binding.HTTP else None
            body = Inflated(connection, inflater) if inflater else connection
            if not streams and framing.may_be_unlabelled(to.binding, reply):
                while body.ahead < framing.ENOUGH and not body.complete:
                    await _more(body, deadline)
                streams = framing.starts_as_events(body.peek(framing.ENOUGH))
            if streams:
                reply.source = _Events(body, flight.memory, self._limits)
            else:
                if body.complete and body.ahead <= min(SMALL_BODY, self._limits.reply):
                    reply.body = b"".join(body.take())
                else:
                    reply.body = await self._body(body, deadline, flight.memory)
                if inflater:
                    inflater.finish()
            return reply
        except NotHttp:
            raise answers.invalid("its answer is not HTTP, or its headers are too large") from None
        except Undecodable as error:
            raise answers.invalid(str(error)) from None
        except ConnectionError:
            if connection.refused_certificate:
                raise _not_delivered(flight, connection.refused_certificate) from None
            is_suspect = origin.secure and origin.key_pair and connection.is_new
            raise failures.broke(causes.MAY_REFUSE_CERTIFICATE if is_suspect else "") from None
        finally:
            if not (reply and reply.source):
                self._pool.give_back(origin, connection)

    async def _body(self, connection: Connection | Inflated, deadline: Deadline, memory: Share) -> bytes:
        """While memory is short, a large body is left unread, which holds its agent back."""
        limit, gate, earlier = self._limits.reply, memory.budget.reading, memory.answer
        with BytesIO() as body:
            while True:
                if (size := body.tell() + connection.ahead) > limit:
                    raise answers.invalid(f"its answer is larger than limits.reply, {limit} bytes")
                if size > SMALL_BODY:
                    if not gate.admits(memory):
                        await deadline.paused(gate.wait(memory))
                        continue
                    memory.set_answer(earlier + size)
                body.writelines(connection.take())
                if connection.complete:
                    return body.getvalue()  # This makes no copy.
                await _more(connection, deadline)


async def _more(connection: Connection | Inflated, deadline: Deadline) -> None:
    try:
        await connection.wait(deadline.at)
    except TimeoutError:
        deadline.passed()


class _Events:
    __slots__ = ("_clock", "_connection", "_heard", "_limits", "_memory", "_splitter", "ending")

    def __init__(self, connection: Connection | Inflated, memory: Share, limits: Limits) -> None:
        self._connection = connection
        self._memory = memory
        self._limits = limits
        self._splitter = Splitter(limits.reply)
        self._clock = asyncio.get_running_loop().time
        self._heard = self._clock()
        self.ending = Reply(0)

    async def read(self) -> list[Event]:
        """Gives a keep-alive comment when the caller has had nothing for limits.keepalive."""
        connection, limits, splitter = self._connection, self._limits, self._splitter
        ping_at = self._clock() + limits.keepalive
        if self._memory.answer:  # The events that were counted have been written.
            self._count(splitter.pending)
        while True:
            if connection.ahead:
                if splitter.pending + connection.ahead > SMALL_BODY and not await self._room(ping_at):
                    return [splitter.keepalive()]
                self._heard = self._clock()
                if events := splitter.feed(b"".join(connection.take())):
                    return events
            if connection.complete:
                return splitter.finish()
            silent_at = self._heard + limits.stream_idle
            try:
                await connection.wait(min(ping_at, silent_at))
            except TimeoutError:
                if silent_at <= ping_at:
                    raise failures.fell_silent(limits.stream_idle) from None
                return [splitter.keepalive()]
            except Undecodable as error:
                raise answers.invalid(str(error)) from None
            except (NotHttp, ConnectionError):
                raise failures.broke() from None

    def close(self) -> None:
        self._connection.close()

    async def _room(self, until: float) -> bool:
        """Waits for room for what has come, and counts it. Returns False if there is none by then."""
        memory, gate = self._memory, self._memory.budget.reading
        if not gate.admits(memory):
            try:
                async with asyncio.timeout_at(until):
                    await gate.wait(memory)
            except TimeoutError:
                return False
        self._count(self._splitter.pending + self._connection.ahead)
        return True

    def _count(self, size: int) -> None:
        """An event holds its bytes twice: as they came, and as its data."""
        self._memory.set_answer(2 * size if size > SMALL_BODY else 0)


@lru_cache(maxsize=4096)
def _parts(url: URL, trusted: bool, address: str) -> tuple[Origin, str, str]:
    origin = Origin(url.raw_host or "", url.port or 0, url.scheme == "https", trusted, address=address)
    return origin, url.host_port_subcomponent or "", url.raw_path


def _head(request: Request, trust: Trust, host: str, path: str, forwarder: EgressProxy | None) -> bytes:
    target = path.rstrip("/") + request.path if request.path else path
    if forwarder:
        target, trust = f"http://{host}/{target.removeprefix('/')}", trust | forwarder.headers | UNCACHED
    lines = [
        f"{request.method} {target}{request.query and '?'}{request.query} HTTP/1.1",
        f"Host: {host}",
        "Accept-Encoding: identity",
        *map(": ".join, request.headers.items()),
        *map(": ".join, trust.items()),
    ]
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        lines.append(f"Content-Length: {len(request.body)}")
    head = "\r\n".join(lines)
    if not head.count("\r") == head.count("\n") == len(lines) - 1 or lines[0].count(" ") != 2:
        raise malformed("a header or the URL holds a line break or a space; encode it", INVALID_REQUEST)
    return head.encode(errors="surrogateescape") + b"\r\n\r\n"


def _check_forwarded(connection: Connection, flight: Flight) -> None:
    """Raises Refusal for what an egress proxy answers itself. Its pages may quote a request's credentials."""
    status, headers = connection.status, {name.lower(): value.lower() for name, value in connection.headers}
    # tinyproxy closes after each answer and does not say so, and the next call would race that.
    connection.reusable &= b"keep-alive" in headers.get(b"connection", headers.get(b"proxy-connection", b""))
    if status < 400 or PROOF.lower().encode() in headers:
        return
    if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        raise _not_delivered(flight, causes.refused_by_egress(status))
    is_page = status in (403, 500, 502, 503, 504) and b"html" in headers.get(b"content-type", b"")
    if is_page or b"x-squid-error" in headers:
        raise failures.error_page(status)


def _not_delivered(flight: Flight, cause: str) -> Refusal:
    """For a request that left, and was turned back before the agent could read it."""
    refusal, flight.is_sent = failures.unreachable(cause), False
    return refusal.again() if flight.is_abandoned else refusal  # The copy is no NotSent, so none follows it.


def _opening(connection: Connection, method: str) -> Reply:
    """A header's bytes that are not UTF-8 are kept as surrogates, which the listener writes back."""
    received = [
        (name.decode(), value.decode(errors="surrogateescape").rstrip(" \t"))
        for name, value in connection.headers
    ]
    (headers, trust), connection.headers = sort_headers(received), []
    if method == "HEAD":  # the one length that the listener cannot work out again
        headers.extend([pair for pair in received if pair[0].lower() == "content-length"])
    phrase = connection.phrase.decode("latin-1")
    return Reply(
        connection.status, headers, b"", trust, phrase if phrase.isascii() and phrase.isprintable() else None
    )


def _inflater(reply: Reply) -> Inflater | None:
    """Also drops the headers that describe the body as it was compressed. Raises Undecodable."""
    if "Content-Encoding" not in reply.headers:
        return None
    if inflater := Inflater.of(reply.headers.popall("Content-Encoding")):
        for name in ("Content-Digest", "Repr-Digest", "Digest", "Content-MD5"):
            reply.headers.popall(name, None)
    return inflater
