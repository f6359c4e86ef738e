"""WebSockets as the pipeline sees them: a handshake, and then whole messages."""

from enum import IntEnum
from typing import Literal, NamedTuple, Protocol

from multidict import MultiMapping

from a2a_proxy.wire.traffic import Event, Reply

WEBSOCKET = "websocket"
EXTENSIONS = "Sec-WebSocket-Extensions"
UPGRADE_HEADERS = {"Upgrade": WEBSOCKET, "Connection": "Upgrade"}  # Each hop writes its own.

Party = Literal["caller", "service"]


class Opcode(IntEnum):
    TEXT = 1
    BINARY = 2
    CLOSE = 8
    PING = 9
    PONG = 10


class CloseCode(IntEnum):
    GOING_AWAY = 1001
    NO_STATUS = 1005  # This stands for a close frame that has no code.
    POLICY_VIOLATION = 1008
    TOO_BIG = 1009
    INTERNAL_ERROR = 1011
    TRY_AGAIN_LATER = 1013


class Frame(NamedTuple):
    """A control frame, or a whole message. A close frame's payload is its reason."""

    opcode: Opcode
    payload: bytes
    code: int = 0  # of a close frame

    @property
    def is_message(self) -> bool:
        return self.opcode < Opcode.CLOSE


class BadFrame(Exception):
    """What came breaks the protocol or is too large, so nothing after it can be read."""

    def __init__(self, code: int, cause: str) -> None:
        super().__init__(cause)
        self.code = code


class Socket(Protocol):
    """An open WebSocket, to a caller or to a service."""

    pending: int  # About this many bytes have come of a message that is not yet whole.

    @property
    def is_backed_up(self) -> bool:
        """Tells whether frames wait for the other end to read."""

    async def receive(self) -> Frame | None:
        """Returns the next frame, or None for a part of one. Raises BadFrame, or ConnectionError if cut."""

    async def send(self, frame: Frame) -> bool:
        """Queues the frame without waiting. Returns False after a close frame, or if the socket is cut."""

    async def drain(self) -> None:
        """Waits until the other end has taken what was queued, or the socket is cut."""

    async def discard(self) -> None:
        """Drops all that comes until the other end stops, so that no reset destroys the close frame."""

    def close(self) -> None: ...


class Upgraded:
    """The source of a 101. It has no events, and closing it closes the socket."""

    def __init__(self, socket: Socket) -> None:
        self.socket = socket
        self.ending = Reply(0)

    async def read(self) -> list[Event]:
        return []

    def close(self) -> None:
        self.socket.close()


def names_upgrade(headers: MultiMapping[str]) -> bool:
    """Tells whether a head, with the headers of its own hop, names the upgrade."""
    options = ",".join(headers.getall("Connection", ())).lower().split(",")
    return headers.get("Upgrade", "").lower() == WEBSOCKET and "upgrade" in map(str.strip, options)
