"""`targets.credentials`: what a peer asks for, added here so that the local agent holds no secret."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from a2a_proxy.config.models import Credential
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.wire import places
from a2a_proxy.wire.refusal import NotSent, Refusal
from a2a_proxy.wire.traffic import Binding, Reply, Request

Onward = Callable[[Request], Awaitable[Reply]]

_GRPC_UNAUTHENTICATED = 16


def withhold(request: Request) -> None:
    """Drops the caller's own credentials, which were not meant for whoever the proxy picks."""
    request.headers.popall("Authorization", None)
    request.headers.popall("Cookie", None)


async def send(exchange: Exchange, credential: Credential | None, request: Request, onward: Onward) -> Reply:
    if not credential:
        return await onward(request)
    request = replace(request, headers=request.headers.copy())  # the original may yet go to another peer
    if key := credential.api_key:
        places.put(request, key.location, key.name, key.file.text)
    elif credential.bearer_file:
        request.headers["Authorization"] = f"Bearer {credential.bearer_file.text}"
    if not credential.oauth2:
        return await onward(request)

    tokens = exchange.runtime.directory.tokens
    try:
        token = await tokens.get(credential.oauth2)
    except Refusal as refusal:
        raise NotSent(refusal.reason, refusal.advice) from None
    request.headers["Authorization"] = f"Bearer {token}"
    reply = await onward(request)
    if reply.status != (_GRPC_UNAUTHENTICATED if exchange.call.binding is Binding.GRPC else 401):
        return reply
    # The one exception to "never twice": the peer said that it did not act, for want of a good token.
    try:
        request.headers["Authorization"] = f"Bearer {await tokens.get(credential.oauth2, refused=token)}"
    except Refusal:
        return reply
    return await onward(request)
