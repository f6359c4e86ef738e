"""Authenticates by a bearer JWT from an OAuth2 or OpenID Connect issuer. joserfc loads on first use."""

import json
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import IntEnum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from a2a_proxy.config.models import Agent, Jwt
from a2a_proxy.config.users import Login
from a2a_proxy.crypto.jwks import SigningKey
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.cards.served import SecurityScheme
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound import resource_metadata
from a2a_proxy.pipeline.inbound.authn.base import Authenticator, VerifiedCredential
from a2a_proxy.policy.facts import Caller
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.text import header_text

if TYPE_CHECKING:
    from a2a_proxy.directory import issuers as discovery
    from a2a_proxy.directory.issuers import Issuers
    from a2a_proxy.pipeline.inbound.authn import claims, token_user
    from a2a_proxy.pipeline.inbound.authn.claims import Claims
else:
    claims = LazyModule("a2a_proxy.pipeline.inbound.authn.claims")
    token_user = LazyModule("a2a_proxy.pipeline.inbound.authn.token_user")
    discovery = LazyModule("a2a_proxy.directory.issuers")

MAX_HEADER = 8192  # joserfc's 512 has no room for a certificate chain.

warnings.filterwarnings("ignore", "EdDSA is deprecated")  # Issuers still write it, and RFC 9864 is young.


class _BearerToken(NamedTuple):
    """Nothing in it is verified yet."""

    signed: Any  # joserfc's
    algorithm: object
    kid: object
    claims: "Claims"


class _Check(IntEnum):
    """A token that fails a later one came nearer to being admitted."""

    SIGNATURE = auto()
    KEYS_AT_HAND = auto()  # Keys that cannot be read might have verified it.
    REGISTERED_CLAIMS = auto()
    PINNED_CLAIMS = auto()
    SCOPES = auto()


class _Miss(NamedTuple):
    """Why one entry of `callers.jwt` does not admit a token."""

    failed: _Check
    refusal: Refusal
    settings: Jwt


class JwtAuthenticator(Authenticator):
    method = "jwt"
    is_opt_in = True

    async def authenticate(
        self, ctx: Context, agent: Agent, call: Call, earlier: Sequence[VerifiedCredential]
    ) -> VerifiedCredential | None:
        """Verifies the bearer token against the entries of `callers.jwt`.

        The first entry that admits it names the caller. If none does, the one that came nearest gives the
        refusal.
        """
        words = call.request.headers.get("Authorization", "").split()  # Agents part them at a tab too.
        if not (agent.callers.jwt and words and words[0].lower() == "bearer"):
            return None
        text = " ".join(words[1:])
        token, misses = _read(text), []
        for settings in _entries_for(token, agent.callers.jwt):
            found = await _caller_name(token, settings, ctx.runtime.directory.issuers)
            if isinstance(found, str):
                user = token_user.user_of(found, text, token.claims, settings) if settings.users else None
                caller = Caller(found, self.method)
                return VerifiedCredential(caller, user=user, token_claims=token.claims)
            misses.append(found)
        nearest = max(misses, key=lambda miss: miss.failed)
        if nearest.failed is _Check.SCOPES:
            ctx.needed_scopes = nearest.settings.scopes
        raise nearest.refusal.again()

    def challenge(self, ctx: Context, agent: Agent) -> str | None:
        """Returns the Bearer challenge.

        It names scopes only if they are the same for every issuer, or if a token lacked them.
        """
        asked = {each.scopes for each in agent.callers.jwt}
        scopes = ctx.needed_scopes or (asked.pop() if len(asked) == 1 else ())
        is_invalid = ctx.record.outcome == Reason.CREDENTIAL_INVALID
        parameters = {
            "realm": agent.did,
            "error": "insufficient_scope" if ctx.needed_scopes else "invalid_token" if is_invalid else "",
            "scope": header_text(" ".join(scopes)).replace("\\", "%5C").replace('"', "%22"),
            "resource_metadata": resource_metadata.url(ctx, agent),
        }
        return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in parameters.items() if value)

    def security_schemes(self, agent: Agent) -> list[SecurityScheme]:
        """Returns the schemes of each issuer that can admit a call. Later ones end in `_2`, and so on."""
        schemes: list[SecurityScheme] = []
        for number, jwt in enumerate(agent.callers.jwt, 1):
            if agent.users.required and not jwt.users:
                continue
            suffix = f"_{number}" if number > 1 else ""
            found: dict[str, dict[str, Any]] = {
                "trustProxyJwt": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}
            }
            if jwt.is_discovered:
                url = discovery.discovery_url(jwt.issuer)
                found[f"trustProxyOidc{suffix}"] = {"type": "openIdConnect", "openIdConnectUrl": url}
            if jwt.token_url:
                flow = {"tokenUrl": jwt.token_url, "scopes": {scope: scope for scope in jwt.scopes}}
                found[f"trustProxyOAuth2{suffix}"] = {"type": "oauth2", "flows": {"clientCredentials": flow}}
            for name, definition in found.items():
                if not any((each.definition, each.scopes) == (definition, jwt.scopes) for each in schemes):
                    schemes.append(SecurityScheme(name, definition, jwt.scopes))
        return schemes


async def verified_id_token(text: str, login: Login, issuers: "Issuers") -> tuple[str, "Claims"]:
    """Returns the user and the claims. It is checked as a caller's token is, and refused in its own terms."""
    token = _read(text)
    if isinstance(found := await _caller_name(token, login.id_tokens, issuers), _Miss):
        advice = found.refusal.advice.replace("bearer token", "ID token").replace(
            "callers.jwt", "users.login"
        )
        raise Refusal(found.refusal.reason, advice)
    return found, token.claims


def _registry(algorithms: Sequence[str] = ()) -> Any:
    from joserfc import jws

    registry = jws.JWSRegistry(algorithms=list(algorithms), strict_check_header=False)
    registry.max_header_length = MAX_HEADER
    return registry


def _read(text: str) -> _BearerToken:
    from joserfc import jws
    from joserfc.errors import JoseError

    with suppress(JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        signed = jws.extract_compact(text.encode(), registry=_registry())
        header, said = signed.headers(), json.loads(signed.payload)
        if isinstance(said, dict):
            return _BearerToken(signed, header["alg"], header.get("kid"), said)
    raise claims.invalid("it is not a JWT")


def _entries_for(token: _BearerToken, entries: Sequence[Jwt]) -> Sequence[Jwt]:
    """Returns the entries for the token's issuer, or all of them for a JWT-SVID that names none."""
    issuer = token.claims.get("iss")
    if issuer is None and str(token.claims.get("sub")).startswith(caller_names.SPIFFE):
        return entries
    if named := [each for each in entries if each.issuer == issuer]:
        return named
    known = " or ".join(dict.fromkeys(each.issuer for each in entries))
    has = "it has none" if issuer is None else f"it is {quoted(issuer)}"
    raise claims.invalid(f"its issuer must be {known}, by callers.jwt, and {has}")


async def _caller_name(token: _BearerToken, settings: Jwt, issuers: "Issuers") -> str | _Miss:
    check = _Check.SIGNATURE
    try:
        key = await _signer(token, settings, issuers)
        check = _Check.REGISTERED_CLAIMS
        claims.check_registered(token.claims, settings, key.signs_svids)
        check = _Check.PINNED_CLAIMS
        claims.check_pinned(token.claims, settings)
        subject = claims.subject(token.claims, settings)
        check = _Check.SCOPES
        claims.check_scopes(token.claims, settings)
    except Refusal as refusal:
        failed = _Check.KEYS_AT_HAND if refusal.status == 503 else check
        return _Miss(failed, refusal.again(), settings)  # The copy has no traceback, which would be a cycle.
    return caller_names.of_token(settings.issuer, subject)


async def _signer(token: _BearerToken, settings: Jwt, issuers: "Issuers") -> SigningKey:
    """Raises CREDENTIAL_INVALID unless a key of the issuer signed the token, with an accepted algorithm."""
    if token.algorithm not in settings.algorithms:
        raise claims.invalid(
            f"its algorithm must be one of {', '.join(settings.algorithms)}, by callers.jwt.algorithms"
        )
    known = await issuers.keys(settings)
    if key := _verifying(token, settings, known):
        return key
    newest = await issuers.newest_keys(settings)
    if newest is not known and (key := _verifying(token, settings, newest)):
        return key
    raise claims.invalid("no key of the issuer signed it")


def _verifying(token: _BearerToken, settings: Jwt, keys: Iterable[SigningKey]) -> SigningKey | None:
    """Returns the key that signed the token, or None.

    A key id only narrows the search, so either the token or a key may lack one.
    """
    from joserfc import jws
    from joserfc.errors import JoseError

    registry = _registry(settings.algorithms)
    for each in keys:
        if not token.kid or each.kid in (None, token.kid):
            with suppress(JoseError, ValueError, TypeError):
                if jws.validate_compact(token.signed, each.key, registry=registry):
                    return each
    return None
