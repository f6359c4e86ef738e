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
    """A method that `callers.accept` has lost is left to that rule."""
    if old is new:
        return None
    accept = new.callers.accept
    if "api_key" in accept and _key_hashes(old, facts) != _key_hashes(new, facts):
        return _withdrawn("callers.api_key.keys no longer has the call's key")
    if "jwt" in accept and facts.claims and not any(_admits(each, facts) for each in new.callers.jwt):
        return _withdrawn("callers.jwt no longer admits the call's bearer token")
    return None


def local_token(old: Agent, new: Agent) -> Refusal | None:
    """Of a local agent, at the outbound listener."""
    before, now = (each.targets and each.targets.token_file for each in (old, new))
    if (before and before.text) == (now and now.text):
        return None
    return _withdrawn("targets.token_file has changed")


def _key_hashes(agent: Agent, facts: Facts) -> list[bytes]:
    known = agent.callers.api_key.keys if agent.callers.api_key else {}
    return [hashed for name, hashed in known.items() if caller_names.of_key(name) in facts.identities]


def _admits(settings: Jwt, facts: Facts) -> bool:
    """The token may have expired since, which ends no stream."""
    said = dict(facts.claims)
    try:
        claims.check_pinned(said, settings)
        claims.check_scopes(said, settings)
        name = caller_names.of_token(settings.issuer, claims.subject(said, settings))
    except Refusal:
        return False
    audience = said.get("aud")
    named = audience if isinstance(audience, list) else [audience]
    return name in facts.identities and (not settings.audience or any(a in named for a in settings.audience))


def _withdrawn(cause: str) -> Refusal:
    return Refusal(Reason.CREDENTIAL_INVALID, f"{cause}; call again with a credential that is valid")
