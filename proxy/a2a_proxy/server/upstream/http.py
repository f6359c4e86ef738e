"""Requests to agents. Each is sent once, and a failure says whether any of it left."""

import asyncio
from functools import lru_cache
from typing import TYPE_CHECKING

from yarl import URL

from a2a_proxy.config.models import Limits
from a2a_proxy.server.upstream import failures
from a2a_proxy.server.upstream.connection import Connection, NotHttp
from a2a_proxy.server.upstream.pool import Origin, Pool
from a2a_proxy.wire import answers
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.refusal import INVALID_REQUEST, malformed
from a2a_proxy.wire.sse import Splitter
from a2a_proxy.wire.traffic import Binding, Event, Reply, Request, Trust, sort_headers

if TYPE_CHECKING:
    from a2a_proxy.server.upstream.grpc import Channels


class AgentClient:
    """Sends HTTP requests itself, and hands gRPC calls to its channels."""

    def __init__(self, pool: Pool, channels: "Channels | None", limits: Limits) -> None:
        self._pool = pool
        self._channels = channels
        self._limits = limits

    async def send(self, to: Interface, request: Request, trust: Trust, timeout: float) -> Reply:
        if to.binding is Binding.GRPC:
            assert self._channels
            return await self._channels.send(to, request, trust, timeout, self._limits)
        origin, host, path = _parts(to.upstream, to.trusted)
        head, deadline = _head(request, trust, host, path), self._pool.clock() + timeout
        connection = await self._pool.take(origin, self._limits.connect)
        reply = None
        try:
            connection.send(head, request.body)
            while not connection.status:
                await connection.wait(deadline)
            reply = _opening(connection, to.binding, request.method)
            if reply.status < 300 and reply.headers.get("Content-Type", "").lower().startswith(
                "text/event-stream"
            ):
                reply.source = _Events(connection, self._limits)
            else:
                reply.body = await self._body(connection, deadline)
            return reply
        except TimeoutError:
            raise failures.timed_out(timeout) from None
        except NotHttp:
            raise answers.invalid("its answer is not HTTP, or its headers are too large") from None
        except ConnectionError:
            raise failures.broke() from None
        finally:
            if not (reply and reply.source):
                self._pool.give_back(origin, connection)

    async def _body(self, connection: Connection, deadline: float) -> bytes:
        chunks: list[bytes] = []
        size, limit = 0, self._limits.reply
        while True:
            chunks += (arrived := connection.take())
            if (size := size + sum(map(len, arrived))) > limit:
                raise answers.invalid(f"its answer is larger than limits.reply, {limit} bytes")
            if connection.complete:
                return b"".join(chunks)
            await connection.wait(deadline)


class _Events:
    __slots__ = ("_clock", "_connection", "_heard", "_limits", "_splitter", "ending")

    def __init__(self, connection: Connection, limits: Limits) -> None:
        self._connection = connection
        self._limits = limits
        self._splitter = Splitter(limits.reply)
        self._clock = asyncio.get_running_loop().time
        self._heard = self._clock()
        self.ending = Reply(0)

    async def read(self) -> list[Event]:
        """Gives a keep-alive comment when the caller has had nothing for limits.keepalive."""
        connection, limits, now = self._connection, self._limits, self._clock()
        ping_at = now + limits.keepalive
        while True:
            if chunks := connection.take():
                self._heard = self._clock()
                if events := self._splitter.feed(b"".join(chunks)):
                    return events
            if connection.complete:
                return self._splitter.finish()
            silent_at = self._heard + limits.stream_idle
            try:
                await connection.wait(min(ping_at, silent_at))
            except TimeoutError:
                if silent_at <= ping_at:
                    raise failures.fell_silent(limits.stream_idle) from None
                return [self._splitter.keepalive()]
            except (NotHttp, ConnectionError):
                raise failures.broke() from None

    def close(self) -> None:
        self._connection.close()


@lru_cache(maxsize=4096)
def _parts(url: URL, trusted: bool) -> tuple[Origin, str, str]:
    origin = Origin(url.raw_host or "", url.port or 0, url.scheme == "https", trusted)
    return origin, url.host_port_subcomponent or "", url.raw_path


def _head(request: Request, trust: Trust, host: str, path: str) -> bytes:
    target = path.rstrip("/") + request.path if request.path else path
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
    return head.encode() + b"\r\n\r\n"


def _opening(connection: Connection, binding: Binding, method: str) -> Reply:
    try:
        received = [(name.decode(), value.decode().rstrip(" \t")) for name, value in connection.headers]
    except UnicodeDecodeError:
        raise answers.invalid("a header of its answer is not UTF-8") from None
    (headers, trust), connection.headers = sort_headers(received), []
    if method == "HEAD":  # the one length that the listener cannot work out again
        headers.extend([pair for pair in received if pair[0].lower() == "content-length"])
    if headers.get("Content-Encoding", "identity") != "identity" and (
        binding is not Binding.HTTP or "event-stream" in headers.get("Content-Type", "").lower()
    ):
        raise answers.invalid("it compressed its answer, against Accept-Encoding: identity")
    phrase = connection.phrase.decode("latin-1")
    return Reply(
        connection.status, headers, b"", trust, phrase if phrase.isascii() and phrase.isprintable() else None
    )
