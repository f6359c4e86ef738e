"""Checks receipts, pairs the two sides' receipts of each call, and builds a conversation from the calls."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from a2a_proxy.receipts.conversation.basis import CheckedReceipt
from a2a_proxy.receipts.conversation.folding import Folding
from a2a_proxy.receipts.conversation.model import ConversationItem, KeptReceipt
from a2a_proxy.receipts.conversation.narration import Narration, Receipts
from a2a_proxy.receipts.known_keys import KnownKeys


def checked(kept: Iterable[KeptReceipt], keys: KnownKeys) -> list[CheckedReceipt]:
    """Checks the signatures in each receipt, and returns them oldest first. Of two copies, one is kept."""
    copies: dict[Hashable, KeptReceipt] = {}
    for each in sorted(kept, key=lambda each: (not each.fault, not each.bodies, not each.is_key_known)):
        copies.setdefault((each.signer, each.line), each)
    ordered = sorted(copies.values(), key=lambda each: (each.receipt["at"], each.receipt["seq"]))
    found = [CheckedReceipt(each, keys.by_did) for each in ordered]
    known = keys.by_did
    keys.look_up(did for each in found for did in each.unchecked)
    if keys.by_did is not known:
        found = [CheckedReceipt(each, keys.by_did) for each in ordered]
    for receipt in found:
        for did in keys.by_did.keys() & receipt.unchecked:
            receipt.fault = receipt.fault or f"a signature of {did} matches {keys.mismatch(did)}"
    return found


def conversation(receipts: Receipts) -> list[ConversationItem]:
    """`receipts` are from `checked`. Raises TooLong."""
    calls: defaultdict[Hashable, list[CheckedReceipt]] = defaultdict(list)
    notified: dict[str, int] = {}
    for each in receipts:
        calls[_call_name(each)].append(each)
        if each.text("part") == "push":
            notified.setdefault(each.text("request_id"), each.receipt["at"])
    folding = Folding()
    # A call is recorded when it is answered, which may be after the notifications that it led to.
    for of_call in sorted(calls.values(), key=lambda of_call: of_call[0].text("part") == "push"):
        first = of_call[0].receipt["at"]
        Narration(of_call, folding).tell(min(first, notified.pop(of_call[0].text("request_id"), first)))
    return folding.items()


def _call_name(receipt: CheckedReceipt) -> Hashable:
    """A request id may be used twice, and the place of a call's bodies cannot."""
    if receipt.text("part") == "push":
        return receipt.text("push"), receipt.text("callee")
    if (place := receipt.text("bodies")) and not receipt.text("call"):
        return receipt.recorder, place.partition("/")[0], place.rpartition("/")[2]
    return receipt.hop_name
