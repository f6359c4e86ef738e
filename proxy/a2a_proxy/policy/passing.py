"""Decides what a peer is told about a call's user. The server and `explain` both use these rules."""

from collections.abc import Sequence
from dataclasses import replace

from a2a_proxy.config.models import Targets
from a2a_proxy.policy.facts import User
from a2a_proxy.wire.refusal import Reason, Refusal

_NO_TOKEN = (
    "and this call has none. Nothing was sent; call with a token of an issuer that has `users: true`, "
    "and have the agent pass Trust-Context on"
)
_ONLY_AT_FIRST_PROXY = (
    "and this call's user came in a chain, which has none. Nothing was sent; call this peer from the agent "
    "that gets the token, or put a proxy before the peer and list it in targets.pass_user"
)


def required(targets: Targets, has_user: bool, cause: str) -> Refusal | None:
    """Applies `targets.require_user`. `cause` says why a call with no user has none."""
    if has_user or not targets.require_user:
        return None
    return Refusal(Reason.USER_REQUIRED, f"targets.require_user is on, and {cause}")


def passed_scope(targets: Targets, peer: str, scope: Sequence[str]) -> tuple[str, ...] | None:
    """Returns the part of the user's `scope` that a chain gives the peer, or None if it gets no chain.

    The first entry of `targets.pass_user` that matches decides. A chain counts only beside a proof.
    """
    return _listed_scope(targets, peer, scope) if "proof" in targets.signatures else None


def told_by_gateway(targets: Targets, peer: str, user: User) -> User | None:
    """Returns the user as a gateway names them to a peer. Without `targets.pass_user` it tells them all."""
    scope = _listed_scope(targets, peer, user.scope) if targets.pass_user else user.scope
    return None if scope is None else replace(user, scope=scope)


def _listed_scope(targets: Targets, peer: str, scope: Sequence[str]) -> tuple[str, ...] | None:
    for entry in targets.pass_user:
        if peer in entry.did:
            return tuple(each for each in scope if entry.scopes is None or each in entry.scopes)
    return None


def exchangeable(user: User | None) -> Refusal | None:
    """Says why there is no token to exchange, if there is none. A chain never holds one."""
    if user and user.token:
        return None
    advice = _ONLY_AT_FIRST_PROXY if user and user.signers else _NO_TOKEN
    return Refusal(
        Reason.USER_REQUIRED, f"this peer's `grant: token_exchange` needs the user's own JWT, {advice}"
    )
