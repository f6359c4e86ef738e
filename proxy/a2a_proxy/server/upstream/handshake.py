"""A WebSocket's handshake with a service. The caller's key and subprotocols pass, and so do the answers."""

from msgspec.structs import replace

from a2a_proxy.pipeline.limits.memory import Budget, Share
from a2a_proxy.server.upstream.connection import Connection
from a2a_proxy.server.websocket import WebSocket
from a2a_proxy.wire import answers, websocket
from a2a_proxy.wire.traffic import Headers, Request


def offered(request: Request) -> Request:
    """No extension is offered, so no message is compressed, and each has one form to hash."""
    headers = request.headers.copy()
    headers.popall(websocket.EXTENSIONS, None)
    headers.update(websocket.UPGRADE_HEADERS)
    return replace(request, headers=headers)


def check_accepted(connection: Connection) -> None:
    """Raises INVALID_AGENT_RESPONSE for a 101 to anything but what was offered."""
    headers = Headers(
        [(name.decode(), value.decode("latin-1").strip()) for name, value in connection.headers]
    )
    if not websocket.names_upgrade(headers):
        raise answers.invalid("it switched to a protocol that is not WebSocket")
    if any(headers.getall(websocket.EXTENSIONS, ())):
        raise answers.invalid("it chose a WebSocket extension, and none was offered")


def upgraded(connection: Connection, budget: Budget, max_message: int) -> websocket.Upgraded:
    """The call's own share of the budget is for what the service sends, so what it is sent gets another."""
    return websocket.Upgraded(
        WebSocket.take_over(*connection.hand_over(), Share(budget), max_message, is_client=True)
    )
