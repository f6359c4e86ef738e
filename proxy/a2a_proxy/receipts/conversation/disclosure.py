"""Finds what sharing a task's bodies would disclose beyond the task itself."""

from collections.abc import Iterator, Sequence

from a2a_proxy.receipts.conversation import reading
from a2a_proxy.receipts.conversation.model import KeptReceipt
from a2a_proxy.receipts.filter import ANONYMOUS
from a2a_proxy.wire.refusal import quoted


def mixture(receipts: Sequence[KeptReceipt]) -> str:
    """Says how the bodies are those of several conversations, if they are. Anybody can reuse an id."""
    calls = [kept.receipt for kept in receipts if kept.bodies]
    parties = {
        ("callers", "--caller"): {each.get("caller", ANONYMOUS) for each in calls},
        ("agents", "--party"): {each.get("peer", each.get("callee", "")) for each in calls},
        ("users", "--user"): {each["user"] for each in calls if "user" in each},
    }
    for (kind, option), names in parties.items():
        if len(names) > 1:
            some = " and ".join(map(quoted, sorted(names)[:2]))
            return f"it has bodies of {len(names)} {kind}, such as {some}. Choose one with {option}"
    return ""


def warnings(receipts: Sequence[KeptReceipt]) -> Iterator[str]:
    """Yields a sentence for each thing that is known to tell more. Any text may, so this is no guarantee."""
    for kept in receipts:
        call = f"Request {quoted(kept.receipt['request_id'])}"
        for data in (body.data for body in kept.bodies if body.kind == "request"):
            asked = reading.request(kept.receipt, data)
            if asked.has_webhook:
                yield f"{call} has a push notification config, whose URL and token may be secrets."
            if asked.references:
                yield f"{call} names other tasks: {', '.join(map(quoted, asked.references))}."
