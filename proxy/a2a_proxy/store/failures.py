"""The errors that a store raises. Callers see these messages, so they name no file, host or password."""

from a2a_proxy.store.base import FORMAT, TIMEOUT
from a2a_proxy.wire.refusal import Reason, Refusal, quoted


class StoreFull(Refusal):
    """The store works, and has too little room for more calls."""

    def again(self) -> "StoreFull":
        return StoreFull(self.reason, self.advice)


def full(remedy: str) -> StoreFull:
    """Returns the error for a nearly full store. `remedy` says how to give this kind of store more room."""
    advice = (
        "the store is nearly full, so nothing was sent. It recovers once `retention` frees room; its "
        f"operator can lower retention.max_bytes or retention.receipts, or {remedy}"
    )
    return StoreFull(Reason.STORE_UNAVAILABLE, advice)


def unavailable(cause: str) -> Refusal:
    return Refusal(Reason.STORE_UNAVAILABLE, f"the store is unavailable: {cause}")


def timed_out() -> Refusal:
    return unavailable(f"it did not answer within {TIMEOUT:g} s")


def other_format(found: object) -> Refusal:
    return unavailable(
        f"it holds format {quoted(found)}, and this a2a-proxy reads format {FORMAT}; "
        "upgrade a2a-proxy, or point it at another store"
    )


def out_of_order() -> Refusal:
    return unavailable("receipts were appended that do not follow the end of their chain")


def located(refusal: Refusal, place: str) -> Refusal:
    """Adds the store's location to an error. Only `ping` may, since its failures go to the operator."""
    kind = StoreFull if isinstance(refusal, StoreFull) else Refusal
    return kind(refusal.reason, f"{refusal.advice} ({place})")
