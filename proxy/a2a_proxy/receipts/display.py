"""Receipts and timelines as plain text. Whatever a caller wrote is escaped."""

from collections.abc import Iterator, Sequence
from typing import Any

from a2a_proxy.receipts.lines import iso
from a2a_proxy.receipts.model import CHANGED
from a2a_proxy.receipts.timeline import Step
from a2a_proxy.wire.traffic import SWITCHING

MAX_CELL = 100

RECEIPT_COLUMNS = ("TIME", "AGENT", "OTHER PARTY", "OPERATION", "OUTCOME", "TASK", "USER")
USUAL_WIDTHS = (0, 12, 27, 27, 27, 36, 0)  # These leave room for most receipts that are yet to come.
STEP_COLUMNS = ("TIME", "CALLER", "CALLEE", "OPERATION", "OUTCOME", "RECORDED BY", "USER")


class Table:
    """Its columns only widen, so that rows can be printed as they come."""

    def __init__(self, columns: Sequence[str], widths: Sequence[int] = ()) -> None:
        self._columns = list(columns)
        self._widths = list(widths) or [0] * len(columns)
        self._has_heading = False

    def lines(self, rows: Sequence[Sequence[object]]) -> Iterator[str]:
        """Yields the rows. The heading comes first, and again whenever a column has to grow."""
        if not rows:
            return
        cells, before = [self._columns, *([_cell(value) for value in row] for row in rows)], self._widths
        for row in cells:
            self._widths = [max(width, len(cell)) for width, cell in zip(self._widths, row, strict=True)]
        if self._has_heading and self._widths[:-1] == before[:-1]:
            del cells[0]
        elif self._has_heading:
            yield ""
        self._has_heading = True
        for row in cells:
            yield "  ".join(map(str.ljust, row, self._widths)).rstrip()


def receipt_row(receipt: dict[str, Any], short: bool) -> list[object]:
    sent = receipt.get("action") == "a2a_send"
    other = f"to {_party(receipt, 'callee', short)}" if sent else f"from {_party(receipt, 'caller', short)}"
    if receipt.get("outcome") == CHANGED:
        other = _party(receipt, "caller", short)
    time, task = iso(receipt["at"]), receipt.get("task")
    return [time, receipt.get("agent"), other, _operation(receipt), outcome_of(receipt), task, _user(receipt)]


def step_row(step: Step, short: bool) -> list[object]:
    receipt, outcome = step.receipt, outcome_of(step.receipt)
    if not (step.send and step.receive):
        is_push = receipt.get("part") == "push"  # It travels back, so "sender" could mean either side.
        ours, theirs = ("caller", "callee") if is_push else ("sender", "receiver")
        sides = ours if step.send else theirs
    else:
        sides = f"both, DIFFERENT {', '.join(step.differences)}" if step.differences else "both, equal"
        if step.send.get("outcome") != step.receive.get("outcome"):
            outcome += f"; sender: {step.send.get('outcome')}"
    if step.is_open:
        sides += ", no close yet"
    elif "websocket" in receipt and not (step.send and step.receive):
        sides += ", not compared"
    if findings := step.findings:
        words = ", ".join(dict.fromkeys(finding.partition(":")[0] for finding in findings))
        sides = f"{sides.partition(',')[0]}, {words}"
    caller, callee = _party(receipt, "caller", short), _party(receipt, "callee", short)
    user = _user(receipt) or _user(step.send or {})
    return [iso(receipt["at"]), caller, callee, _operation(receipt), outcome, sides, user]


def step_json(step: Step) -> dict[str, Any]:
    found = {"findings": step.findings} if step.findings else {}
    return {"send": step.send, "receive": step.receive, "differences": step.differences, **found}


def websocket_findings(steps: Sequence[Step]) -> list[str]:
    """Returns a line for each thing that is amiss with a WebSocket."""
    return [
        f"WebSocket {_cell(step.receipt.get('request_id'))}: {_cell(finding)}."
        for step in steps
        for finding in step.findings
    ]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _party(receipt: dict[str, Any], role: str, short: bool) -> str:
    name = str(receipt.get(role, "-"))
    return shortened(name) if short else name


def shortened(name: str) -> str:
    return f"{name[:16]}..{name[-4:]}" if name.startswith("did:key:") else name


def _user(receipt: dict[str, Any]) -> str:
    """Returns the cell for the user. A long name loses its middle, since its subject is at its end."""
    name = str(receipt.get("user", ""))
    return name if len(name) <= MAX_CELL else f"{name[:32]}..{name[34 - MAX_CELL :]}"


def _operation(receipt: dict[str, Any]) -> str:
    """Returns the cell for the operation. A WebSocket has no task, so its request id tells it from others."""
    name, part = receipt.get("operation", "-"), receipt.get("part", "answer")
    if receipt.get("status") == SWITCHING:
        name = f"WebSocket {receipt.get('request_id')}"
    return f"{name}{'' if part in ('answer', 'push') else f' ({part})'}"


def outcome_of(receipt: dict[str, Any]) -> str:
    details = [str(receipt["state"])] if "state" in receipt else []
    if "error" in receipt:
        details.append(f"agent error: {receipt['error']}")
    if "closed_by" in receipt:
        details.append(f"closed by {receipt['closed_by']}")
    if receipt.get("late"):
        details.append("late")
    if "rule" in receipt:
        details.append(f"rule {receipt['rule']}")
    if "approved_by" in receipt:
        details.append(f"approved by {receipt['approved_by']}")
    details += [f"{name} {receipt[name]}" for name in ("until", "reason") if name in receipt]
    if "would_refuse" in receipt:
        details.append(f"would refuse: {receipt['would_refuse']}")
    return f"{receipt.get('outcome')} ({', '.join(details)})" if details else str(receipt.get("outcome"))


def _cell(value: object) -> str:
    text = "-" if value is None else str(value)
    return printable(text if len(text) <= MAX_CELL else text[:MAX_CELL] + "...")


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
