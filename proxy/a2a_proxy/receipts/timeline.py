"""Puts a task's receipts in order, with the sender's and the receiver's record of each step side by side."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_SHARED = ("request_hash", "answer_hash", "events_hash")


@dataclass(slots=True)
class Step:
    send: dict[str, Any] | None = None
    receive: dict[str, Any] | None = None

    @property
    def receipt(self) -> dict[str, Any]:
        """The receiver's, which says more, or else the sender's."""
        return self.receive or self.send or {}

    @property
    def differences(self) -> list[str]:
        """What both sides recorded, differently."""
        send, receive = self.send or {}, self.receive or {}
        return [name for name in _SHARED if name in send and name in receive and send[name] != receive[name]]


def timeline(receipts: Iterable[dict[str, Any]]) -> list[Step]:
    """A receipt that is in two exports counts once. A call that was replayed pairs by its first receipt."""
    unique = {(receipt["at"], receipt["chain"], receipt["seq"]): receipt for receipt in receipts}
    steps: list[Step] = []
    by_call: dict[str, Step] = {}
    for _, receipt in sorted(unique.items()):
        side = "send" if receipt.get("action") == "a2a_send" else "receive"
        name = repr([receipt.get(key) for key in ("call", "part", "events", "final_status")])
        step = by_call.get(name) if "call" in receipt else None
        if step is None or getattr(step, side):
            steps.append(step := Step())
            by_call.setdefault(name, step)
        setattr(step, side, receipt)
    return steps
