"""Checks a token's claims against the settings of its issuer. joserfc is imported on first use."""

import json
import re
from typing import Any
from urllib.parse import urlsplit

from a2a_proxy.config.models import Jwt
from a2a_proxy.wire.caller_names import SPIFFE
from a2a_proxy.wire.refusal import Reason, Refusal, quoted

LEEWAY_SECONDS = 30
MAX_SUBJECT = 255

_SCOPE_CLAIMS = ("scope", "scp")
_WORD = re.compile(r"[!-~]+")

Claims = dict[str, Any]

# These are the registered claims that are checked, each with what the refusal says of it.
_CAUSES = {
    "iss": "its issuer must be {issuer}",
    "aud": "its audience must be {audience}",
    "exp": "it has expired, or has no `exp`",
    "nbf": "it is not valid yet",
}


def check_registered(claims: Claims, settings: Jwt, by_svid_key: bool) -> None:
    """Raises Refusal unless the token has the right issuer and audience, and is valid now.

    A JWT-SVID may lack `iss`. It is known by its key's `use`, or by an issuer that is a trust domain.
    """
    is_svid = by_svid_key or settings.issuer.startswith(SPIFFE)
    issuer = {"essential": not is_svid, "value": settings.issuer}
    _validate(claims, settings, iss=issuer, exp={"essential": True}, nbf={})


def check_audience(claims: Claims, settings: Jwt) -> None:
    """Raises Refusal unless the token has the right audience. The token may have expired."""
    _validate(claims, settings)


def _validate(claims: Claims, settings: Jwt, **wanted: Any) -> None:
    """Checks the audience and the `wanted` claims. joserfc sees no others, since it refuses an odd `iat`."""
    from joserfc.errors import ClaimError
    from joserfc.jwt import JWTClaimsRegistry

    if settings.audience:
        wanted["aud"] = {"essential": True, "values": list(settings.audience)}
    registry = JWTClaimsRegistry(leeway=LEEWAY_SECONDS, **wanted)
    checked = [name for name in _CAUSES if name in claims and name in wanted]
    try:
        registry.validate({name: claims[name] for name in checked})
    except ClaimError as error:
        name = error.claim.partition(",")[0]  # Claims that are missing come as one list.
        cause = _CAUSES[name].format(issuer=settings.issuer, audience=" or ".join(settings.audience))
        if name == "aud" and name not in claims:
            cause += ", and it has none (callers.jwt.claims can pin the client in place of `audience`)"
        raise invalid(cause) from None


def check_pinned(claims: Claims, settings: Jwt) -> None:
    for name, wanted in settings.claims.items():
        if not any(_equals(each, wanted) for each in _values(claims, name)):
            raise invalid(f"its claim {quoted(name)} must be or hold {quoted(wanted)}, by callers.jwt.claims")
    if settings.issuer.startswith(SPIFFE):
        domain = f"{SPIFFE}{urlsplit(settings.issuer).netloc}/"
        if not str(claims.get("sub")).startswith(domain):
            raise invalid(f"its `sub` must be in the trust domain {domain}")


def subject(claims: Claims, settings: Jwt) -> str:
    found = find(claims, settings.subject_claim)
    found = str(found) if type(found) is int else found
    if not isinstance(found, str) or not 0 < len(found) <= MAX_SUBJECT:
        cause = f"it needs a `{settings.subject_claim}`: an integer, or text of 1 to {MAX_SUBJECT} characters"
        raise invalid(f"{cause} (see callers.jwt.subject_claim)")
    return found


def check_scopes(claims: Claims, settings: Jwt) -> None:
    granted = [each for name in _SCOPE_CLAIMS for each in _values(claims, name)]
    for scope in settings.scopes:
        if scope not in granted:
            advice = (
                f"the bearer token lacks the scope {quoted(scope)} of callers.jwt.scopes; get one that has it"
            )
            raise Refusal(Reason.SCOPE_NOT_GRANTED, advice)


def scopes(claims: Claims) -> tuple[str, ...]:
    """Returns the token's scopes that are words of printable ASCII, as OAuth2 has them."""
    granted = (each for name in _SCOPE_CLAIMS for each in _values(claims, name))
    return tuple(dict.fromkeys(each for each in granted if isinstance(each, str) and _WORD.fullmatch(each)))


def invalid(cause: str) -> Refusal:
    advice = f"the bearer token is refused: {cause}; get a new one"
    return Refusal(Reason.CREDENTIAL_INVALID, advice).under("callers", "jwt")


def _values(claims: Claims, name: str) -> list[object]:
    """Returns what a claim is or holds. Issuers write scopes as a list or as words."""
    found = find(claims, name)
    if name in _SCOPE_CLAIMS and isinstance(found, str):
        return [found, *found.split()]
    return found if isinstance(found, list) else [found]


def find(claims: Claims, name: str) -> object:
    """Returns a claim's value, or None.

    A dot may lead into a claim, or be part of a name such as `kubernetes.io`. The longest name wins.
    """
    if name in claims:
        return claims[name]
    outer = name
    while outer := outer.rpartition(".")[0]:
        if isinstance(inner := claims.get(outer), dict):
            return find(inner, name[len(outer) + 1 :])
    return None


def _equals(found: object, wanted: str) -> bool:
    """Compares a claim with a configured value.

    The config has only text, so a flag or a number is compared as JSON writes it.
    """
    if isinstance(found, bool | int | float):
        return json.dumps(found) == wanted.lower()
    return found == wanted
