"""Tells whether a reload has withdrawn a credential that was verified before it."""

from typing import TYPE_CHECKING

from a2a_proxy.config.models import Agent, Jwt
from a2a_proxy.lazy import LazyModule
from a2a_proxy.policy.facts import Facts
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.refusal import Reason, Refusal

if TYPE_CHECKING:
    from a2a_proxy.pipeline.inbound.authn import claims
else:
    claims = LazyModule("a2a_proxy.pipeline.inbound.authn.claims")


def credential(old: Agent, new: Agent, facts: Facts) -> Refusal | None:
    """Returns a refusal if the new config no longer admits the caller's API key or token.

    A method that was removed from `callers.accept` is left to that rule.
    """
    if old is new:
        return None
    accept = new.callers.accept
    if "api_key" in accept and _key_hashes(old, facts) != _key_hashes(new, facts):
        return _withdrawn("callers.api_key.keys no longer has the call's key")
    if "jwt" in accept and facts.claims and not any(_admits(each, facts) for each in new.callers.jwt):
        return _withdrawn("callers.jwt no longer admits the call's bearer token")
    return None


def local_token(old: Agent, new: Agent) -> Refusal | None:
    """Returns a refusal if a local agent's token for the outbound listener has changed."""
    before, now = (each.targets and each.targets.token_file for each in (old, new))
    if (before and before.text) == (now and now.text):
        return None
    return _withdrawn("targets.token_file has changed")


def _key_hashes(agent: Agent, facts: Facts) -> list[bytes]:
    known = agent.callers.api_key.keys if agent.callers.api_key else {}
    return [hashed for name, hashed in known.items() if caller_names.of_key(name) in facts.identities]


def _admits(settings: Jwt, facts: Facts) -> bool:
    """Tells whether an issuer's settings admit the call's token. Its expiry ends no stream."""
    token = dict(facts.claims)
    try:
        claims.check_audience(token, settings)
        claims.check_pinned(token, settings)
        claims.check_scopes(token, settings)
        name = caller_names.of_token(settings.issuer, claims.subject(token, settings))
    except Refusal:
        return False
    return name in facts.identities


def _withdrawn(cause: str) -> Refusal:
    return Refusal(Reason.CREDENTIAL_INVALID, f"{cause}; call again with a credential that is valid")
