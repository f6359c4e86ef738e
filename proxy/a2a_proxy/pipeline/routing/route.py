"""The route and decode phases: from a request's path to a call, and from that to its upstream."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from a2a_proxy.config.models import Credential, Targets
from a2a_proxy.directory.cards import ResolvedCard
from a2a_proxy.pipeline.answer import OutcomeHook
from a2a_proxy.pipeline.cards import security, served
from a2a_proxy.pipeline.cards.relocation import Mount
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.routing import choice, hints
from a2a_proxy.pipeline.routing.peers import Peer
from a2a_proxy.wire import interfaces, offers, paths
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import TARGET, Binding, Reply

if TYPE_CHECKING:
    from a2a_proxy.pipeline.replicas.pins import Pins
    from a2a_proxy.pipeline.replicas.replica import Replica

# This makes a card fit to serve, given the public card of the same agent.
RewriteCard = Callable[[ResolvedCard, Card], Awaitable[Card]]

_ONLY_FORMS = "only a form passes to a token endpoint; POST it as application/x-www-form-urlencoded"


class RoutedCall(Struct, frozen=True):
    """A decoded call, with the interface whose URL it came to and the card that lists that."""

    call: Call
    interface: Interface
    card: ResolvedCard


class Upstream(Struct, frozen=True):
    """One place that a call can be sent to."""

    interface: Interface
    card: ResolvedCard
    peer: Peer | None = None  # None for the agent behind this proxy
    credential: Credential | None = None  # of `targets.credentials`, or the agent's own `credentials`
    is_translated: bool = False  # The interface cannot take the call as it is.
    replica: "Replica | None" = None  # It is set, as `pins` is, only for an agent that has several.
    pins: "Pins | None" = None
    # A task list goes to all of these, by name. None stands for a replica that cannot be asked.
    every_replica: "Mapping[str, Upstream | None] | None" = None

    @property
    def peer_did(self) -> str:
        return self.peer.entry.did if self.peer else ""

    @property
    def skips_envelope(self) -> bool:
        return self.peer is not None and self.peer.skips_envelope


class Route(ABC):
    """Finds the upstreams of one call. `dispatch` asks for another when one cannot be reached."""

    __slots__ = ("_called", "_ctx")

    targets: Targets | None = None  # These are the rules on its peers, if it leads to peers.
    chooses_peer = False  # The proxy picks the peer, where otherwise the caller names it.
    translates: bool  # It takes calls in every version and binding.
    translate_key = "translate"  # This setting turns that on.

    _called: tuple[Interface, str]  # Decoding sets this: the interface that the call came to, and its path.

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    @property
    @abstractmethod
    def base_url(self) -> str:
        """The URL at which callers reach this route."""

    @property
    def target(self) -> str:
        """The peer or the capability that the base URL names, if the route leads to peers."""
        return ""

    async def decode(self, path: str) -> RoutedCall:
        """Decodes the call as the interface at `path`, which follows the base URL, would read it."""
        ctx, guessed = self._ctx, self._ctx.call.binding
        cards: list[ResolvedCard] = []
        try:
            for lookup in self._cards():
                cards.append(card := await lookup)
                if interface := self._locate(card, path):
                    call = await ctx.decode(interface.binding, interfaces.remainder(interface, path))
                    self._called = interface, path
                    return RoutedCall(call, interface, card)
            raise paths.unlisted(ctx.call.request.method)
        except Refusal as refusal:
            if refusal.reason is not Reason.AGENT_NOT_FOUND:
                raise
            if self._is_token_endpoint(cards, path):
                raise Refusal(Reason.AGENT_NOT_FOUND, _ONLY_FORMS) from None
            if form := offers.attempted(ctx.call, guessed, path):
                self._name_the_key(refusal, cards, *form)
            raise

    def _locate(self, card: ResolvedCard, path: str) -> Interface | None:
        codec, call = self._ctx.codec, self._ctx.call
        if not self.translates:
            return codec.locate(card.interfaces, call, path)
        return codec.locate(offers.with_stand_ins(card.interfaces), call, path)

    def _upstream(self, card: ResolvedCard, located: Interface | None, peer: Peer | None = None) -> Upstream:
        """Returns where the call goes among the card's interfaces. `located` is the one that it came to."""
        call, own = self._ctx.call, peer.card if peer else card
        try:
            interface = (choice.or_nearest if self.translates else choice.as_it_is)(call, card, located)
        except Refusal as refusal:
            self._name_the_key(refusal, [card], call.binding, call.version)
            raise
        is_translated = self.translates and offers.needs_translation(call, interface)
        return Upstream(interface, own, peer, own.credential, is_translated)

    def _name_the_key(
        self, refusal: Refusal, cards: list[ResolvedCard], binding: Binding, version: str
    ) -> None:
        """Adds the setting to a refusal, if it would have made the agent take a call of this form."""
        listed = [each for card in cards for each in card.interfaces]
        if not (self.translates or self._ctx.call.method) and offers.lacks(listed, binding, version):
            hints.add_to(refusal, hints.advice(self.translate_key, binding, version))

    def _is_token_endpoint(self, cards: list[ResolvedCard], path: str) -> bool:
        if self._ctx.record.side != "inbound" or self.chooses_peer:
            return False
        return any(each.suffix == path for card in cards for each in security.token_endpoints(card))

    @abstractmethod
    async def select(self, routed: RoutedCall, remembered: str = "") -> Upstream:
        """Returns the first upstream. `remembered` is the DID that the caller's session last used here."""

    @property
    def called_url(self) -> str:
        """The URL that the call came to, without its query."""
        return self.base_url + self._called[1]

    def as_called(self, upstream: Upstream) -> Upstream:
        """Returns the upstream with the last slash that the call's own path asks for."""
        redirected = self._ctx.runtime.directory.cards.redirected
        located, path = self._called
        if upstream.is_translated:  # The call's path says nothing about the agent's URL.
            located = interfaces.REDIRECTED
        interface = interfaces.as_called(upstream.interface, located, path, redirected)
        return upstream if interface is upstream.interface else replace(upstream, interface=interface)

    async def settle(self, proposed: Upstream) -> Upstream:
        """Returns the first upstream, now that the call's claim has read its pins. Raises Refusal."""
        return proposed

    def attempted(self, upstream: Upstream, result: Reply | Refusal) -> None:  # noqa: B027
        """Learns how an attempt went."""

    async def search_on(self, reply: Reply) -> Upstream | None:
        """Returns the next upstream to ask, if the reply says that its own does not have the call's task."""
        return None

    def alike(self, upstream: Upstream, url: URL) -> list[URL]:
        """Returns a URL of this upstream as it is at each replica."""
        return [url]

    async def failover(self, failed: Upstream) -> Upstream | None:
        """Returns the upstream to try when `failed` could not be reached, if there is one."""
        return None

    async def another(self) -> Upstream | None:
        """Returns the next upstream that the call may go to, if there is one."""
        return None

    def explain(self, failed: Upstream, failure: Refusal) -> Refusal:
        """Returns the refusal for a call whose last upstream could not be reached."""
        return failure

    def affinity(self, upstream: Upstream) -> OutcomeHook | None:
        """Returns the hook that ties an answer's ids to its upstream, where a route has several."""
        return None

    def hint(self, upstream: Upstream, reply: Reply) -> OutcomeHook | None:
        """Many agents take a version that their card lacks, so only an error leads to the setting."""
        call, card = self._ctx.call, upstream.card
        is_listed = upstream.interface.version in ("", call.version) and not card.doubtful
        if (
            is_listed
            or self.translates
            or call.method
            or not offers.lacks(card.spoken, call.binding, call.version)
        ):
            return None
        advice = hints.advice(self.translate_key, call.binding, call.version)
        return hints.on_error(self._ctx.record, reply, advice)

    @abstractmethod
    async def card(self) -> ResolvedCard:
        """Returns the card that is served under the base URL."""

    def cards_of_replicas(self) -> list[Card | None]:
        """Returns the card that each replica last gave, or None for one that is yet to give its own."""
        return []

    async def card_reply(self, rewrite: RewriteCard) -> Reply:
        self._ctx.record.document = "card"
        call, source = self._ctx.call, await self.card()
        reply = served.reply(call.request, await rewrite(source, source.card))
        if not self.translates and all(each.version != call.version for each in source.interfaces):
            hints.for_card(self._ctx.record, reply, self.translate_key, call.version)
        return reply

    @abstractmethod
    async def check_health(self) -> None:
        """Raises Refusal unless there is an upstream that can take calls."""

    @property
    def _plain_scopes(self) -> bool:
        """The Go SDK cannot parse scopes as A2A writes them, and those for Java and .NET parse no others."""
        return self._ctx.call.request.headers.get("User-Agent", "").startswith(("Go-http-client/", "a2a-go"))

    @property
    def _only_v10(self) -> bool:
        """An extended card answers a call in one version. A public one may be passed on to any client."""
        return self._ctx.call.operation.gives == "card" and self._ctx.call.version == V10

    @abstractmethod
    async def mount(self, card: Card) -> Mount:
        """Says where the card's interfaces are served."""

    @abstractmethod
    def _cards(self) -> Iterator[Awaitable[ResolvedCard]]:
        """Yields the cards in which to look for the call's interface. Most calls need only the first."""


async def grpc_path(ctx: Context) -> str:
    """Returns the path that a request with no URL names: as `Trust-Target`, or else as its tenant."""
    call = await ctx.decode(ctx.call.binding, ctx.call.request.path)
    return call.request.trust.get(TARGET) or ("" if ctx.codec.stated_tenant(call) else call.tenant)
