"""The route to the agent behind this proxy."""

from collections.abc import Awaitable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import starmap

from a2a_proxy.config.models import Agent, Credential
from a2a_proxy.directory.cards import OwnCardKey, ResolvedCard
from a2a_proxy.pipeline.cards.relocation import Mount
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.routing.route import Route, RoutedCall, Upstream
from a2a_proxy.wire import headers, interfaces, urls
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.operations import V03, V10
from a2a_proxy.wire.refusal import Outage, Refusal

RECHECK_SECONDS = 1  # A path is refused for not being in a card only if the card is no older than this.


class LocalRoute(Route):
    __slots__ = ("_agent", "_has_others", "_public_url", "translates")

    def __init__(self, ctx: Context, agent: Agent) -> None:
        self._ctx = ctx
        self._agent = agent
        self._public_url = ctx.runtime.public_urls[agent.name]
        self._has_others = len(ctx.runtime.served) > 1
        self.translates = agent.translate

    @property
    def base_url(self) -> str:
        return urls.as_named(self._public_url, self._ctx.host)

    async def select(self, routed: RoutedCall, remembered: str = "") -> Upstream:
        return self._upstream(routed.card, routed.interface)

    async def card(self) -> ResolvedCard:
        """The agent is asked each time, and with the caller's own `A2A-Version`.

        Peers take a card as a sign of life, so the last good one stands in only for an agent that answers.
        """
        stated = headers.stated_version(self._ctx.call.request)
        version = stated if len(stated) < 32 and stated.isascii() and stated.isprintable() else ""
        try:
            return await self._card(version, max_age=0)
        except Refusal as refusal:
            if refusal.outage is not Outage.BUSY:
                raise
        registry = self._ctx.runtime.config.registry
        return await self._card(version, max_age=registry.cache + registry.max_stale)

    async def check_health(self) -> None:
        """Raises Refusal unless the agent gives its card, or a service that has none takes connections."""
        if self._agent.protocol == "http":
            await self._ctx.runtime.directory.cards.listening.get(self._agent.urls[0])
        else:
            await self._card("", max_age=0)

    async def mount(self, card: Card) -> Mount:
        address, tenant = self._ctx.runtime.grpc_address, f"/{self._agent.name}" if self._has_others else None
        return Mount(
            self.base_url,
            address,
            address,
            tenant,
            plain_scopes=self._plain_scopes,
            translates=self.translates,
            only_v10=self._only_v10,
        )

    def _cards(self) -> Iterator[Awaitable[ResolvedCard]]:
        return starmap(self._card, self._card_versions())

    def _card_versions(self) -> tuple[tuple[str, float | None], ...]:
        """An agent may give another card for each version, and may have just changed it."""
        own, other = (V10, "") if self._ctx.call.version == V10 else ("", V10)
        return (own, None), (other, None), (own, RECHECK_SECONDS)

    async def _card(self, version: str, max_age: float | None = None) -> ResolvedCard:
        agent = self._agent
        if agent.protocol == "http":
            return service_card(agent.urls[0], agent.credentials)
        key = OwnCardKey(agent.urls[0], self._public_url, version, agent.card_url, agent.credentials)
        return await self._fetch(key, max_age)

    def _fetch(self, key: OwnCardKey, max_age: float | None) -> Awaitable[ResolvedCard]:
        cards = self._ctx.runtime.directory.cards
        return (cards.own if key.version in ("", V03, V10) else cards.own_unkept).get(key, max_age)


@lru_cache(maxsize=1024)
def service_card(url: str, credential: Credential | None, address: str = "") -> ResolvedCard:
    interface = interfaces.of_service(urls.as_written(url), trusted=True, direct=True)
    return ResolvedCard.without_card(url, replace(interface, address=address), credential=credential)
