"""Fetches small documents with aiohttp, overriding the defaults that are wrong for a proxy."""

import asyncio
import errno
import json
import ssl
from codecs import BOM_UTF8
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import aiohttp
import orjson
from cachetools import LRUCache
from multidict import CIMultiDict
from yarl import URL

from a2a_proxy import __version__
from a2a_proxy.config.models import Network
from a2a_proxy.directory import causes
from a2a_proxy.directory.causes import cause as cause
from a2a_proxy.directory.connector import TidyingConnector
from a2a_proxy.directory.guard import FORBIDDEN, Guard, forbidden
from a2a_proxy.wire.cards import members
from a2a_proxy.wire.compression import Inflater, Undecodable
from a2a_proxy.wire.key_pair import KeyPair
from a2a_proxy.wire.traffic import REFUSAL

IDLE_SECONDS = 1.5  # servers close idle connections after 2 s or more, and a POST that races that is lost
MAX_HEADER = 32 * 1024
MAX_DOCUMENT = 1 << 20
MAX_CERTIFICATES = 1024
MAX_QUOTED = 400  # of another proxy's refusal
USER_AGENT = f"a2a-trust-proxy/{__version__}"
# An egress proxy that caches must neither serve an old document, nor give one caller's answer to another.
UNCACHED = {"Cache-Control": "no-cache, no-store"}

_REDIRECTS = (301, 302, 303, 307, 308)


class FetchError(Exception):
    """Its text is the cause, and names no address."""

    def __init__(self, cause: str, status: int = 0, location: str = "", document: Any = None) -> None:
        super().__init__(cause)
        self.status = status  # 0 if there was no answer
        self.location = location  # of a redirect, as it was written
        self.document = document  # the JSON of an error, if `reads_errors` asked for it


class NotJson(FetchError):
    """The server has something else at that URL, such as a page for every path."""


class RefusedByProxy(FetchError):
    """The proxy in front of an agent has said why."""


class Client:
    def __init__(self, network: Network, connect_timeout: float) -> None:
        self.guard = Guard(network.allow, connect_timeout)
        self.ca_file, self.egress = network.ca_file, network.egress
        self._contexts: LRUCache[KeyPair | None, ssl.SSLContext] = LRUCache(MAX_CERTIFICATES)
        self._timeout = aiohttp.ClientTimeout(total=None, connect=connect_timeout, ceil_threshold=1e9)
        # The names that unproven callers give resolve in threads of their own, and hold up no peer's.
        self._strangers_guard = Guard(network.allow, connect_timeout)
        self._trusted = self._session()
        self._guarded, self._strangers = (
            self._session(resolver=guard, socket_factory=guard.open_socket)
            for guard in (self.guard, self._strangers_guard)
        )

    def tls(self, certificate: KeyPair | None = None) -> ssl.SSLContext:
        """Raises OSError. aiohttp shares a connection only among requests that have the same context."""
        if not (context := self._contexts.get(certificate)):
            context = ssl.create_default_context()
            if self.ca_file:
                context.load_verify_locations(self.ca_file)
            if certificate:
                try:
                    context.load_cert_chain(certificate.cert_file, certificate.key_file, password="")
                except OSError:
                    raise causes.Explained(causes.UNREADABLE_CERTIFICATE) from None
            self._contexts[certificate] = context
        return context

    async def json(
        self,
        url: URL,
        *,
        trusted: bool,
        timeout: float,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        limit: int = MAX_DOCUMENT,
        for_stranger: bool = False,
        certificate: KeyPair | None = None,
        direct: bool = False,
        address: str = "",
        reads_errors: bool = False,
    ) -> Any:
        """Fetches a small document. Raises FetchError, or Refusal for an address that is not allowed.

        It follows no redirect. `direct` is for the agents behind this proxy, and skips any egress proxy.
        An `address` is connected to in place of the URL's host, which still names the server.
        """
        sent = CIMultiDict(
            {"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": USER_AGENT}
        )
        sent.update(headers or {})
        guard, session = (
            (self._strangers_guard, self._strangers) if for_stranger else (self.guard, self._guarded)
        )
        egress, is_secure = None if direct else self.egress.via(url), url.scheme == "https"
        if trusted or egress:  # The egress proxy's own address is the config's.
            session = self._trusted
        if session.closed:
            raise FetchError("the proxy has closed its connections")
        options: dict[str, Any] = {"headers": sent, "data": body, "allow_redirects": False}
        if address:
            sent["Host"] = url.host_port_subcomponent or ""
            options["server_hostname"] = (url.raw_host or "").rstrip(".") if is_secure else None
            url = url.with_host(address)
        if egress and is_secure:
            options |= {"proxy": egress.url, "proxy_headers": {"User-Agent": USER_AGENT, **egress.headers}}
        elif egress:
            options["proxy"] = egress.url
            sent.update(egress.headers | UNCACHED)
        try:
            if is_secure or (egress and egress.secure):
                options["ssl"] = self.tls(certificate if is_secure else None)
            async with asyncio.timeout(timeout):
                if egress and not trusted:
                    await guard.check_for_egress(url.raw_host or "")
                async with session.request(method, url, **options) as reply:
                    if 200 <= reply.status < 300:
                        return await _document(reply, limit)
                    document = None
                    if reads_errors or REFUSAL in reply.headers:
                        with suppress(FetchError):
                            document = await _document(reply, limit)
                    raise _unsuccessful(reply, document, is_forwarded=bool(egress) and not is_secure)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if getattr(error, "errno", None) == FORBIDDEN:
                raise forbidden(url.host) from None
            raise _failure(error, is_secure, bool(egress)) from None

    async def close(self) -> None:
        for part in (self._trusted, self._guarded, self._strangers, self.guard, self._strangers_guard):
            await part.close()

    def _session(self, **options: Any) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=TidyingConnector(limit=0, keepalive_timeout=IDLE_SECONDS, **options),
            timeout=self._timeout,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent", "Content-Type"),
            auto_decompress=False,
            max_field_size=MAX_HEADER,
        )


async def read(content: aiohttp.StreamReader, limit: int) -> bytes | None:
    """Returns the whole body, or None as soon as it exceeds the limit."""
    chunks, size = [], 0
    while not content.at_eof():
        chunks.append(await content.readany())
        size += len(chunks[-1])
        if size > limit:
            return None
    return b"".join(chunks)


async def _document(reply: aiohttp.ClientResponse, limit: int) -> Any:
    """Returns the body's JSON. Raises FetchError, also once it passes the limit by being decompressed."""
    try:
        body = await read(reply.content, limit)
        if body and (inflater := Inflater.of(reply.headers.getall("Content-Encoding", ()))):
            body = await _inflated(inflater, body, limit)
        if body is None:
            raise FetchError(f"its answer is larger than {limit} bytes", reply.status)
        return _parsed(body.removeprefix(BOM_UTF8))
    except Undecodable as error:
        raise FetchError(str(error), reply.status) from None
    except (ValueError, RecursionError):
        raise NotJson("its answer is not JSON", reply.status) from None


def _parsed(body: bytes) -> Any:
    """Parses JSON.

    A lone surrogate, as in a text that JavaScript cut inside an emoji, becomes `?`. Raises ValueError.
    """
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return orjson.loads(
            json.dumps(json.loads(body.decode()), ensure_ascii=False).encode(errors="replace")
        )


async def _inflated(inflater: Inflater, compressed: bytes, limit: int) -> bytes | None:
    body = bytearray()
    inflater.feed(compressed)
    while inflater.has_more:
        body += inflater.step()
        if len(body) > limit:
            return None
        await asyncio.sleep(0)
    inflater.finish()
    return bytes(body)


def _unsuccessful(reply: aiohttp.ClientResponse, document: Any, is_forwarded: bool) -> FetchError:
    """Returns the error for an unsuccessful status.

    An egress proxy that forwards a request, and opens no tunnel for it, may answer it itself.
    """
    if is_forwarded and reply.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        return FetchError(causes.refused_by_egress(reply.status))
    if reason := reply.headers.get(REFUSAL):
        said = str(members(members(document).get("error")).get("message") or reason)
        quoted = said[:MAX_QUOTED].encode("unicode_escape").decode()[:MAX_QUOTED]
        return RefusedByProxy(f"its proxy answered HTTP {reply.status}, {quoted}", reply.status)
    who = "it or the egress proxy of network.proxy" if is_forwarded and reply.status != 404 else "it"
    location = reply.headers.get("Location", "") if reply.status in _REDIRECTS else ""
    return FetchError(f"{who} answered HTTP {reply.status}", reply.status, location, document)


def _failure(error: Exception, is_secure: bool, through_egress: bool) -> FetchError:
    """Returns the error for a failed connection.

    Many servers close the connection on a client certificate that they refuse, and send no alert.
    """
    is_cut = isinstance(error, aiohttp.ServerDisconnectedError | ConnectionResetError) or (
        isinstance(error, OSError) and error.errno in (errno.ECONNRESET, errno.EPIPE)
    )
    if is_secure and is_cut:
        who = "it or the egress proxy" if through_egress else "it"
        return FetchError(f"{who} closed the connection with no answer, {causes.MAY_REFUSE_CERTIFICATE}")
    return FetchError(cause(error, through_egress))
