"""What an authenticator returns."""

from dataclasses import dataclass, field

from a2a_proxy.policy.facts import Caller
from a2a_proxy.store.base import Once


@dataclass(slots=True)
class Credential:
    """A verified one. An authenticator returns None only if its kind is absent, and otherwise raises."""

    caller: Caller
    once: Once | None = None  # to claim, so that it is not used again
    evidence: dict[str, str] = field(
        default_factory=dict
    )  # for the receipt, with `call` if it is a signature
