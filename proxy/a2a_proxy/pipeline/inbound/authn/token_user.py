"""Reads the user from a verified token, with the scopes and claims that may be passed on."""

import orjson

from a2a_proxy.config.models import Jwt
from a2a_proxy.crypto.chain import MAX_ACTORS
from a2a_proxy.pipeline.inbound.authn import claims
from a2a_proxy.pipeline.inbound.authn.claims import Claims
from a2a_proxy.policy.facts import User
from a2a_proxy.wire import strict_json
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.splice import literal
from a2a_proxy.wire.text import header_text

# A chain has room for the largest claims and several links, and an agent's server for the headers.
MAX_SHARED = 2048  # This counts bytes of JSON, in ASCII.
MAX_SHARED_DEPTH = 16
MAX_ACTOR = 255  # characters, once percent-encoded


def user_of(name: str, token: str, said: Claims, settings: Jwt) -> User:
    """Raises USER_INVALID past a cap, since an agent would misjudge a user who came with only a part."""
    shared = shareable(shared_claims(said, settings))
    return User(name, said["exp"], claims.scopes(said), shared, _actors(said), token=token)


def shared_claims(said: Claims, settings: Jwt) -> Claims:
    return {each: value for each in settings.share_claims if (value := claims.find(said, each)) is not None}


def shareable(shared: Claims) -> Claims:
    """Returns the claims as every hop and binding will read them. Raises USER_INVALID."""
    if not shared:
        return shared
    try:
        if len(literal(shared)) <= MAX_SHARED:
            strict_json.check_size(text := orjson.dumps(shared), MAX_SHARED_DEPTH, MAX_SHARED)
            return dict(orjson.loads(text))
        cause = f"take more than {MAX_SHARED} bytes as JSON"
    except (TypeError, RecursionError, Refusal):
        cause = f"nest deeper than {MAX_SHARED_DEPTH}, or hold a lone surrogate or an integer past 64 bits"
    advice = f"the user's shared claims {cause}; name fewer in callers.jwt.share_claims at the first proxy"
    raise Refusal(Reason.USER_INVALID, advice)


def _actors(said: Claims) -> tuple[str, ...]:
    """Lists who acted for the user. RFC 8693 nests each earlier actor in the `act` of a later one."""
    actors: list[str] = []
    act = said.get("act")
    while act is not None:
        name = act.get("sub", act.get("client_id")) if isinstance(act, dict) else None
        text = header_text(str(name)).replace(",", "%2C") if type(name) in (str, int) else ""
        if not 0 < len(text) <= MAX_ACTOR or len(actors) == MAX_ACTORS:
            advice = (
                f"the bearer token's `act` must nest at most {MAX_ACTORS} objects, each with a `sub` or a "
                f"`client_id` of at most {MAX_ACTOR} characters; ask its issuer for another"
            )
            raise Refusal(Reason.USER_INVALID, advice)
        actors.append(text)
        act = act.get("act")
    return tuple(reversed(actors))
