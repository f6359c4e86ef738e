"""What anybody may read of a local agent or a gateway: cards, its DID document, its health and its peers."""

import orjson

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import did
from a2a_proxy.directory.cards import ResolvedCard
from a2a_proxy.pipeline.cards import served
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound import authn, gateway
from a2a_proxy.pipeline.routing import discover
from a2a_proxy.pipeline.routing.local import LocalRoute
from a2a_proxy.pipeline.routing.route import Route
from a2a_proxy.wire import cards, interfaces
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.traffic import Reply, json_reply


async def reply(ctx: Context, agent: Agent, path: str) -> Reply | None:
    """Returns the document at a path under the agent's own, or None if the path is not that of one."""
    name = path.removesuffix("/")
    if name in interfaces.DID_PATHS:
        ctx.record.document = "did"
        public = ctx.runtime.public_urls[agent.name]
        return json_reply(orjson.dumps(did.document(agent.did, agent.identity.key.public, public)))
    if name == interfaces.HEALTH_PATH:
        ctx.record.document = "health"
        if agent.url:
            await LocalRoute(ctx, agent).check_health()
        return json_reply(b'{"status":"ok"}')
    if not agent.gateway:
        has_card = name in cards.PATHS and agent.protocol == "a2a"
        return await _card_reply(ctx, agent, LocalRoute(ctx, agent)) if has_card else None
    if name == "/discover":
        return await discover.reply(ctx, gateway.entrance(ctx, agent))
    route, rest = gateway.find_route(ctx, agent, path)
    return await _card_reply(ctx, agent, route) if rest in cards.PATHS else None


async def served_card(agent: Agent, route: Route, source: ResolvedCard, card: Card) -> Card:
    """Rewrites a public or an extended card for the inbound listener."""
    return served.as_agent(agent, source, card, await route.mount(card), authn.security_schemes(agent))


async def _card_reply(ctx: Context, agent: Agent, route: Route) -> Reply:
    ctx.record.document = "card"
    source = await route.card()
    return served.reply(ctx.call.request, await served_card(agent, route, source, source.card))
