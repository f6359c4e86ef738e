"""Finds authentication settings that are each valid, but cannot work together."""

from collections.abc import Iterator

from a2a_proxy.config import parse
from a2a_proxy.config.errors import Fault
from a2a_proxy.config.listeners import Inbound
from a2a_proxy.config.models import Callers, Jwt, Users

# Issuers put the client that a token was issued to in one of these.
CLIENT_CLAIMS = ("client_id", "azp", "appid", "cid", "clientId", "aud", "sub")


def caller_conflicts(callers: Callers, inbound: Inbound | None) -> Iterator[Fault]:
    for method, settings in (("jwt", callers.jwt), ("api_key", callers.api_key)):
        if method in callers.accept and not settings:
            why = f"names `{method}`, which needs a `{method}` section beside it"
            yield Fault(("callers", "accept"), why)
        if settings and method not in callers.accept:
            yield Fault(("callers", method), f"has no effect until `accept` names `{method}`")
    if "mtls" in callers.accept and not has_certificates(inbound):
        why = "names `mtls`, which needs `inbound.tls.client_ca_file` or `inbound.forwarded_client_cert`"
        yield Fault(("callers", "accept"), why)
    for place, jwt in enumerate(callers.jwt):
        for key, why in _issuer(jwt, callers.jwt):
            yield Fault(("callers", "jwt", place, key), why)
    owners: dict[bytes, str] = {}
    for name, digest in callers.api_key.keys.items() if callers.api_key else ():
        if (first := owners.setdefault(digest, name)) != name:
            yield Fault(("callers", "api_key", "keys", name), f"is the same key as `{first}`")


def user_conflicts(users: Users, callers: Callers) -> Iterator[Fault]:
    if users.vouched_by and "proof" not in callers.accept:
        yield Fault(("users", "vouched_by"), "needs `proof` in `callers.accept`, as a chain comes with one")


def has_certificates(inbound: Inbound | None) -> bool:
    """Says whether the listener has a way to learn of a caller's certificate."""
    return bool(inbound and (inbound.forwarded_client_cert or (inbound.tls and inbound.tls.client_ca_file)))


def _issuer(jwt: Jwt, listed: tuple[Jwt, ...]) -> Iterator[tuple[str, str]]:
    if not jwt.algorithms:
        yield "algorithms", "needs at least one algorithm"
    if not jwt.audience and not any(name in jwt.claims for name in CLIENT_CLAIMS):
        pins = ", ".join(CLIENT_CLAIMS)
        why = f"is needed, unless `claims` pins the client by one of {pins}"
        yield "audience", f"{why}; else a token for any other service would count here"
    if jwt.jwks_file and jwt.jwks_url:
        yield "jwks_file", "takes the place of `jwks_url`; remove one of them"
    if jwt.jwks_file and jwt.jwks_token_file:
        yield "jwks_token_file", "has no effect beside `jwks_file`, since no keys are fetched"
    if any(jwt.issuer.startswith(f"{other.issuer}#") for other in listed):
        yield "issuer", "is another issuer and a #, so a subject of that one could take its callers' names"
    if jwt.share_claims and not jwt.users:
        yield "share_claims", "has no effect without `users: true`"
    if jwt.users and "#" in jwt.issuer:
        yield "issuer", "has a #, which in a user's name is where the issuer ends"
    if jwt.is_discovered:
        try:
            parse.base_url(jwt.issuer)
        except ValueError:
            yield "issuer", "is not a URL to discover keys under; add `jwks_url` or `jwks_file`"
