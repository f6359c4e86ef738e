"""The path of a call from a local agent to a peer."""

from hashlib import sha256
from typing import TYPE_CHECKING
from urllib.parse import unquote

from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline import origin
from a2a_proxy.pipeline.answer import Answer
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.dispatch import Sender, dispatch
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.outbound import sessions, trust_info
from a2a_proxy.pipeline.outbound.request_signer import RequestSigner
from a2a_proxy.pipeline.outbound.response_verifier import CheckedResponse
from a2a_proxy.pipeline.respond import Direction
from a2a_proxy.pipeline.routing.base_urls import find_route
from a2a_proxy.pipeline.routing.peer_route import Entrance
from a2a_proxy.pipeline.routing.route import grpc_path
from a2a_proxy.policy.targets import as_caller
from a2a_proxy.wire import cards
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.urls import below

if TYPE_CHECKING:
    from a2a_proxy.pipeline.outbound import behalf
    from a2a_proxy.pipeline.push import sender as push_sender
    from a2a_proxy.pipeline.routing import discover
    from a2a_proxy.wire import trust_metadata
else:
    behalf = LazyModule("a2a_proxy.pipeline.outbound.behalf")
    push_sender = LazyModule("a2a_proxy.pipeline.push.sender")
    trust_metadata = LazyModule("a2a_proxy.wire.trust_metadata")
    discover = LazyModule("a2a_proxy.pipeline.routing.discover")


async def handle(ctx: Context) -> Answer:
    entrance, path = await _authenticate(ctx)
    ctx.record.agent, reading = entrance.agent, ctx.call.request.is_read_only
    ctx.permit.assign_agent("outbound", entrance.agent.name)
    if reading and path.removesuffix("/") == "/discover":
        return Answer(await discover.reply(ctx, entrance))
    if (managed := below(path, "/scopes")) is not None:
        return Answer(await sessions.manage(ctx, entrance, managed))
    route, rest = find_route(ctx, entrance, path)
    ctx.permit.assign_caller(path.removesuffix(rest))  # Here each target gets the part of a caller.
    if reading and rest in cards.PATHS:
        return Answer(await route.card_reply(route.relocate))

    caller = as_caller(entrance.agent.did, entrance.targets)
    ctx.record.authenticated(caller, {})
    routed = await route.decode(rest)
    if entrance.agent.users.in_metadata:
        await offload(len(routed.call.request.body), trust_metadata.remove, routed.call)
    ctx.runtime.store.require_room()
    parent = await behalf.load(ctx, entrance) if entrance.targets.carries_user else None
    session = await sessions.load(ctx, entrance.agent, parent, route.capability)
    # Nothing is sent while the store is down, which loading a parent or a session would have shown.
    probing = None if parent or session else await ctx.runtime.services.recorder.probe.start()
    signer: Sender = RequestSigner(ctx, entrance, caller, parent, session, probing)
    if entrance.agent.receives_push:
        signer = push_sender.relaying(ctx, entrance.agent, signer)
    ctx.facts = signer.facts
    upstream = await route.select(routed, session.remembered_peer() if session else "")
    return await dispatch(ctx, route, upstream, signer, route.relocate)


async def _authenticate(ctx: Context) -> tuple[Entrance, str]:
    """Finds the local agent by its token, and returns the path without the token that may start it."""
    runtime, request, listener = ctx.runtime, ctx.call.request, ctx.runtime.config.outbound
    assert listener, "only this listener takes outbound calls"
    if ctx.codec.has_url:
        origin.check(ctx.host, request.headers, listener.listen, listener.public_url)
        path = request.path
    else:
        path = await grpc_path(ctx)
    token, prefix = request.trust.get("Trust-Token"), ""
    if path.startswith("/t/"):
        prefix = "/t/" + path[3:].partition("/")[0]
        token = unquote(prefix[3:])
    if token is not None:
        sender = runtime.senders_by_token.get(sha256(token.encode(errors="replace")).digest())
    else:
        sender = runtime.senders[0] if len(runtime.senders) == 1 and not runtime.senders_by_token else None
    if sender:
        entrance = Entrance(*sender, listener.public_url + prefix, listener.grpc_public_address, prefix)
        return entrance, path[len(prefix) :]
    if not runtime.senders:
        raise Refusal(Reason.CALLER_DENIED, "no agent here has `targets`; add them to the one that calls")
    advice = (
        "send the content of the agent's targets.token_file as Trust-Token, or start the path with /t/TOKEN"
    )
    raise Refusal(Reason.CREDENTIAL_INVALID, advice)


OUTBOUND = Direction(handle, CheckedResponse.for_refusal, trust_info.add, shows_addresses=True)
