"""The hash chain of one party's messages. docs/proof.md specifies it."""

from hashlib import sha256

from a2a_proxy.crypto.encoding import b64, digest
from a2a_proxy.wire.websocket import Frame, Opcode, Party


class MessageChain:
    def __init__(self, call: str, sender: Party) -> None:
        self.sender: Party = sender
        self.close: Frame | None = None  # This is the close frame that follows the last message.
        self.undelivered = 0  # These messages came when their receiver was closed or cut.
        self._link = sha256(f"{call} {sender}".encode()).digest()
        self._count = 0

    def add(self, opcode: Opcode, payload_hash: bytes) -> None:
        self._link = sha256(self._link + bytes([opcode]) + payload_hash).digest()
        self._count += 1

    def summary(self) -> dict[str, int | str]:
        """Returns what a receipt says of this direction."""
        summary: dict[str, int | str] = {"messages": self._count, "hash": b64(self._link)}
        if self.close:
            summary["close"] = int(self.close.code)
            if self.close.payload:
                summary["reason_hash"] = digest(self.close.payload)
        if self.undelivered:
            summary["undelivered"] = self.undelivered
        return summary
