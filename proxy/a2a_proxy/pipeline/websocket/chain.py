"""The hash chain of one party's messages. docs/proof.md specifies it."""

from hashlib import sha256

from a2a_proxy.crypto.encoding import b64
from a2a_proxy.wire.websocket import Opcode, Party


class MessageChain:
    def __init__(self, call: str, sender: Party) -> None:
        self.sender: Party = sender
        self.close_code = 0  # This is set by the close frame that follows the last message.
        self.undelivered = 0  # These messages came when their receiver was closed or cut.
        self._link = sha256(f"{call} {sender}".encode()).digest()
        self._count = 0

    def add(self, opcode: Opcode, digest: bytes) -> None:
        self._link = sha256(self._link + bytes([opcode]) + digest).digest()
        self._count += 1

    def summary(self) -> dict[str, int | str]:
        """Returns what a receipt says of this direction."""
        optional = {"close": int(self.close_code), "undelivered": self.undelivered}
        return {"messages": self._count, "hash": b64(self._link), **{k: v for k, v in optional.items() if v}}
