"""The path of a call to a local agent, or through a gateway to a peer."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import jws, proof
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.answer import Answer
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.dispatch import Sender, dispatch, refund
from a2a_proxy.pipeline.inbound import authn, cors, documents, resource_metadata, token_endpoint
from a2a_proxy.pipeline.inbound.authn import CallerIdentity
from a2a_proxy.pipeline.inbound.authorize import Decision, authorize, require_credential
from a2a_proxy.pipeline.inbound.claim import Admission, claim
from a2a_proxy.pipeline.inbound.forwarder import Forwarder
from a2a_proxy.pipeline.inbound.repeats import Repeats
from a2a_proxy.pipeline.inbound.response_signer import ResponseSigner
from a2a_proxy.pipeline.inbound.routes import find_route
from a2a_proxy.pipeline.limits.calls import overloaded
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.respond import Direction
from a2a_proxy.pipeline.routing.route import Route, grpc_path
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import PROOF, Reply

if TYPE_CHECKING:
    from a2a_proxy.pipeline.inbound import handshake_origin
    from a2a_proxy.pipeline.push import receiver
    from a2a_proxy.pipeline.push import sender as push_sender
    from a2a_proxy.wire import consent_page, trust_metadata
else:
    handshake_origin = LazyModule("a2a_proxy.pipeline.inbound.handshake_origin")
    receiver = LazyModule("a2a_proxy.pipeline.push.receiver")
    push_sender = LazyModule("a2a_proxy.pipeline.push.sender")
    consent_page = LazyModule("a2a_proxy.wire.consent_page")
    trust_metadata = LazyModule("a2a_proxy.wire.trust_metadata")


async def handle(ctx: Context) -> Answer:
    if ctx.runtime.consent_url:
        consent_page.drop_cookies(ctx.call.request)
    if ctx.runtime.relays_push and receiver.is_notification(ctx):
        return Answer(await receiver.reply(ctx))
    is_for_metadata = ctx.call.request.path.startswith(resource_metadata.PATH)
    if is_for_metadata and (metadata := cors.public_document(ctx, resource_metadata.reply)):
        return Answer(metadata)
    agent, path = _agent_by_url(ctx) if ctx.codec.has_url else await _agent_by_name(ctx)
    ctx.record.agent = agent
    ctx.permit.assign_agent("inbound", agent.name)
    if ctx.page and (consent := await cors.prepare(ctx, ctx.page)):
        return Answer(consent)
    if ctx.call.request.is_read_only and (document := await documents.reply(ctx, agent, path)):
        return Answer(document)

    route, path = find_route(ctx, agent, path)
    if token_endpoint.is_form(ctx.call.request) and (token := await token_endpoint.forward(ctx, route, path)):
        return Answer(token)
    routed = await route.decode(path)
    identity = await authn.authenticate(ctx, agent, routed.call)
    require_credential(agent, routed.call, identity)
    await ctx.note_request(ctx.record.evidence, routed.call.request.body)
    if ctx.call.request.upgrade:
        handshake_origin.check(ctx, identity.caller)
    _count_call(ctx, agent, identity.caller.name)
    upstream = await route.select(routed)
    decision = await authorize(ctx, agent, routed.call, identity, upstream, route.target)
    if agent.users.in_metadata:
        await offload(len(routed.call.request.body), trust_metadata.remove, routed.call)
    repeats = _repeats(ctx, agent, identity, route)
    claiming = _claim_whole if decision.facts.grant or decision.approval else claim
    try:
        admission = await claiming(ctx, agent, identity, decision)
    except Refusal as refusal:
        if not (refusal.reason is Reason.REPLAYED and repeats and (nonce := await repeats.nonce())):
            raise
        admission = await claiming(ctx, agent, replace(identity, nonces=[nonce]), decision)
    forwarder: Sender = Forwarder(ctx, agent, identity, admission, repeats)
    if agent.webhooks.relay:
        forwarder = push_sender.relaying(ctx, agent, forwarder)
    return await dispatch(ctx, route, upstream, forwarder, partial(documents.served_card, agent, route))


def _count_call(ctx: Context, agent: Agent, caller: str) -> None:
    """Raises OVERLOADED for a caller that has more calls in flight than its part, or `callers.max_calls`."""
    count, most = ctx.permit.assign_caller(caller), agent.callers.max_calls
    if most and count > most:
        cause = f"this caller has callers.max_calls in flight, {most}"
        if agent.mode != "audit":
            raise overloaded(cause)
        ctx.record.waived(overloaded(cause))


def _repeats(ctx: Context, agent: Agent, identity: CallerIdentity, route: Route) -> Repeats | None:
    """Only an envelope that came alone may be repeated. A proof is to be made afresh."""
    if not identity.nonces or PROOF in ctx.call.request.trust:
        return None
    return Repeats(ctx.runtime.store, identity.nonces[0], agent.did, route.base_url)


async def _claim_whole(ctx: Context, agent: Agent, identity: CallerIdentity, decision: Decision) -> Admission:
    """A claim is applied even if its caller leaves meanwhile, so one that charges is awaited and refunded."""
    claiming = asyncio.create_task(claim(ctx, agent, identity, decision))
    try:
        return await asyncio.shield(claiming)
    except asyncio.CancelledError:
        with suppress(Refusal):
            if charge := (await claiming).charge:
                await refund(ctx, charge)
        raise


def _agent_by_url(ctx: Context) -> tuple[Agent, str]:
    if found := ctx.runtime.agent_at(ctx.host, ctx.call.request.path):
        return found
    advice = "no agent is served at this host and path; by default each is under /agents/NAME"
    raise Refusal(Reason.AGENT_NOT_FOUND, advice)


async def _agent_by_name(ctx: Context) -> tuple[Agent, str]:
    """A gRPC call names its agent as `/NAME`. One that does not goes to the audience of its proof."""
    path, served = await grpc_path(ctx), ctx.runtime.served
    name, slash, rest = path.removeprefix("/").partition("/")
    if name in served:
        return served[name], slash + rest
    if len(served) == 1 and not path:
        return next(iter(served.values())), ""
    try:
        audience = jws.parse(ctx.call.request.trust[PROOF], proof.CALL).claims["aud"]
        return next(agent for agent in served.values() if agent.did == audience), ""
    except (KeyError, ValueError, StopIteration):
        advice = "name the agent: send the tenant that its card gives, or its name as trust-target metadata"
        raise Refusal(Reason.AGENT_NOT_FOUND, advice) from None


def _add_headers(ctx: Context, reply: Reply) -> None:
    if ctx.record.refusal:
        authn.challenge(ctx, reply)
    cors.add_headers(ctx, reply)
    if ctx.runtime.consent_url and ctx.codec.has_url:
        is_own_site = ctx.record.agent is not None and ctx.record.agent.protocol == "http"
        consent_page.protect_from(reply.headers, shares_origin=not is_own_site)


INBOUND = Direction(
    handle, ResponseSigner.for_refusal, _add_headers, shows_addresses=False, begin=cors.notice_page
)
