"""Serves the public documents of a local agent or a gateway: cards, DID document, health and peers."""

from functools import partial
from typing import TYPE_CHECKING

import orjson

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import did
from a2a_proxy.directory.cards import ResolvedCard
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.cards import served
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound import authn
from a2a_proxy.pipeline.inbound.routes import find_route, gateway_entrance
from a2a_proxy.pipeline.routing.route import Route
from a2a_proxy.wire import cards, interfaces
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.traffic import Reply, json_reply

if TYPE_CHECKING:
    from a2a_proxy.pipeline.routing import discover
else:
    discover = LazyModule("a2a_proxy.pipeline.routing.discover")


async def reply(ctx: Context, agent: Agent, path: str) -> Reply | None:
    """Returns the document at a path under the agent's own, or None if the path is not that of one."""
    if path.removesuffix("/") in interfaces.DID_PATHS:
        ctx.record.document = "did"
        url, (signing, *others) = ctx.runtime.public_urls[agent.name], (k.public for k in agent.identity.keys)
        return json_reply(orjson.dumps(did.document(agent.did, signing, url, others)))
    if agent.gateway and path.removesuffix("/") == "/discover":
        return await discover.reply(ctx, gateway_entrance(ctx, agent))
    if agent.gateway and path.removesuffix("/") == interfaces.HEALTH_PATH:
        return await _health(ctx, None)
    route, rest = find_route(ctx, agent, path)
    if rest.removesuffix("/") == interfaces.HEALTH_PATH:
        return await _health(ctx, route)
    if rest.removesuffix("/") in cards.PATHS and agent.protocol == "a2a":
        return await route.card_reply(partial(served_card, agent, route))
    return None


async def served_card(agent: Agent, route: Route, source: ResolvedCard, card: Card) -> Card:
    """Rewrites a public or an extended card for the inbound listener."""
    mount, schemes = await route.mount(card), authn.security_schemes(agent)
    return served.as_agent(agent, source, card, mount, schemes, route.cards_of_replicas())


async def _health(ctx: Context, route: Route | None) -> Reply:
    """Answers a health check. A gateway itself has no route to check."""
    ctx.record.document = "health"
    if route:
        await route.check_health()
    return json_reply(b'{"status":"ok"}')
