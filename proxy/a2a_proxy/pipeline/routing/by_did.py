"""The route to the one peer that a DID or a URL names."""

import re
from collections.abc import Awaitable, Iterator

from msgspec.structs import replace

from a2a_proxy.crypto.did import is_did
from a2a_proxy.directory.cards import ResolvedCard
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.record import PeerStatus
from a2a_proxy.pipeline.routing.peer_route import GENERIC_CARD, Entrance, PeerRoute
from a2a_proxy.pipeline.routing.peers import Peer
from a2a_proxy.pipeline.routing.route import RoutedCall, Upstream
from a2a_proxy.policy import targets as rules
from a2a_proxy.wire import interfaces, urls
from a2a_proxy.wire.bases import Base
from a2a_proxy.wire.operations import V03, V10
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.registry import Record

# Some clients decode the `%3A` before a did:web's port, which then reads as a path.
_DECODED_PORT = re.compile(r"did:web:[^:%]+:[0-9]{1,5}(?::|$)")
_PORT_REMEDY = "register it first or, if its number is a port, write the `:` before that as %253A in the URL"


class DidRoute(PeerRoute):
    __slots__ = ("_vetted",)

    def __init__(self, ctx: Context, entrance: Entrance, base: Base) -> None:
        super().__init__(ctx, entrance, base)
        self._vetted: Peer | None = None

    async def select(self, routed: RoutedCall, remembered: str = "") -> Upstream:
        peer, call = self._vetted or await self._peer(), routed.call
        if routed.card is GENERIC_CARD:
            return self._upstream(peer.card, None, peer)
        if peer.entry.protocol == "http" and interfaces.is_public(call.request.method, call.request.path):
            peer = replace(peer, signs=False)  # Its proxy gives these to anybody, unsigned.
        return self._upstream(routed.card, routed.interface, peer)

    async def card(self) -> ResolvedCard:
        peer = await self._peer()
        if peer.entry.protocol != "a2a":
            raise Refusal(Reason.AGENT_NOT_FOUND, f"{peer.entry.did} is not an A2A agent, and has no card")
        return await self._shown_card(peer)

    async def check_health(self) -> None:
        if outage := self._outage(await self._peer()):
            raise outage

    def _cards(self) -> Iterator[Awaitable[ResolvedCard]]:
        yield self._card()
        yield self._other_versions_card()
        yield self._generic_card()

    async def _card(self) -> ResolvedCard:
        return (await self._peer()).card

    async def _other_versions_card(self) -> ResolvedCard:
        """A peer may give another card for each version."""
        other = V03 if self._ctx.call.version == V10 else V10
        return (await self._vet_named((await self._peer()).entry, other)).card

    async def _peer(self) -> Peer:
        if not self._vetted:
            self._vetted = await self._vet_named(await self._entry(), self._ctx.call.version)
        return self._vetted

    async def _entry(self) -> Record:
        registry, (kind, name) = self._ctx.runtime.registry, self._base
        if kind == "url" and not urls.web_url(name):
            raise Refusal(Reason.AGENT_NOT_FOUND, f"{quoted(name)} is not a URL; percent-encode its slashes")
        if kind == "url":
            entry = await registry.at(name)
        elif not is_did(name):
            raise Refusal(Reason.AGENT_NOT_FOUND, f"{quoted(name)} is not a DID; check the base URL")
        elif objection := rules.listed(self.targets, name):
            self._ctx.record.peer = PeerStatus(name)
            raise objection[1]
        else:
            entry = await registry.agent(name)
        if not entry:
            remedy = _PORT_REMEDY if _DECODED_PORT.match(name) else "register it first"
            raise Refusal(Reason.AGENT_NOT_FOUND, f"{quoted(name)} is not in the registry; {remedy}")
        return entry
