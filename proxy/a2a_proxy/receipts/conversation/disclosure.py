"""Finds what a task's bodies would tell an outsider beyond the task."""

from collections.abc import Iterator, Sequence

from a2a_proxy.receipts.conversation import reading
from a2a_proxy.receipts.conversation.model import KeptReceipt
from a2a_proxy.wire.refusal import quoted


def warnings(receipts: Sequence[KeptReceipt]) -> Iterator[str]:
    """Yields a sentence for each thing that is known to tell more. Any text may, so this is no guarantee."""
    if (
        len(agents := {kept.receipt.get("peer") or kept.receipt.get("callee") for kept in receipts} - {None})
        > 1
    ):
        yield f"It has calls to {len(agents)} agents, whose tasks may only share an id."
    for kept in receipts:
        call = f"Request {quoted(kept.receipt['request_id'])}"
        for data in (body.data for body in kept.bodies if body.kind == "request"):
            asked = reading.request(kept.receipt, data)
            if asked.has_webhook:
                yield f"{call} has a push notification config, whose URL and token may be secrets."
            if asked.references:
                yield f"{call} names other tasks: {', '.join(map(quoted, asked.references))}."
