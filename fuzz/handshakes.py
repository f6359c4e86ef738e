"""WebSocket handshakes. An input is the header lines of a caller's request, and of a service's 101.

An upgrade is recognised as the websockets library does, and no extension is ever offered or accepted.
"""

from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace

from websockets.exceptions import InvalidHeader
from websockets.headers import parse_connection

from a2a_proxy.server.upstream import handshake
from a2a_proxy.wire import websocket
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Headers, Request, sort_headers
from fuzz.headers import header_pairs


def seeds() -> Iterator[bytes]:
    yield b"Upgrade: WebSocket\nConnection: keep-alive, Upgrade\nSec-WebSocket-Protocol: a, b"
    yield b"upgrade: websocket\nConnection: a\nconnection: upgrade\nSec-WebSocket-Extensions: deflate; a"
    yield b"Upgrade: websocket\nConnection: upgrade\nSec-WebSocket-Extensions:\nSec-WebSocket-Extensions: a"


def check(data: bytes) -> None:
    headers = Headers(pairs := header_pairs(data))
    with suppress(InvalidHeader):
        options = [
            each.lower() for line in headers.getall("Connection", ()) for each in parse_connection(line)
        ]
        is_named = "upgrade" in options and headers.get("Upgrade", "").lower() == "websocket"
        assert websocket.names_upgrade(headers) == is_named

    offered = handshake.offered(Request("GET", "", "", *sort_headers(pairs), b"")).headers
    assert websocket.names_upgrade(offered) and websocket.EXTENSIONS not in offered

    raw = [(name.encode(), value.encode(errors="surrogateescape")) for name, value in pairs]
    try:
        handshake.check_accepted(SimpleNamespace(headers=raw))
    except Refusal as refusal:
        assert refusal.reason == "INVALID_AGENT_RESPONSE"
    else:
        assert not any(value.isascii() and value for value in headers.getall(websocket.EXTENSIONS, ()))
