"""What anybody may read of a local agent: its card, its DID document and its health."""

import orjson
from yarl import URL

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import did
from a2a_proxy.directory.cards import Described, Own
from a2a_proxy.pipeline import own_card
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.wire import cards, decode, interfaces
from a2a_proxy.wire.cards import Card, Listed
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.traffic import Binding, Reply, json_reply


async def reply(exchange: Exchange, agent: Agent, path: str) -> Reply | None:
    runtime, path = exchange.runtime, path.removesuffix("/")
    if path in interfaces.DID_PATHS:
        exchange.document = "did"
        public = runtime.public_urls[agent.name]
        return json_reply(orjson.dumps(did.document(agent.did, agent.identity.key.public, public)))
    if path == interfaces.HEALTH_PATH:
        exchange.document = "health"
        if agent.url and agent.protocol == "http":
            await runtime.directory.cards.listening.get(agent.url)
        elif agent.url:
            await described(runtime, agent, "", max_age=0)
        return json_reply(b'{"status":"ok"}')
    if path in cards.PATHS and agent.url and agent.protocol == "a2a":
        exchange.document = "card"
        version = decode.stated_version(exchange.call.request)
        known = await described(runtime, agent, version if version.isascii() and len(version) < 32 else "", 0)
        return own_card.reply(exchange.call.request, await served_card(runtime, agent, known.card))
    return None


async def described(runtime: Runtime, agent: Agent, version: str, max_age: float | None) -> Described:
    own = Own(agent.url or "", runtime.public_urls[agent.name], version)
    return await runtime.directory.cards.own.get(own, max_age)


async def served_card(runtime: Runtime, agent: Agent, card: Card) -> Card:
    public, listener = runtime.public_urls[agent.name], runtime.config.inbound
    behind = interfaces.of_own_agent(cards.interfaces(card), URL(agent.url or ""), public)

    def move(listed: Listed) -> Listed | None:
        if not (interface := behind.get(listed)):
            return None
        if listed.binding is not Binding.GRPC:
            return listed._replace(url=interfaces.public_url(interface, public))
        if not (listener and listener.grpc_public_address):
            return None
        shared = len(runtime.served) > 1 and listed.version == V10
        return listed._replace(
            url=listener.grpc_public_address, tenant=f"/{agent.name}" if shared else listed.tenant
        )

    return own_card.served(own_card.relocated(card, move), card, agent, agent.url or "", public)
