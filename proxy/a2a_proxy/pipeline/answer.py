"""The value that a handler returns: a reply, with what is needed to sign and record it."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from a2a_proxy.pipeline.masking import Mask
from a2a_proxy.pipeline.proofs import ResponseProofs
from a2a_proxy.store.base import Step
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.traffic import Reply

if TYPE_CHECKING:
    from a2a_proxy.pipeline.translation import Translator

# Given what an answer says, this returns what to store with its receipt, such as the owner of a new task.
OutcomeHook = Callable[[Outcome], Sequence[Step]]


class Answer(Struct, frozen=True):
    """A reply on its way to the caller."""

    reply: Reply
    proofs: ResponseProofs | None = None  # This is None if the reply leaves no receipt.
    hooks: tuple[OutcomeHook, ...] = ()
    peer_refusal: str = ""  # This is the reason, if the peer's proxy refused the call.
    undelivered: bool = False  # The peer's proxy signed that its agent never got the call.
    translator: "Translator | None" = None  # The reply is still in the peer's form, which its proofs cover.
    mask: Mask | None = None  # A peer's stream gets this once its seals are checked.
