"""A bearer JWT from an OAuth2 or OpenID Connect issuer. joserfc is imported on first use."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from a2a_proxy.config.models import Agent, Jwt
from a2a_proxy.directory.issuers import Issuers, discovery_url
from a2a_proxy.pipeline.cards.served import SecurityScheme
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound.authn.base import Authenticator, VerifiedCredential
from a2a_proxy.policy.facts import Caller
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.text import header_text

LEEWAY_SECONDS = 30
MAX_SUBJECT = 255
MAX_HEADER = 8192  # joserfc's 512 has no room for a certificate chain.

# These are the claims that are checked, each with what the refusal says of it.
_CAUSES = {
    "iss": "its issuer must be {issuer}",
    "aud": "its audience must be {audience}",
    "exp": "it has expired, or has no `exp`",
    "nbf": "it is not valid yet",
    "sub": f"it needs a `sub` of at most {MAX_SUBJECT} characters",
}

warnings.filterwarnings("ignore", "EdDSA is deprecated")  # Issuers still write it, and RFC 9864 is young.


class JwtAuthenticator(Authenticator):
    method = "jwt"
    is_opt_in = True

    async def authenticate(
        self, ctx: Context, agent: Agent, call: Call, earlier: Sequence[VerifiedCredential]
    ) -> VerifiedCredential | None:
        settings = agent.callers.jwt
        scheme, _, token = call.request.headers.get("Authorization", "").partition(" ")
        if not settings or scheme.lower() != "bearer":
            return None
        claims = await _signed_claims(token.strip(), settings, ctx.runtime.directory.issuers)
        _check_claims(claims, settings)
        _check_scopes(claims, settings)
        name = f"jwt:{header_text(settings.issuer)}#{header_text(claims['sub'])}"
        return VerifiedCredential(Caller(name, self.method), is_bearer_token=True)

    def challenge(self, agent: Agent, reason: str) -> str | None:
        error = ', error="invalid_token"' if reason == Reason.CREDENTIAL_INVALID else ""
        return f'Bearer realm="{agent.did}"{error}'

    def security_schemes(self, agent: Agent) -> list[SecurityScheme]:
        if not (jwt := agent.callers.jwt):
            return []
        found: dict[str, dict[str, Any]] = {
            "trustProxyJwt": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}
        }
        if not jwt.jwks_url:
            found["trustProxyOidc"] = {"type": "openIdConnect", "openIdConnectUrl": discovery_url(jwt.issuer)}
        if jwt.token_url:
            flow = {"tokenUrl": jwt.token_url, "scopes": {scope: scope for scope in jwt.scopes}}
            found["trustProxyOAuth2"] = {"type": "oauth2", "flows": {"clientCredentials": flow}}
        return [SecurityScheme(name, definition, jwt.scopes) for name, definition in found.items()]


async def _signed_claims(token: str, settings: Jwt, issuers: Issuers) -> dict[str, Any]:
    """Raises CREDENTIAL_INVALID unless a key of the issuer signed the token, with an accepted algorithm."""
    from joserfc import jws, jwt
    from joserfc.errors import JoseError

    registry = jws.JWSRegistry(algorithms=list(settings.algorithms), strict_check_header=False)
    registry.max_header_length = MAX_HEADER
    try:
        header = jws.extract_compact(token.encode(), registry=registry).headers()
        algorithm, kid = header["alg"], header.get("kid")
    except (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise _invalid("it is not a JWT") from None
    if algorithm not in settings.algorithms:
        raise _invalid(f"its algorithm must be one of {', '.join(settings.algorithms)}")
    for key in await issuers.keys(settings, kid):
        with suppress(JoseError, ValueError, TypeError):
            if isinstance(claims := jwt.decode(token, key, registry=registry).claims, dict):
                return claims
    raise _invalid("no key of the issuer signed it")


def _check_claims(claims: dict[str, Any], settings: Jwt) -> None:
    """joserfc sees only the claims that matter here, since it would also refuse an odd `iat` or `jti`."""
    from joserfc.errors import ClaimError
    from joserfc.jwt import JWTClaimsRegistry

    registry = JWTClaimsRegistry(
        leeway=LEEWAY_SECONDS,
        iss={"essential": True, "value": settings.issuer},
        aud={"essential": True, "value": settings.audience},
        exp={"essential": True},
        sub={"essential": True},
    )
    try:
        registry.validate({name: claims[name] for name in _CAUSES if name in claims})
    except ClaimError as error:
        cause = _CAUSES[error.claim.partition(",")[0]]  # Claims that are missing come as one list.
        raise _invalid(cause.format(issuer=settings.issuer, audience=settings.audience)) from None
    if len(claims["sub"]) > MAX_SUBJECT:
        raise _invalid(_CAUSES["sub"])


def _check_scopes(claims: dict[str, Any], settings: Jwt) -> None:
    granted = claims.get("scope", claims.get("scp"))
    granted = granted.split() if isinstance(granted, str) else granted if isinstance(granted, list) else []
    for scope in settings.scopes:
        if scope not in granted:
            raise _invalid(f"it lacks the scope {quoted(scope)}")


def _invalid(cause: str) -> Refusal:
    return Refusal(Reason.CREDENTIAL_INVALID, f"the bearer token is refused: {cause}; get a new one")
