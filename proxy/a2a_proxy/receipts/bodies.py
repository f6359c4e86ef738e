"""Compares the bodies that were kept of a call with the hashes in one of its receipts."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.message_chain import MessageChain
from a2a_proxy.crypto.proof import EventChain
from a2a_proxy.wire.websocket import Opcode, Party

Kind = Literal[
    "request", "answer", "event", "notification",
    "caller text", "caller binary", "caller close", "service text", "service binary", "service close",
]  # fmt: skip

_HASHES: dict[Kind, str] = {"request": "request_hash", "answer": "answer_hash", "notification": "push_hash"}
_PARTIES: tuple[Party, ...] = ("caller", "service")

# What a WebSocket's frames are kept as. The body of a close frame is its reason.
FRAMES: dict[tuple[Party, Opcode], Kind] = {
    ("caller", Opcode.TEXT): "caller text",
    ("caller", Opcode.BINARY): "caller binary",
    ("caller", Opcode.CLOSE): "caller close",
    ("service", Opcode.TEXT): "service text",
    ("service", Opcode.BINARY): "service binary",
    ("service", Opcode.CLOSE): "service close",
}
_FRAME_OF = {kind: frame for frame, kind in FRAMES.items()}


class Body(NamedTuple):
    kind: Kind
    data: bytes  # For an event, this is its data without the framing.


class BodyCheck:
    """Takes a call's bodies in their order. What `add` accepts is authentic only once `finish` returns."""

    def __init__(self, receipt: Mapping[str, Any]) -> None:
        self._receipt, call = receipt, str(receipt.get("call", ""))
        self._awaited = {kind: receipt[field] for kind, field in _HASHES.items() if field in receipt}
        self._events = EventChain(call)
        self._sent = {party: MessageChain(call, party) for party in _PARTIES}
        self._summaries: Mapping[str, Mapping[str, Any]] = receipt.get("websocket", {})
        for party, summary in self._summaries.items():
            self._awaited |= {
                kind: summary["reason_hash"]
                for kind, frame in _FRAME_OF.items()
                if frame == (party, Opcode.CLOSE) and "reason_hash" in summary
            }

    def add(self, body: Body) -> bool:
        """Tells whether this receipt covers the body. Another receipt of the call may cover the rest."""
        kind, data = body
        if kind in self._awaited:
            if is_covered := str(self._awaited[kind]) == digest(data):
                del self._awaited[kind]
            return is_covered
        if kind == "event" and "events_hash" in self._receipt:
            if is_covered := self._events.count < int(self._receipt["events"]):
                self._events.add(data)
            return is_covered
        party, opcode = _FRAME_OF.get(kind, ("caller", Opcode.CLOSE))
        if is_covered := party in self._summaries and opcode is not Opcode.CLOSE:
            self._sent[party].add(opcode, sha256(data).digest())
        return is_covered

    def finish(self) -> None:
        """Raises ValueError, which names what was changed or is missing."""
        for kind in self._awaited:
            raise ValueError(f"its {kind} was changed or removed: no body has the hash in the receipt")
        if (sealed := self._receipt.get("events_hash")) and sealed != self._events.claims()["events"]:
            raise ValueError(f"one of its first {self._receipt['events']} events was changed or removed")
        for party, chain in self._sent.items():
            if party in self._summaries and self._summaries[party]["hash"] != chain.summary()["hash"]:
                raise ValueError(f"one of the {party}'s messages was changed or removed")
