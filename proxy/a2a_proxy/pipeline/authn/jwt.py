"""A bearer JWT from an OAuth2 or OpenID Connect issuer. joserfc is imported on first use."""

import time
import warnings
from contextlib import suppress
from typing import Any

from a2a_proxy.config.models import Agent, Jwt
from a2a_proxy.pipeline.authn.credential import Credential
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.policy.facts import Caller
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.text import header_text

LEEWAY_SECONDS = 30
MAX_SUBJECT = 255
MAX_HEADER = 8192  # joserfc's 512 has no room for a certificate chain

warnings.filterwarnings("ignore", "EdDSA is deprecated")  # issuers still write it, and RFC 9864 is young


async def authenticate(exchange: Exchange, agent: Agent) -> Credential | None:
    from joserfc import jws
    from joserfc.errors import JoseError

    settings = agent.callers.jwt
    scheme, _, token = exchange.call.request.headers.get("Authorization", "").partition(" ")
    if not settings or scheme.lower() != "bearer":
        return None
    token = token.strip()
    registry = jws.JWSRegistry(algorithms=list(settings.algorithms), strict_check_header=False)
    registry.max_header_length = MAX_HEADER
    try:
        header = jws.extract_compact(token.encode(), registry=registry).headers()
        algorithm, kid = header["alg"], header.get("kid")
    except (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise _invalid("it is not a JWT") from None
    if algorithm not in settings.algorithms:
        raise _invalid(f"its algorithm must be one of {', '.join(settings.algorithms)}")
    claims = _verified(token, await exchange.runtime.directory.issuers.keys(settings, kid), registry)
    _check(claims, settings)
    return Credential(Caller(f"jwt:{header_text(settings.issuer)}#{header_text(claims['sub'])}", "jwt"))


def _verified(token: str, keys: list[Any], registry: Any) -> dict[str, Any]:
    from joserfc import jwt
    from joserfc.errors import JoseError

    for key in keys:
        with suppress(JoseError, ValueError, TypeError):
            if isinstance(claims := jwt.decode(token, key, registry=registry).claims, dict):
                return claims
    raise _invalid("no key of the issuer signed it")


def _check(claims: dict[str, Any], settings: Jwt) -> None:
    now, audience, subject = time.time(), claims.get("aud"), claims.get("sub")
    expires, starts = claims.get("exp"), claims.get("nbf", 0)
    if claims.get("iss") != settings.issuer:
        raise _invalid(f"its issuer must be {settings.issuer}")
    if settings.audience not in (audience if isinstance(audience, list) else [audience]):
        raise _invalid(f"its audience must be {settings.audience}")
    if not (isinstance(expires, int | float) and now - LEEWAY_SECONDS < expires):
        raise _invalid("it has expired, or has no `exp`")
    if not (isinstance(starts, int | float) and starts < now + LEEWAY_SECONDS):
        raise _invalid("it is not valid yet")
    if not (isinstance(subject, str) and 0 < len(subject) <= MAX_SUBJECT):
        raise _invalid(f"it needs a `sub` of at most {MAX_SUBJECT} characters")
    granted = claims.get("scope", claims.get("scp"))
    granted = granted.split() if isinstance(granted, str) else granted if isinstance(granted, list) else []
    for scope in settings.scopes:
        if scope not in granted:
            raise _invalid(f"it lacks the scope {quoted(scope)}")


def _invalid(cause: str) -> Refusal:
    return Refusal(Reason.CREDENTIAL_INVALID, f"the bearer token is refused: {cause}; get a new one")
