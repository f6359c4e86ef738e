"""The route to whichever agent has a capability. A conversation that has begun stays with its agent."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from time import monotonic
from typing import NamedTuple

from a2a_proxy.config.models import Agent
from a2a_proxy.directory import selectors
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.pipeline.peers import Peer
from a2a_proxy.pipeline.routes import Route
from a2a_proxy.policy import targets as rules
from a2a_proxy.store import keys
from a2a_proxy.store.base import Keep, Key, Step
from a2a_proxy.wire import interfaces
from a2a_proxy.wire.answers import Outcome
from a2a_proxy.wire.bases import Base
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.registry import Record
from a2a_proxy.wire.traffic import Binding

PASS_OVER_SECONDS = 10
MAX_TRIED = 200
TIMEOUTS_TRIED = 3  # the search gives up after this many times limits.connect

_RULES = {
    Reason.AGENT_NOT_LIVE: "targets.require_live",
    Reason.AGENT_NOT_FOUND: "the call's binding and version",
    Reason.DID_RESOLUTION_FAILED: "targets.verify_identity",
    Reason.ADDRESS_NOT_ALLOWED: "network.allow (ADDRESS_NOT_ALLOWED)",
}


class _Candidates(NamedTuple):
    found: tuple[Record, ...]  # what the registry gave
    ranked: tuple[Record, ...]  # those that pass the rules that need no network
    dropped: Counter[str]


def route(exchange: Exchange, agent: Agent, base: Base) -> Route:
    return (CapabilityRoute if base.kind == "capability" else Route)(exchange, agent, base)


class CapabilityRoute(Route):
    __slots__ = ("_candidates", "_left", "_pinned")

    def __init__(self, exchange: Exchange, agent: Agent, base: Base) -> None:
        super().__init__(exchange, agent, base)
        self._left: Iterator[Record] | None = None  # None once the conversation is tied to an agent
        self._pinned: set[Key] = set()

    async def any_peer(self) -> Peer:
        await self._start()
        return await self._next(for_call=False)

    async def understand(self, path: str) -> None:
        call = self.exchange.call
        if call.binding is Binding.GRPC or await self.understand_plainly(path):
            return
        known = (await self.any_peer()).described.interfaces.values()
        if not (found := interfaces.locate(known, call.request.method, path, call.version)):
            raise Refusal(
                Reason.AGENT_NOT_FOUND, "there is no such interface; call a URL of this base's card"
            )
        await self.exchange.decode(found.binding, interfaces.remainder(found, path))

    async def choose(self, remembered: str = "") -> tuple[Peer, Interface]:
        call, runtime = self.exchange.call, self.exchange.runtime
        # The context comes first, since agents that number their tasks share ids.
        named = [("context", call.context), *(("task", task) for task in call.tasks)]
        pins = [self._pin(kind, identifier) for kind, identifier in named if identifier]
        found = await runtime.store.get(pins) if pins else ()
        if did := next((did for did in found if did), remembered):
            self._left = None
            if not (record := await runtime.registry.agent(did)):
                raise Refusal(
                    Reason.AGENT_NOT_FOUND, f"{did} has left the registry; start a new conversation"
                )
            peer = await self.vet(record)
        else:
            await self._start()
            peer = await self._next(for_call=True)
        return peer, self.speaking(peer)

    async def another(self) -> tuple[Peer, Interface] | None:
        assert self.record
        self.exchange.runtime.services.passed_over[self.record.did] = monotonic() + PASS_OVER_SECONDS
        if self._left is None or self.exchange.call.task:
            return None
        failed = self.peer
        try:
            peer = await self._next(for_call=True)
        except Refusal:
            if failed:
                self.note(failed.record, failed)
            return None
        return peer, self.speaking(peer)

    def learn(self, outcome: Outcome) -> Sequence[Step]:
        assert self.record
        pins = {self._pin("task", task) for task in outcome.tasks}
        pins.update(self._pin("context", context) for context in outcome.contexts)
        new, self._pinned = pins - self._pinned, pins
        return [Keep(pin, self.record.did, self.exchange.runtime.config.retention.owners) for pin in new]

    def _pin(self, kind: str, identifier: str) -> Key:
        return keys.affinity(f"{self.agent.did} {self.base.name}", kind, identifier)

    async def _start(self) -> None:
        runtime, selector = self.exchange.runtime, self.targets.selector
        found = await runtime.registry.search(self.base.name)
        known = runtime.candidates.get((self.agent.name, self.base.name))
        if known is None or known.found is not found:
            rules_hit = [self._rule_against(record) for record in found]
            fit = [record for record, rule in zip(found, rules_hit, strict=True) if not rule]
            known = _Candidates(found, selectors.ranked(fit, selector), Counter(filter(None, rules_hit)))
            runtime.candidates[self.agent.name, self.base.name] = known
        self._candidates: _Candidates = known
        in_turn = selectors.in_turn(known.ranked, selector)
        self._left = _passed_over_last(in_turn, runtime.services.passed_over, self.agent.did)

    def _rule_against(self, record: Record) -> str:
        if objection := rules.objection(self.targets, record):
            return objection[0]
        if record.protocol != "a2a":
            return "protocol"
        return "targets.require_live" if record.is_live is False and self.targets.require_live else ""

    async def _next(self, for_call: bool) -> Peer:
        assert self._left is not None
        dropped: list[str] = []
        config = self.exchange.runtime.config
        grpc = getattr(config, self.exchange.side).grpc_listen
        deadline = monotonic() + TIMEOUTS_TRIED * config.limits.connect
        for record in self._left:
            try:
                peer = await self.vet(record)
                if for_call:
                    self.speaking(peer)
                elif not (
                    grpc or any(i.binding is not Binding.GRPC for i in peer.described.interfaces.values())
                ):
                    raise Refusal(Reason.AGENT_NOT_FOUND, "its card would list nothing")
                return peer
            except Refusal as refusal:
                if refusal.reason in (Reason.REGISTRY_UNAVAILABLE, Reason.OVERLOADED):
                    raise
                dropped.append(_RULES.get(refusal.reason, refusal.reason.value))
            if len(dropped) == MAX_TRIED or monotonic() > deadline:
                break
        self.note(None, None)
        raise _none_fits(
            self.base.name, len(self._candidates.found), self._candidates.dropped + Counter(dropped)
        )


def _passed_over_last(records: Iterator[Record], until: Mapping[str, float], caller: str) -> Iterator[Record]:
    """The caller itself, and agents that were just found dead, come after all others.

    Not a method: a route that held itself through this would keep its bodies until a collection.
    """
    later = []
    for record in records:
        if record.did == caller or (record.did in until and until[record.did] > monotonic()):
            later.append(record)
        else:
            yield record
    yield from later


def _none_fits(capability: str, count: int, dropped: Counter[str]) -> Refusal:
    if not count:
        advice = f"no agent in the registry has the capability {quoted(capability)}: 0 candidates"
        return Refusal(Reason.AGENT_NOT_FOUND, f"{advice}; check the name, or call an agent by its DID")
    causes = [f"{number} dropped by {rule}" for rule, number in dropped.most_common()]
    if left := count - dropped.total():
        causes.append(f"{left} not tried or not chosen by targets.selector")
    for_now = "for now, " if dropped["targets.require_live"] else ""
    advice = f"{for_now}none of the {count} candidates for {quoted(capability)} fits: {', '.join(causes)}"
    return Refusal(Reason.AGENT_NOT_FOUND, advice)
