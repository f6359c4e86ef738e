"""The path of a call to a local agent."""

from functools import partial

from yarl import URL

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import jws, proof
from a2a_proxy.pipeline import authn, documents, forwarding, gateway, relay
from a2a_proxy.pipeline.admission import Admission
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.wire import edit, interfaces
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import NotSent, Reason, Refusal
from a2a_proxy.wire.traffic import PROOF, TARGET, Binding, Reply

RECHECK_SECONDS = 1  # how old a card may be, to refuse a path for not being in it


async def handle(exchange: Exchange) -> Reply:
    agent, path = await _grpc_agent(exchange) if exchange.call.binding is Binding.GRPC else _agent(exchange)
    exchange.agent, exchange.decorate = agent, partial(authn.challenge, agent)
    request = exchange.call.request
    if request.method in ("GET", "HEAD") and (document := await documents.reply(exchange, agent, path)):
        return document
    if agent.gateway:
        return await gateway.handle(exchange, agent, path)

    interface = await _route(exchange, agent, path)
    admission = await Admission.authenticate(exchange, agent)
    trust = await admission.admit()
    if interface.binding is Binding.GRPC and exchange.call.tenant.startswith("/"):
        request = edit.for_tenant(exchange.call, interface.tenant)
    try:
        reply = await forwarding.to_agent(exchange, agent, admission.owners, interface, trust, request)
    except NotSent:
        await admission.refund()
        raise
    if exchange.call.operation.gives == "card":
        await forwarding.rewrite_card(
            exchange, reply, partial(documents.served_card, exchange.runtime, agent)
        )
    return await relay.deliver(exchange, reply)


def _agent(exchange: Exchange) -> tuple[Agent, str]:
    if found := exchange.runtime.agent_at(exchange.host, exchange.call.request.path):
        return found
    raise Refusal(
        Reason.AGENT_NOT_FOUND,
        "no agent is served at this host and path; by default each is under /agents/NAME",
    )


async def _grpc_agent(exchange: Exchange) -> tuple[Agent, str]:
    """gRPC has no path, so an agent is named as `/NAME`: in `Trust-Target`, or as the tenant of its card."""
    call, served = await exchange.decode(Binding.GRPC, exchange.call.request.path), exchange.runtime.served
    named = call.request.trust.get(TARGET) or (call.tenant if call.tenant.startswith("/") else "")
    name, slash, rest = named.removeprefix("/").partition("/")
    if name in served:
        return served[name], slash + rest
    if len(served) == 1 and not named:
        return next(iter(served.values())), ""
    try:
        audience = jws.parse(call.request.trust[PROOF], proof.CALL).claims["aud"]
        return next(agent for agent in served.values() if agent.did == audience), ""
    except (KeyError, ValueError, StopIteration):
        advice = "name the agent: send the tenant that its card gives, or its name as trust-target metadata"
        raise Refusal(Reason.AGENT_NOT_FOUND, advice) from None


async def _route(exchange: Exchange, agent: Agent, path: str) -> Interface:
    """Finds the agent's interface, and decodes the call as that interface would read it."""
    call = exchange.call
    if agent.protocol == "http" and call.binding is not Binding.GRPC:
        await exchange.decode(Binding.HTTP, path)
        return interfaces.of_service(URL(agent.url or ""), trusted=True)
    own, other = (V10, "") if call.version == V10 else ("", V10)
    for version, max_age in ((own, None), (other, None), (own, RECHECK_SECONDS)):
        known = (await documents.described(exchange.runtime, agent, version, max_age)).interfaces.values()
        if call.binding is Binding.GRPC:
            if interface := interfaces.speaking(known, Binding.GRPC, call.version):
                return interface
        elif interface := interfaces.locate(known, call.request.method, path, call.version):
            await exchange.decode(interface.binding, interfaces.remainder(interface, path))
            return interface
    raise Refusal(
        Reason.AGENT_NOT_FOUND,
        "no interface of the agent takes this method and path; see its /.well-known/agent-card.json",
    )
