"""The base of the routes to peers, which start at the outbound listener or at a gateway."""

from dataclasses import replace

from msgspec import Struct

from a2a_proxy.config.models import Agent, Targets
from a2a_proxy.directory.card_finder import is_outage
from a2a_proxy.directory.cards import ResolvedCard
from a2a_proxy.pipeline.cards import relocation, security
from a2a_proxy.pipeline.cards.relocation import Mount, lists_grpc_03
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.record import PeerStatus
from a2a_proxy.pipeline.routing import peers
from a2a_proxy.pipeline.routing.peers import Peer
from a2a_proxy.pipeline.routing.route import Route, Upstream
from a2a_proxy.wire import interfaces, urls
from a2a_proxy.wire.bases import Base
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.registry import Record

GENERIC_CARD = ResolvedCard.without_card("", *interfaces.GENERIC, interfaces.GENERIC_GRPC)


class Entrance(Struct, frozen=True):
    """Whose `targets` apply, and where the base URLs of its peers are served."""

    agent: Agent
    targets: Targets
    url: str  # The base URLs follow this.
    grpc_address: str | None
    grpc_prefix: str  # In a gRPC tenant the base URLs follow this.


class PeerRoute(Route):
    __slots__ = ("_base", "_entrance", "targets", "translates")

    targets: Targets
    translate_key = "targets.translate"

    def __init__(self, ctx: Context, entrance: Entrance, base: Base) -> None:
        self._ctx = ctx
        self._entrance = entrance
        self._base = base
        self.targets = entrance.targets
        self.translates = entrance.targets.translate or (entrance.agent.gateway and entrance.agent.translate)

    @property
    def base_url(self) -> str:
        return self._peers_url + self._base.path

    @property
    def target(self) -> str:
        return f"the capability {self._base.name}" if self.chooses_peer else self._base.name

    @property
    def _peers_url(self) -> str:
        return urls.as_named(self._entrance.url, self._ctx.host)

    @property
    def capability(self) -> str:
        return self._base.name if self.chooses_peer else ""

    async def mount(self, card: Card) -> Mount:
        """Returns where the peer's card is to point.

        gRPC has no path, so the base is the tenant. A2A 0.3 has no tenant either, and gets a port.
        """
        entrance, path = self._entrance, self._base.path
        tenant, open_port, port = entrance.grpc_prefix + path, self._ctx.runtime.services.open_grpc_port, None
        if open_port and not entrance.agent.gateway and (self.translates or lists_grpc_03(card)):
            port = await open_port(tenant)
        generic, prefer = self.chooses_peer, self.targets.prefer
        return Mount(
            self.base_url,
            entrance.grpc_address,
            port,
            tenant,
            generic,
            prefer,
            self._plain_scopes,
            self._peers_url,
            self.translates,
            self.translate_key,
            self._only_v10,
        )

    async def relocate(self, source: ResolvedCard, card: Card) -> Card:
        """Rewrites `card`, which came from the same peer as `source`, for the outbound listener."""
        mount = await self.mount(card)
        moved = relocation.relocate(source, card, mount)
        moved = security.without_supplied(source, moved, signs=bool(self.targets.sign))
        return relocation.with_scopes(security.with_absolute_logins(source, moved), mount)

    def explain(self, failed: Upstream, failure: Refusal) -> Refusal:
        """Returns the refusal for a failed attempt.

        A peer that was tried on its last good card, and takes no call either, is not live.
        """
        return (failed.peer and self._outage(failed.peer)) or failure

    def _outage(self, peer: Peer) -> Refusal | None:
        """Returns the refusal that the peer was spared by its last good card, if it was."""
        failure = self._ctx.runtime.directory.cards.outage(peer.card)
        return failure and peers.as_not_live(self.targets, peer.entry, failure)

    async def _shown_card(self, peer: Peer) -> ResolvedCard:
        """Returns the card to serve. A gateway's are public, so it prefers one fetched without credentials.

        Raises Refusal while an outage hides whether there is.
        """
        if not (self._entrance.agent.gateway and peer.entry.did in self.targets.credentials):
            return peer.card
        as_stranger = self.targets.model_copy(update={"credentials": {}})
        try:
            public = await peers.vet(self._ctx.runtime, as_stranger, peer.entry, self._ctx.call.version)
        except Refusal as refusal:
            if is_outage(refusal):
                raise
            return peer.card
        if public.card.source != peer.card.source:  # A stranger's search went on to another agent's card.
            return peer.card
        return replace(public.card, credential=peer.card.credential)

    async def _vet_named(self, entry: Record, version: str) -> Peer:
        """Vets a peer that the call itself names, so that the log and the receipt name it even if refused."""
        self._ctx.record.peer = PeerStatus(entry.did, entry)
        peer = await peers.vet(self._ctx.runtime, self.targets, entry, version)
        self._ctx.record.peer = peer.status
        return peer

    @staticmethod
    async def _generic_card() -> ResolvedCard:
        return GENERIC_CARD
