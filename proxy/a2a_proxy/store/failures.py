"""How a store says that it failed. Callers see these messages, so they name no file, host or password."""

from a2a_proxy.store.base import FORMAT, TIMEOUT
from a2a_proxy.wire.refusal import Reason, Refusal, quoted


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
    """For `ping` alone, whose failures go to the operator."""
    return Refusal(refusal.reason, f"{refusal.advice} ({place})")
