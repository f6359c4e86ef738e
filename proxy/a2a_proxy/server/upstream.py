"""Connections to agents. A request is sent once, and a failure says whether any of it left."""

import asyncio
import io
from time import monotonic
from typing import TYPE_CHECKING

import aiohttp
from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
from aiohttp.http import HttpProcessingError
from yarl import URL

from a2a_proxy.config.models import Limits
from a2a_proxy.directory import client as http
from a2a_proxy.directory.guard import FORBIDDEN, forbidden
from a2a_proxy.server import failures
from a2a_proxy.wire import answers
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.refusal import NotSent, Reason
from a2a_proxy.wire.sse import Splitter
from a2a_proxy.wire.traffic import Binding, Event, Reply, Request, Trust, is_writable, sort_headers

if TYPE_CHECKING:
    from a2a_proxy.server.grpc_upstream import Channels

LARGE = 1 << 20


class Upstream:
    def __init__(self, client: http.Client, channels: "Channels | None", limits: Limits) -> None:
        self._client = client
        self._channels = channels
        self._limits = limits

    async def send(self, to: Interface, request: Request, trust: Trust, timeout: float) -> Reply:
        if to.binding is Binding.GRPC:
            assert self._channels
            return await self._channels.send(to, request, trust, timeout, self._limits)
        headers, body = request.headers.copy(), request.body
        headers.extend(trust)
        headers["Accept-Encoding"] = "identity"
        try:
            async with asyncio.timeout(timeout):
                response = await self._client.session(to.trusted).request(
                    request.method,
                    _url(to, request),
                    headers=headers,
                    data=io.BytesIO(body) if len(body) > LARGE else body or None,
                    allow_redirects=False,
                    middlewares=None if request.method == "POST" else (_never_again,),
                )
                return await self._reply(response, to)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL) as error:
            if getattr(error, "errno", None) == FORBIDDEN:
                raise NotSent(Reason.ADDRESS_NOT_ALLOWED, forbidden(to.upstream.host).advice) from None
            raise failures.unreachable(http.cause(error)) from None
        except TimeoutError:
            raise failures.timed_out(timeout) from None
        except aiohttp.ClientResponseError:
            raise answers.invalid("its answer is not HTTP") from None
        except (aiohttp.ClientError, HttpProcessingError, OSError):
            raise failures.broke() from None

    async def _reply(self, response: ClientResponse, to: Interface) -> Reply:
        headers, trust = sort_headers(response.headers.items())
        phrase = response.reason if response.reason and response.reason.isascii() else None
        reply, limit = Reply(response.status, headers, b"", trust, phrase), self._limits.reply
        try:
            if not is_writable(headers):
                raise answers.invalid("a header of its answer is not UTF-8")
            streams = response.ok and headers.get("Content-Type", "").lower().startswith("text/event-stream")
            if headers.get("Content-Encoding", "identity") != "identity" and (
                streams or to.binding != Binding.HTTP
            ):
                raise answers.invalid("it compressed its answer, against Accept-Encoding: identity")
            if streams:
                reply.source = _Events(response, self._limits)
            elif (response.content_length or 0) > limit or (
                body := await http.read(response.content, limit)
            ) is None:
                raise answers.invalid(f"its answer is larger than limits.reply, {limit} bytes")
            else:
                reply.body = body
        except BaseException:
            response.close()
            raise
        return reply


class _Events:
    __slots__ = ("_heard", "_limits", "_response", "_said", "_splitter", "ending")

    def __init__(self, response: ClientResponse, limits: Limits) -> None:
        self._response = response
        self._limits = limits
        self._splitter = Splitter(limits.reply)
        self._heard = self._said = monotonic()
        self.ending = Reply(0)

    async def read(self) -> list[Event]:
        """Gives a keep-alive comment when the caller has had nothing for limits.keepalive."""
        content, limits = self._response.content, self._limits
        self._said = monotonic()
        while not content.at_eof():
            silent_at = self._heard + limits.stream_idle
            try:
                if not (chunk := content.read_nowait()):
                    async with asyncio.timeout(min(self._said + limits.keepalive, silent_at) - monotonic()):
                        chunk = await content.readany()
            except TimeoutError:
                if monotonic() + 0.01 >= silent_at:
                    raise failures.fell_silent(limits.stream_idle) from None
                return [self._splitter.keepalive()]
            except (aiohttp.ClientError, HttpProcessingError, OSError):
                raise failures.broke() from None
            self._heard = monotonic()
            if events := self._splitter.feed(chunk):
                return events
        return self._splitter.finish()

    def close(self) -> None:
        self._response.close()


def _url(to: Interface, request: Request) -> URL:
    if not request.path and not request.query:
        return to.upstream
    path = to.upstream.raw_path.rstrip("/") + request.path if request.path else to.upstream.raw_path
    url = to.upstream
    return URL.build(
        scheme=url.scheme, authority=url.raw_authority, path=path, query_string=request.query, encoded=True
    )


async def _never_again(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    """aiohttp would repeat a GET, PUT or DELETE on seeing one of these."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise failures.broke() from None
