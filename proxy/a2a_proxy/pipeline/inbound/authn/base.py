"""The protocol that every authenticator implements."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from a2a_proxy.config.models import Agent
from a2a_proxy.directory.dids import Keys
from a2a_proxy.pipeline.cards.served import SecurityScheme
from a2a_proxy.pipeline.context import Context
from a2a_proxy.policy.facts import Caller, User
from a2a_proxy.receipts.model import CallEvidence
from a2a_proxy.store import keys
from a2a_proxy.store.base import Once
from a2a_proxy.wire.call import Call

T = TypeVar("T")


class Nonce(Struct, frozen=True):
    once: Once
    signed_at: float  # This is in Unix seconds, by the signer's clock.


def nonce(ctx: Context, signer: str, name: str, signed_at: float, life: float) -> Nonce:
    life = ctx.runtime.clock.replay_life(life)
    return Nonce(Once(keys.replay(signer, name), life), signed_at)


def verify(ctx: Context, signer: str, check: Callable[[Keys], T]) -> Awaitable[T]:
    """Runs `check` on a signer's keys. It has proved nothing yet, so no HTTP registry is asked about it."""
    runtime = ctx.runtime
    return runtime.directory.dids.verify(signer, check, signer in runtime.registry.file.by_did)


class VerifiedCredential(Struct, frozen=True):
    caller: Caller
    nonce: Nonce | None = None  # This is claimed, so that the credential is not used again.
    evidence: CallEvidence | None = None  # A signature has this for the receipt.
    other_names: tuple[str, ...] = ()  # These are proved along with it, and `callers.deny` applies to them.
    user: User | None = None  # A token names one if its issuer has `users`.
    proof_claims: Mapping[str, Any] = {}
    token_claims: Mapping[str, Any] = {}  # The token is still in the request, and whoever gets it can use it.


class Authenticator(Protocol):
    method: str  # This is its name in `callers.accept` and `Trust-Method`.
    # An opt-in credential is read only if `accept` lists it. Otherwise it belongs to the agent.
    is_opt_in: bool = False

    async def authenticate(
        self, ctx: Context, agent: Agent, call: Call, earlier: Sequence[VerifiedCredential]
    ) -> VerifiedCredential | None:
        """Returns None only if the call has no such credential. Raises Refusal for one that is not valid.

        `earlier` holds what the authenticators before this one have verified.
        """

    def challenge(self, ctx: Context, agent: Agent) -> str | None:
        """Returns the scheme and parameters of a `WWW-Authenticate` header that asks for the credential."""
        return None

    def security_schemes(self, agent: Agent) -> list[SecurityScheme]:
        """Returns what the served card declares of it."""
        return []
