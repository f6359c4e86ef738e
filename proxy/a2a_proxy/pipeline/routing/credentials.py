"""Adds `targets.credentials` to a call, so that the local agent need not hold a peer's secret.

A request may yet go to another peer, so each function that changes one returns a copy.
"""

from msgspec.structs import replace

from a2a_proxy.config.models import Credential
from a2a_proxy.directory.credentials import put
from a2a_proxy.directory.oauth import Subject
from a2a_proxy.pipeline.routing.route import Upstream
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy import passing
from a2a_proxy.policy.facts import User
from a2a_proxy.wire.refusal import NotSent, Reason, Refusal
from a2a_proxy.wire.traffic import Request


async def access_token(
    runtime: Runtime, upstream: Upstream, user: User | None = None, refused: str = ""
) -> str:
    """Returns an OAuth2 token other than the `refused` one, or "" if the peer needs none.

    Raises NotSent, or a plain Refusal if the fault is this user's, for which no peer is to be passed over.
    """
    credential, tokens = upstream.credential, runtime.directory.tokens
    if not (credential and credential.oauth2):
        return ""
    subject = _subject(upstream, user) if credential.exchanges_token else None
    try:
        return await tokens.get(credential.oauth2, refused, subject)
    except Refusal as refusal:
        if refusal.reason is Reason.USER_INVALID:
            raise
        raise NotSent(refusal.reason, refusal.advice).at(refusal.address) from None


def _subject(upstream: Upstream, user: User | None) -> Subject:
    if refusal := passing.exchangeable(user):
        raise refusal
    assert user and upstream.peer, "only a peer's credential exchanges tokens, and only a user's"
    return Subject.of(user.token, user.expires, upstream.peer.entry.did)


def withheld(request: Request) -> Request:
    """Drops the caller's own credentials, for a peer that they were not meant for."""
    if "Authorization" not in request.headers and "Cookie" not in request.headers:
        return request
    request = _copy(request)
    request.headers.popall("Authorization", None)
    request.headers.popall("Cookie", None)
    return request


def attached(request: Request, credential: Credential, token: str) -> Request:
    request = _copy(request)
    put(request, credential, token)
    request.key_pair = credential.key_pair
    return request


def _copy(request: Request) -> Request:
    return replace(request, headers=request.headers.copy())
