"""Requests, replies and events as they travel, in one shape for HTTP and gRPC."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from msgspec import Struct, field
from multidict import CIMultiDict

from a2a_proxy.wire import baggage
from a2a_proxy.wire.forwarding import is_forwarding
from a2a_proxy.wire.handles import CONTEXT
from a2a_proxy.wire.key_pair import KeyPair
from a2a_proxy.wire.memo import memoized

Headers = CIMultiDict[str]
Trust = dict[str, str]  # the `Trust-` headers, by their title-case names

PROOF = "Trust-Proof"
SWITCHING = 101  # This status accepts a WebSocket.
CHAIN = "Trust-Chain"
SEAL = "Trust-Seal"
REFUSAL = "Trust-Refusal"
TARGET = "Trust-Target"  # on gRPC, in place of a path


_PER_HOP = frozenset(
    {
        "accept-encoding",
        "content-length",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)


class Binding(StrEnum):
    JSONRPC = "JSONRPC"
    REST = "HTTP+JSON"
    GRPC = "GRPC"
    HTTP = "HTTP"  # a service that is not A2A


class Request(Struct):
    method: str
    path: str  # still percent-encoded. Once routed, only what follows the interface's URL
    query: str
    headers: Headers
    trust: Trust
    body: bytes
    timeout: float | None = None  # the seconds left to a gRPC deadline
    key_pair: KeyPair | None = None  # The proxy shows this client certificate to the upstream.
    upgrade: str = ""  # This is "websocket" for a handshake, which only `protocol: http` takes as one.

    @property
    def is_read_only(self) -> bool:
        return self.method in ("GET", "HEAD")


@dataclass(slots=True)
class Event:
    """A block of an SSE stream or a message of a gRPC stream."""

    raw: bytes
    data: bytes | None  # None in a block that has only comments or blank lines
    seal: str = ""  # not part of `raw`
    unterminated: bool = False  # the stream ended inside it, so nothing may follow


class Reply(Struct):
    """On gRPC, `status` is the gRPC code, and an error's `body` is its status details or else its message."""

    status: int
    headers: Headers = field(default_factory=Headers)
    body: bytes = b""
    trust: Trust = {}
    phrase: str | None = None  # of the HTTP status line, or the gRPC status message
    trailers: tuple[tuple[str, str | bytes], ...] = ()
    source: "Source | None" = None  # in place of `body`

    def take_body(self) -> bytes:
        """Hands the body over, so that it is freed as soon as its taker is done with it."""
        body, self.body = self.body, b""
        return body


class Source(Protocol):
    """The events of a reply that streams."""

    ending: Reply  # the gRPC status and trailers, once `read` has returned nothing

    async def read(self) -> list[Event]:
        """The next events, or none at the end. Raises Refusal if the stream breaks."""

    def close(self) -> None: ...


class Replayed:
    """A source whose events are already at hand."""

    def __init__(self, *events: Event) -> None:
        self._events = list(events)
        self.ending = Reply(0)

    async def read(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def close(self) -> None:
        self._events = []


def sort_headers(received: Iterable[tuple[str, str]]) -> tuple[Headers, Trust]:
    """Drops what belongs to one hop, and sets the `Trust-` headers apart so that none is passed on.

    A handle in baggage is set apart too, as the `Trust-Context` that it stands for.
    """
    kept = []
    trust: Trust = {}
    named: list[str] = []
    for pair in received:
        if (held := _held_back(pair[0])) is None:
            kept.append(pair)
        elif held == "Connection":
            named += pair[1].split(",")
        elif held == baggage.HEADER:
            others, found = baggage.split(pair[1])
            if others is not None:
                kept.append((pair[0], others))
            if found:
                _add(trust, CONTEXT, ",".join(found))
        elif held:
            _add(trust, held, pair[1])
    headers = Headers(kept)
    for name in map(str.strip, named):
        if name in headers and not is_forwarding(name):  # A balancer may pass on its caller's `Connection`.
            del headers[name]
    return headers, trust


def _add(trust: Trust, name: str, value: str) -> None:
    trust[name] = f"{trust[name]},{value}" if name in trust else value


@memoized(128)
def _held_back(name: str) -> str | None:
    """Returns None for a header that passes, "" for one that is dropped, and else its usual name."""
    lower = name.lower()
    if read_as := baggage.READ_AS.get(lower.replace("_", "-")):
        return read_as
    if lower == "connection" or lower.startswith(("trust-", "trust_")):
        return lower.title()
    return "" if lower in _PER_HOP else None


def json_reply(body: bytes, status: int = 200) -> Reply:
    return Reply(status, Headers({"Content-Type": "application/json"}), body)
