"""The path of a call through a gateway: admitted by its `callers`, and sent to whom its `targets` pick.

It is never signed, since the gateway would then vouch for a stranger's words.
"""

from functools import partial

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline import capability, credentials, discover, forwarding, own_card, peer_card, relay
from a2a_proxy.pipeline.admission import Admission
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.pipeline.routes import Route
from a2a_proxy.wire import bases, cards
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.refusal import NotSent
from a2a_proxy.wire.traffic import Reply


async def handle(exchange: Exchange, agent: Agent, path: str) -> Reply:
    call, reading = exchange.call, exchange.call.request.method in ("GET", "HEAD")
    if reading and path.removesuffix("/") == "/discover":
        return await discover.reply(exchange, agent, exchange.runtime.public_urls[agent.name])
    base, path = bases.split(path)
    route = capability.route(exchange, agent, base)
    if reading and path in cards.PATHS:
        exchange.document = "card"
        return own_card.reply(call.request, await _served(route, await peer_card.of(route)))

    await route.understand(path)
    admission = await Admission.authenticate(exchange, agent)
    admission.require_credential()
    peer, interface = await route.choose()
    owners = admission.owners
    owners.namespace = f"{agent.did} {peer.record.did}"  # two agents may use one id
    trust = await admission.admit()
    admission.signer.learners.append(route.learn)
    if base.kind == "capability" or admission.facts.caller.method == "jwt":
        credentials.withhold(call.request)
    while True:
        try:
            onward = partial(forwarding.to_agent, exchange, agent, owners, interface, trust)
            reply = await route.send(interface, onward)
            break
        except NotSent:
            # Ids were checked against this agent's, so only a call that names none can go to another.
            if not (following := await route.another()) or call.tasks or call.context:
                await admission.refund()
                raise
            peer, interface = following
            owners.namespace = f"{agent.did} {peer.record.did}"
    if call.operation.gives == "card":
        await forwarding.rewrite_card(exchange, reply, partial(_served, route))
    return await relay.deliver(exchange, reply)


async def _served(route: Route, card: Card) -> Card:
    runtime, agent = route.exchange.runtime, route.agent
    assert runtime.config.inbound and route.record
    public = runtime.public_urls[agent.name]
    moved = await peer_card.relocated(route, runtime.config.inbound, public, f"/{agent.name}", card)
    return own_card.served(moved, card, agent, route.record.url or "", public + route.base.path)
