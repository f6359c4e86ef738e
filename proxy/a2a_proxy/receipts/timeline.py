"""Puts a task's receipts in order, with the sender's and the receiver's record of each step side by side."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from a2a_proxy.receipts.filter import Filter
from a2a_proxy.wire.traffic import SWITCHING

_SHARED = ("request_hash", "answer_hash", "events_hash", "push_hash")


@dataclass(slots=True)
class Step:
    send: dict[str, Any] | None = None
    receive: dict[str, Any] | None = None
    is_missed: bool = False  # Both sides should have recorded this WebSocket's close, and only one has.
    is_open: bool = False  # Neither side has recorded this WebSocket's close.

    @property
    def receipt(self) -> dict[str, Any]:
        """Returns the receiver's receipt, which says more, or else the sender's."""
        return self.receive or self.send or {}

    @property
    def differences(self) -> list[str]:
        """Returns the fields that the two sides recorded differently."""
        send, receive = self.send or {}, self.receive or {}
        names = [name for name in _SHARED if name in send and name in receive and send[name] != receive[name]]
        return names + (["websocket"] if self.findings else [])

    @property
    def findings(self) -> list[str]:
        """Says why the two records of a WebSocket's close do not show that all arrived as it was sent."""
        if self.is_missed:
            return [f"UNCONFIRMED: the {'receiver' if self.send else 'sender'} has no receipt of the close"]
        if not (self.send and self.receive and self.receipt.get("part") == "close"):
            return []
        directions = (("caller", self.send, self.receive), ("service", self.receive, self.send))
        return [found for party, *sides in directions if (found := _compared(party, *sides))]


@dataclass(frozen=True, slots=True)
class WebSockets(Filter):
    """Matches the receipts of WebSockets, which have no task or context."""

    def matches(self, receipt: Mapping[str, Any]) -> bool:
        return "upgrade" in receipt or "websocket" in receipt or receipt.get("status") == SWITCHING


def timeline(receipts: Iterable[dict[str, Any]]) -> list[Step]:
    """Pairs receipts into steps.

    A receipt that is in two exports counts once. A call that was replayed pairs by its first receipt.

    Only receipts of what passed between the two sides are paired. Where a call lingered, that is the sender's
    late receipt, and the receiver's first.
    """
    unique = {(receipt["at"], receipt["chain"], receipt["seq"]): receipt for receipt in receipts}
    heard_late = {repr(each.get("call")) for each in unique.values() if _is_sent(each) and each.get("late")}
    steps: list[Step] = []
    by_call: dict[str, Step] = {}
    for _, receipt in sorted(unique.items()):
        side = "send" if _is_sent(receipt) else "receive"
        if receipt.get("part") == "push":
            _add_notification(receipt, side, steps, by_call)
            continue
        has_passed = bool(receipt.get("late")) == (side == "send" and repr(receipt.get("call")) in heard_late)
        if not (has_passed and "call" in receipt):
            steps.append(Step(send=receipt) if side == "send" else Step(receive=receipt))
            continue
        name = repr([receipt.get(key) for key in ("call", "part", "events", "final_status")])
        step = by_call.get(name)
        earlier = getattr(step, side, None)
        if earlier and "websocket" in receipt and receipt["websocket"] == earlier.get("websocket"):
            continue  # A close that the store seemed to refuse was written again.
        if step is None or earlier:
            steps.append(step := Step())
            by_call.setdefault(name, step)
        setattr(step, side, receipt)
    _mark_missing_closes(steps)
    return steps


def _add_notification(receipt: dict[str, Any], side: str, steps: list[Step], known: dict[str, Step]) -> None:
    """A proxy that was stopped just after it had recorded a notification records it again."""
    name = repr([receipt.get(key) for key in ("push", "callee", "outcome")])
    if (step := known.get(name)) is None:
        steps.append(step := known.setdefault(name, Step()))
    if getattr(step, side) is None:
        setattr(step, side, receipt)


def _mark_missing_closes(steps: list[Step]) -> None:
    """A socket that only the receiver opened may be a relay's, unless no message came on it.

    A receiver that is on record here with other calls lacks this one only if its export is too old.
    """
    receivers = {repr(step.receive.get("callee")) for step in steps if step.receive}
    parts: defaultdict[tuple[str, bool], set[str]] = defaultdict(set)
    for receipt in filter(None, (each for step in steps for each in (step.send, step.receive))):
        parts[repr(receipt.get("call")), _is_sent(receipt)].add(str(receipt.get("part")))
    for step in steps:
        receipt = step.receipt
        if "call" not in receipt:
            continue
        own, other = (
            parts[repr(receipt["call"]), side] for side in (_is_sent(receipt), not _is_sent(receipt))
        )
        if receipt.get("part") == "close" and not (step.send and step.receive):
            if other:
                step.is_missed = "open" in other or bool(_chain(receipt, "caller").get("messages"))
            else:
                step.is_missed = _is_sent(receipt) and repr(receipt.get("callee")) in receivers
        step.is_open = receipt.get("status") == SWITCHING and "close" not in own | other


def of_request(steps: list[Step], request_id: str) -> list[Step]:
    """Keeps the calls that either side knows by this id. It is not signed, so the other's may differ."""
    sides = [(step, each) for step in steps for each in (step.send, step.receive) if each]
    named = [(step, each) for step, each in sides if each.get("request_id") == request_id]
    calls, own = {repr(each["call"]) for _, each in named if "call" in each}, {id(step) for step, _ in named}
    return [step for step in steps if id(step) in own or repr(step.receipt.get("call")) in calls]


def _compared(party: str, writer: dict[str, Any], reader: dict[str, Any]) -> str | None:
    """Compares what one proxy wrote of a party's messages with what the other read."""
    sent, got = _chain(writer, party), _chain(reader, party)
    count, arrived = sent.get("messages"), got.get("messages")
    if not (isinstance(count, int) and isinstance(arrived, int)):
        return f"UNCONFIRMED: a receipt has no chain of the {party}'s messages"
    counts = f"the {party} sent {count} and {arrived} arrived"
    if arrived < count and "close" not in got:  # The sender's earlier links are not on record.
        return f"CUT: {counts} before the socket broke, so none is confirmed"
    if arrived != count:
        return f"DIFFERENT: {counts}, so messages were {'dropped' if arrived < count else 'added'}"
    if sent.get("hash") != got.get("hash"):
        return f"DIFFERENT: {counts}, but changed or in another order"
    # A proxy that names the far party as the first to close has only answered a close from the network.
    has_answered = writer.get("closed_by") not in (party, "proxy")
    if "close" in got:
        is_changed = any(got.get(name) != sent.get(name) for name in ("close", "reason_hash"))
        if is_changed or (has_answered and reader.get("closed_by") == party):
            frame = f"the close frame that arrived, with code {got['close']}"
            return f"DIFFERENT: {frame}, is not one that the {party}'s side sent"
    elif "close" in sent and not has_answered and reader.get("closed_by") != "proxy":
        return f"CUT: the {party}'s close frame did not arrive, though all its messages did"
    return None


def _chain(receipt: dict[str, Any], party: str) -> dict[str, Any]:
    chains = receipt.get("websocket")
    return chain if isinstance(chains, dict) and isinstance(chain := chains.get(party), dict) else {}


def _is_sent(receipt: dict[str, Any]) -> bool:
    return receipt.get("action") == "a2a_send"
