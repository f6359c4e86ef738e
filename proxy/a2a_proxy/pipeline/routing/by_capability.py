"""The route to whichever peer has a capability. A conversation that has begun stays with its peer."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from itertools import islice
from time import monotonic
from typing import NamedTuple, TypeVar

from a2a_proxy.config.models import Targets
from a2a_proxy.directory import selectors
from a2a_proxy.directory.card_finder import is_outage
from a2a_proxy.directory.cards import ResolvedCard
from a2a_proxy.directory.rankings import Candidates
from a2a_proxy.pipeline.answer import OutcomeHook
from a2a_proxy.pipeline.cards.relocation import only_grpc
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.routing import peers
from a2a_proxy.pipeline.routing.peer_route import Entrance, PeerRoute
from a2a_proxy.pipeline.routing.peers import Peer
from a2a_proxy.pipeline.routing.route import RoutedCall, Upstream
from a2a_proxy.policy import targets as rules
from a2a_proxy.store import keys
from a2a_proxy.store.base import Keep, Step
from a2a_proxy.wire import interfaces
from a2a_proxy.wire.bases import Base
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.registry import Record

T = TypeVar("T")

PASS_OVER_SECONDS = 10
MAX_TRIED = 200
TIMEOUTS_TRIED = 3  # The search tries no new candidate after this many times limits.connect.

_RULES = {
    Reason.BLOCKED: "a block",
    Reason.AGENT_NOT_LIVE: "targets.require_live",
    Reason.DID_RESOLUTION_FAILED: "targets.verify_identity",
    Reason.ADDRESS_NOT_ALLOWED: "network.allow (ADDRESS_NOT_ALLOWED)",
    Reason.MALFORMED_REQUEST: "the call's A2A-Version",
}
_REDIRECTED_CARD = ResolvedCard.without_card("", interfaces.REDIRECTED)


class _Search(NamedTuple):
    candidates: Candidates
    untried: Iterator[Record]
    doubtful: list[Record]  # These are slow, or have only an old card. They wait until no other fits.


class CapabilityRoute(PeerRoute):
    __slots__ = ("_namespace", "_search")

    chooses_peer = True

    def __init__(self, ctx: Context, entrance: Entrance, base: Base) -> None:
        super().__init__(ctx, entrance, base)
        self._namespace = f"{entrance.agent.did} {base.name}"  # of its ties
        self._search: _Search | None = None  # A conversation that is tied to a peer has none.

    async def select(self, routed: RoutedCall, remembered: str = "") -> Upstream:
        call, runtime = routed.call, self._ctx.runtime
        # The context comes first, since agents that number their tasks share ids.
        named = [("context", call.context), *(("task", task) for task in call.tasks)]
        pins = [keys.affinity(self._namespace, kind, identifier) for kind, identifier in named if identifier]
        found = await runtime.store.get(pins) if pins else ()
        if not (did := next((did for did in found if did), remembered)):
            self._search = await self._start_search()
            return await self._next(self._search, self._for_call)
        if not (entry := await runtime.registry.agent(did)):
            raise Refusal(Reason.AGENT_NOT_FOUND, f"{did} has left the registry; start a new conversation")
        return self._for_call(await self._vet_named(entry, call.version))

    async def failover(self, failed: Upstream) -> Upstream | None:
        """Returns the next peer to try. The peer that failed comes last in searches for a while."""
        if failed.peer:
            self._ctx.runtime.services.passed_over[failed.peer.entry.did] = monotonic() + PASS_OVER_SECONDS
        return await self.another()

    async def another(self) -> Upstream | None:
        """Returns the next candidate, or None. Only a new conversation can move to another peer."""
        if not self._search or self._ctx.call.task:
            return None
        try:
            return await self._next(self._search, self._for_call)
        except Refusal:
            return None

    def affinity(self, upstream: Upstream) -> OutcomeHook | None:
        life = self._ctx.runtime.config.retention.owners
        return partial(_tie, self._namespace, upstream.peer_did, life) if upstream.peer else None

    async def card(self) -> ResolvedCard:
        peer = await self._any_peer()
        self._ctx.record.peer = peer.status
        return await self._shown_card(peer)

    async def check_health(self) -> None:
        if outage := self._outage(await self._any_peer()):
            raise outage

    def _cards(self) -> Iterator[Awaitable[ResolvedCard]]:
        yield self._generic_card()
        yield self._redirected_card()
        yield self._any_card()

    @staticmethod
    async def _redirected_card() -> ResolvedCard:
        return _REDIRECTED_CARD

    async def _any_card(self) -> ResolvedCard:
        return (await self._any_peer()).card

    async def _any_peer(self) -> Peer:
        return await self._next(await self._start_search(), self._with_a_card)

    def _for_call(self, peer: Peer) -> Upstream:
        return self._upstream(peer.card, None, peer)

    def _with_a_card(self, peer: Peer) -> Peer:
        """Raises Refusal if none of the peer's interfaces can be served on this listener."""
        has_url = any(CODECS[each.binding].has_url for each in peer.card.interfaces)
        if has_url or self._entrance.grpc_address or self.translates:
            return peer
        raise Refusal(Reason.AGENT_NOT_FOUND, f"it {only_grpc(self.translate_key)}")

    async def _start_search(self) -> _Search:
        runtime, targets = self._ctx.runtime, self.targets
        known = await self._candidates(targets.min_trust, targets.require_live)
        if not known.ranked:  # The refusal counts the candidates that an HTTP registry has filtered out.
            known = await self._candidates(0, False)
        in_turn, caller = selectors.in_turn(known.ranked, targets.selector), self._entrance.agent.did
        return _Search(known, _passed_over_last(in_turn, runtime.services.passed_over, caller), [])

    async def _candidates(self, min_trust: float, only_live: bool) -> Candidates:
        runtime, agent, targets = self._ctx.runtime, self._entrance.agent.name, self.targets
        found = await runtime.registry.find(self._base.name, "", min_trust, only_live)
        return runtime.candidates.known(found, agent) or await runtime.candidates.rank(
            found, agent, targets.selector, partial(_rule_against, targets)
        )

    async def _next(self, search: _Search, use: Callable[[Peer], T]) -> T:
        """Returns what `use` makes of the next candidate that is vetted, and for which it does not raise."""
        dropped = list[Refusal]()
        async with aclosing(self._vetted(search)) as in_turn:
            async for vetted in in_turn:
                if (chosen := _used(vetted, use, dropped)) is not None:
                    return chosen
        candidates, rules_met = search.candidates, Counter(self._rule_behind(each.reason) for each in dropped)
        # A candidate that translation would have let through says most, since its refusal names the key.
        telling = min(
            dropped, key=lambda each: (is_outage(each), self.translate_key not in each.advice), default=None
        )
        raise _none_fits(self._base.name, candidates.total, candidates.dropped + rules_met, telling)

    async def _vetted(self, search: _Search) -> AsyncGenerator[Peer | Refusal, None]:
        """Yields the doubtful candidates last. A card that is slow to come is still fetched meanwhile."""
        limits, cards = self._ctx.runtime.config.limits, self._ctx.runtime.directory.cards
        started = monotonic()
        for entry in islice(search.untried, MAX_TRIED):
            vetted = await self._vet_within(0 if entry.did in cards.slow else limits.connect, entry)
            if vetted is None:
                cards.slow.setdefault(entry.did, True)
            if vetted is None or (isinstance(vetted, Peer) and cards.outage(vetted.card)):
                search.doubtful.append(entry)
            else:
                yield vetted
            if monotonic() > started + TIMEOUTS_TRIED * limits.connect:
                break
        async with aclosing(self._as_they_come(search.doubtful, started + limits.card - monotonic())) as late:
            async for vetted in late:
                yield vetted

    async def _as_they_come(
        self, entries: list[Record], seconds: float
    ) -> AsyncGenerator[Peer | Refusal, None]:
        """Waits for all at once, so a silent peer holds up no other. Each leaves the list as it comes."""
        waiting = {asyncio.create_task(self._vet_within(seconds, entry)): entry for entry in entries}
        late = Refusal(Reason.AGENT_UNREACHABLE, "its card did not come within limits.card")
        try:
            while waiting:
                await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
                task = next(each for each in waiting if each.done())
                entries.remove(entry := waiting.pop(task))
                yield task.result() or peers.as_not_live(self.targets, entry, late)
        finally:
            for task in waiting:
                task.cancel()

    async def _vet_within(self, seconds: float, entry: Record) -> Peer | Refusal | None:
        """Returns None if the time runs out. What is cached takes none."""
        try:
            async with asyncio.timeout(seconds):
                return await peers.vet(self._ctx.runtime, self.targets, entry, self._ctx.call.version)
        except TimeoutError:
            return None
        except Refusal as refusal:
            return refusal.again()  # The copy holds no frames.

    def _rule_behind(self, reason: Reason) -> str:
        if reason is not Reason.AGENT_NOT_FOUND:
            return _RULES.get(reason, reason.value)
        names_tenant = self._ctx.codec.stated_tenant(self._ctx.call)
        return "the call's binding and version" + (" and tenant" if names_tenant else "")


def _used(vetted: Peer | Refusal, use: Callable[[Peer], T], dropped: list[Refusal]) -> T | None:
    """Returns what `use` makes of a peer, or notes why not. Raises a refusal that is no candidate's fault."""
    if isinstance(vetted, Peer):
        try:
            return use(vetted)
        except Refusal as refusal:
            vetted = refusal.again()
    if vetted.reason in (Reason.REGISTRY_UNAVAILABLE, Reason.OVERLOADED):
        raise vetted.again()
    dropped.append(vetted)
    return None


def _tie(namespace: str, did: str, life: float, outcome: Outcome) -> Sequence[Step]:
    """Returns the steps that pin an answer's tasks and contexts to the peer.

    It is not a method, since an open stream would then hold the route and all its candidates.
    """
    pins = [keys.affinity(namespace, "task", task) for task in outcome.tasks]
    pins += [keys.affinity(namespace, "context", context) for context in outcome.contexts]
    return [Keep(pin, did, life) for pin in pins]


def _rule_against(targets: Targets, entry: Record) -> str:
    if objection := rules.objection(targets, entry):
        return objection[0]
    if entry.protocol != "a2a":
        return "protocol"
    return "targets.require_live" if rules.live(targets, entry) else ""


def _passed_over_last(entries: Iterator[Record], until: Mapping[str, float], caller: str) -> Iterator[Record]:
    """Puts the caller itself, and peers that were just found dead, after all others.

    It is not a method, since a route that held itself through it would keep its bodies until a collection.
    """
    later = []
    for entry in entries:
        if entry.did == caller or (entry.did in until and until[entry.did] > monotonic()):
            later.append(entry)
        else:
            yield entry
    yield from later


def _none_fits(capability: str, count: int, dropped: Counter[str], telling: Refusal | None) -> Refusal:
    if not count:
        advice = f"no agent in the registry has the capability {quoted(capability)}: 0 candidates"
        return Refusal(Reason.AGENT_NOT_FOUND, f"{advice}; check the name, or call an agent by its DID")
    causes = [f"{number} dropped by {rule}" for rule, number in dropped.most_common()]
    if left := count - dropped.total():
        causes.append(f"{left} not tried or not chosen by targets.selector")
    for_now = "for now, " if dropped["targets.require_live"] else ""
    advice = f"{for_now}none of the {count} candidates for {quoted(capability)} fits: {', '.join(causes)}"
    if not telling:
        return Refusal(Reason.AGENT_NOT_FOUND, advice)
    return Refusal(Reason.AGENT_NOT_FOUND, f"{advice}. For one of them, {telling.advice}").at(telling.address)
