"""Fetches cards: those of the agents behind this proxy, and those of their peers."""

import asyncio
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from http import HTTPStatus

from cachetools import TTLCache
from msgspec import Struct
from yarl import URL

from a2a_proxy.config.models import Credential, Limits, Registry
from a2a_proxy.crypto import cards as signatures
from a2a_proxy.directory.cache import MIB, Cache
from a2a_proxy.directory.card_finder import CardFinder, CardQuery, FoundCard, usual_places
from a2a_proxy.directory.client import Client, FetchError, cause
from a2a_proxy.directory.footprint import footprint
from a2a_proxy.directory.oauth import Tokens
from a2a_proxy.wire import cards, interfaces, urls
from a2a_proxy.wire.cards import Card, Listed
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Outage, Reason, Refusal, quoted
from a2a_proxy.wire.registry import Record

ROOM = 64 * MIB  # for the local agents' cards, and again for the peers'
RETRY_SECONDS = 1  # A peer whose card could not be fetched is asked again after this.

Resolve = Callable[[list[Listed]], dict[Listed, Interface]]


@dataclass(slots=True, eq=False)
class ResolvedCard:
    """An agent's card, and where each of its interfaces really is. A service that is not A2A has no card."""

    card: Card
    url: str  # the agent's, in the config or the registry
    resolve: Resolve  # This serves for the agent's extended card too.
    interfaces: tuple[Interface, ...]
    signs: bool = False  # It lists our extension.
    key: "OwnCardKey | PeerCardKey | None" = None
    credential: Credential | None = None  # The proxy shows this to the agent.
    source: Interface | None = None  # This gave the card, after any redirects.
    received: Card | None = None  # as it came, if it is signed and that differs
    doubtful: tuple[Interface, ...] = ()  # The card lists these, though the agent may well not speak them.
    needs_no_envelope: bool = False  # It says so, which counts only if it is signed.
    _checked: dict[Sequence[bytes], bool] = field(default_factory=dict)

    @classmethod
    def of_agent(cls, found: FoundCard, key: "OwnCardKey | PeerCardKey", resolve: Resolve) -> "ResolvedCard":
        card = found.card
        behind, signs = resolve(cards.interfaces(card)), cards.proof_did(card) is not None
        listed = tuple(behind.values())
        doubtful = tuple(behind[entry] for entry in cards.doubtful(card) if entry in behind)
        received = found.received if card.get("signatures") and found.received != card else None
        # A card that a redirect has brought from another origin may lead the credential to no other either.
        strays = found.has_left and not all(interfaces.is_near(each, URL(key.url)) for each in listed)
        credential = None if strays else key.credential
        resolved = cls(
            card, key.url, resolve, listed, signs, key, credential, found.source, received, doubtful
        )
        resolved.needs_no_envelope = cards.needs_no_envelope(card)
        return resolved

    @classmethod
    def without_card(
        cls, url: str, *found: Interface, credential: Credential | None = None
    ) -> "ResolvedCard":
        return cls({}, url, lambda _: {}, found, credential=credential)

    @property
    def public_url(self) -> str:
        """Returns a local agent's public URL, which the agent may itself have written in its card."""
        return self.key.public if isinstance(self.key, OwnCardKey) else ""

    @property
    def spoken(self) -> Sequence[Interface]:
        """Returns the interfaces that translation may rely on."""
        return [i for i in self.interfaces if i not in self.doubtful] if self.doubtful else self.interfaces

    def is_signed_by(self, keys: tuple[bytes, ...]) -> bool:
        if keys not in self._checked:
            self._checked = {keys: signatures.is_signed_by(self.received or self.card, keys)}
        return self._checked[keys]


class OwnCardKey(Struct, frozen=True):
    url: str
    public: str
    version: str  # the A2A-Version to ask with
    card_url: str | None = None
    credential: Credential | None = None
    address: str = ""  # of the replica to ask, if the URL's host has several
    replicas: tuple[str, ...] = ()  # These are the URLs of all the agent's, if it has several.


class PeerCardKey(Struct, frozen=True):
    did: str
    url: str
    card_url: str | None
    trusted: bool
    protocol: str
    version: str
    credential: Credential | None = None  # So a card is shown only to those who hold what fetched it.

    @classmethod
    def of(cls, entry: Record, version: str, credential: Credential | None) -> "PeerCardKey":
        asked = V10 if version == V10 and entry.protocol == "a2a" else ""
        return cls(
            entry.did, entry.url or "", entry.card_url, entry.trusted, entry.protocol, asked, credential
        )


class Cards:
    def __init__(self, client: Client, tokens: Tokens, settings: Registry, limits: Limits) -> None:
        self._finder = partial(CardFinder, client, tokens, timeout=limits.card)
        self._limits = limits
        self._fresh = settings.cache
        kept = partial(Cache, fresh=settings.cache, wait=limits.connect, room=ROOM, weigh=_weight)
        # The config bounds the first two, so none of their fetches waits behind another's.
        self.own: Cache[OwnCardKey, ResolvedCard] = kept(self._own, stale=math.inf, concurrency=sys.maxsize)
        self.listening = Cache(self._listening, fresh=1, concurrency=sys.maxsize)
        # A caller can name any version, so the cards for the unusual ones are fetched and never kept.
        self.own_unkept = Cache(self._own, fresh=0, size=0)
        self.peers: Cache[PeerCardKey, ResolvedCard] = kept(
            self._peer,
            stale=settings.cache + settings.max_stale,
            retry=min(RETRY_SECONDS, settings.cache),
            is_passing=_is_blip,
        )
        # These DIDs kept a search by capability waiting, so the next searches do not wait for them.
        self.slow: TTLCache[str, bool] = TTLCache(16_384, limits.card)
        # These JSON-RPC URLs redirected a call to the same URL with or without its last slash.
        self.redirected: TTLCache[URL, URL] = TTLCache(1024, 60)

    async def is_live(self, key: PeerCardKey) -> bool:
        """Tells whether the peer serves its card now. It does not wait for a peer that is still starting."""
        try:
            async with asyncio.timeout(self._limits.connect):
                await self.peers.get(key, self._fresh)
        except (Refusal, TimeoutError):
            return False
        return True

    def outage(self, card: ResolvedCard) -> Refusal | None:
        """Returns why a peer's card could not be fetched again, if this is its last good one."""
        return self.peers.failure(card.key) if isinstance(card.key, PeerCardKey) else None

    async def _own(self, agent: OwnCardKey) -> ResolvedCard:
        url = urls.as_written(agent.url)
        places = [urls.as_written(agent.card_url)] if agent.card_url else usual_places(url, agent.version)
        query = CardQuery(
            url, places, True, credential=agent.credential, version=agent.version, address=agent.address
        )
        found = await self._finder(query).find()
        if cards.proof_did(found.card) is not None:
            raise Refusal(
                Reason.INVALID_AGENT_RESPONSE,
                "the agent is already behind an a2a-proxy; set its `url` to the agent itself",
            )
        resolve = partial(interfaces.of_own_agent, agent_url=url, public=agent.public)
        resolve_here = partial(_at_replica, resolve, agent) if agent.replicas else resolve
        return ResolvedCard.of_agent(found, agent, resolve_here)

    async def _peer(self, peer: PeerCardKey) -> ResolvedCard:
        url, card_url = urls.web_url(peer.url), urls.web_url(peer.card_url)
        if not url:
            raise Refusal(Reason.AGENT_UNREACHABLE, "its url in the registry is not an HTTP URL; correct it")
        # An operator's card_url is the only place, since the usual ones may have another agent's card.
        places = [card_url] if card_url else []
        places += [] if card_url and peer.trusted else usual_places(url, peer.version)
        query = CardQuery(url, places, False, peer.trusted, peer.credential, peer.version)
        if peer.protocol == "http":
            await self._check_health(query)
            service = ResolvedCard.without_card(peer.url, interfaces.of_service(url, peer.trusted))
            return replace(service, signs=True, key=peer, credential=peer.credential)
        found = await self._finder(query).find()
        for named in cards.named_dids(found.card):
            if named != peer.did:
                raise Refusal(
                    Reason.IDENTITY_MISMATCH,
                    f"the card of {peer.did} names {quoted(named)}. Nothing was sent; correct its url",
                )
        resolve = partial(interfaces.of_peer, peer_url=url, trusted=peer.trusted, base=found.base)
        return ResolvedCard.of_agent(found, peer, resolve)

    async def _check_health(self, query: CardQuery) -> None:
        try:
            await self._finder(query).fetch(query.url / "health", redirects=0)
        except FetchError as error:
            # A service that speaks only WebSocket answers every plain request with 426.
            if not (200 <= error.status < 300 or error.status == HTTPStatus.UPGRADE_REQUIRED):
                raise Refusal(Reason.AGENT_UNREACHABLE, f"its /health failed: {error}") from None

    async def _listening(self, address: str) -> None:
        """Checks the health of a service that has no card, by connecting to it."""
        url = URL(address)
        try:
            async with asyncio.timeout(self._limits.connect):
                _, writer = await asyncio.open_connection(url.host, url.port)
        except OSError as error:
            refusal = Refusal(Reason.AGENT_UNREACHABLE, f"the service is not listening: {cause(error)}")
            refusal.outage = Outage.SILENT
            raise refusal.again() from None
        writer.close()


def _at_replica(resolve: Resolve, replica: OwnCardKey, listed: list[Listed]) -> dict[Listed, Interface]:
    """Replicas on one host may share a card, whose ports must not lead a call to another of them."""
    own, found = URL(replica.url), resolve(listed)
    taken = {url.port for url in map(URL, replica.replicas) if url.host == own.host} - {own.port}
    for entry, interface in found.items():
        url = (
            interface.upstream.with_port(own.port) if interface.upstream.port in taken else interface.upstream
        )
        found[entry] = replace(interface, upstream=url, address=replica.address)
    return found


def _weight(resolved: ResolvedCard) -> int:
    upstreams = [str(each.upstream) for each in resolved.interfaces]
    return footprint(resolved.card, resolved.received, resolved.interfaces, upstreams)


def _is_blip(refusal: Refusal) -> bool:
    """Tells whether a failure is temporary, so that the last good card may still be used.

    A card that names another DID, or that has moved to a forbidden address, ends the old one.
    """
    return refusal.reason in (Reason.AGENT_UNREACHABLE, Reason.OVERLOADED)
