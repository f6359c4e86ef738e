"""The route to an agent that has replicas. A conversation stays with the replica that it began at."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import TypeVar

import orjson
from msgspec.structs import replace
from yarl import URL

from a2a_proxy.config.models import Agent
from a2a_proxy.directory.cards import ResolvedCard
from a2a_proxy.pipeline import cleanup
from a2a_proxy.pipeline.answer import OutcomeHook
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.limits.memory import SMALL_BODY
from a2a_proxy.pipeline.replicas.pins import Pin, Pins
from a2a_proxy.pipeline.replicas.replica import Condition, Replica, Seat
from a2a_proxy.pipeline.routing import replica_cards
from a2a_proxy.pipeline.routing.local import LocalRoute, service_card
from a2a_proxy.pipeline.routing.route import RoutedCall, Upstream
from a2a_proxy.wire import paths, status
from a2a_proxy.wire.cards import Card, members
from a2a_proxy.wire.refusal import TASK_NOT_FOUND, NotSent, Outage, Reason, Refusal
from a2a_proxy.wire.traffic import Reply

T = TypeVar("T")

RELOOKUP_SECONDS = 0.25  # A call that needs a fresh lookup takes one that is no older than this.

_NOT_FOUND, _UNAVAILABLE = status.BY_GRPC_NAME["NOT_FOUND"], status.BY_GRPC_NAME["UNAVAILABLE"]
_FAULTS = (500, 502, 503, 504, _UNAVAILABLE.grpc)
_NO_ANSWER = (Reason.OUTCOME_UNKNOWN, Reason.AGENT_TIMEOUT)
_STAYS = "Conversations do not move without shared_task_store"


class _Freedom(Enum):
    """Whether a call may go to another replica than its first."""

    FREE = auto()  # It may if it could not be sent.
    BOUND = auto()
    SEARCHING = auto()  # Its task has no pin, so it goes on from each replica that does not know the task.


class ReplicaRoute(LocalRoute):
    __slots__ = ("_freedom", "_pins", "_replicas", "_seat", "_tried")

    _pins: Pins  # `select` sets this.

    def __init__(self, ctx: Context, agent: Agent) -> None:
        super().__init__(ctx, agent)
        self._replicas = ctx.runtime.services.replicas.of(agent)
        self._seat = Seat()
        self._tried: set[Replica] = set()
        self._freedom = _Freedom.FREE
        ctx.permit.on_release(self._seat.leave)

    async def select(self, routed: RoutedCall, remembered: str = "") -> Upstream:
        """Proposes the replica whose card the call was decoded by. `settle` has the last word."""
        runtime, replica = self._ctx.runtime, self._seat.replica
        assert replica, "a replica gave the card"
        self._pins = Pins(runtime.store, self._agent, routed.call, runtime.config.retention.owners, replica)
        return replace(self._upstream(routed.card, routed.interface), replica=replica, pins=self._pins)

    async def settle(self, proposed: Upstream) -> Upstream:
        call, pin, self._freedom = self._ctx.call, self._pins.leading, _Freedom.FREE
        if self._agent.shared_task_store:
            preferred = pin and self._replicas.named(pin.replica)
            is_up = preferred and preferred.condition is Condition.UP
            return await self._preferring(preferred if is_up else None, proposed)
        if self._pins.predates_replicas:
            return await self._bound_to(self._first_entry(), proposed)
        if pin and not pin.is_tentative:
            return await self._bound_to(await self._pinned(pin), proposed)
        if call.task:
            return await self._bound_to(self._first_entry(), proposed, _Freedom.SEARCHING)
        if call.references and not pin:
            return await self._bound_to(self._first_entry(), proposed)
        if call.operation.gives == "tasks":
            return await self._at_all(proposed)
        # A replica that is passed over may still be at work on the context's first message.
        return await self._preferring(await self._find(pin) if pin else None, proposed)

    def attempted(self, upstream: Upstream, result: Reply | Refusal) -> None:
        if not (replica := upstream.replica) or upstream.every_replica:
            return
        if isinstance(result, NotSent):
            replica.pass_over(Condition.UNREACHABLE, result.advice)
        elif isinstance(result, Refusal):
            if result.reason in _NO_ANSWER:
                replica.failed(result.advice)
        elif result.status in _FAULTS:
            replica.failed(f"it answered with the status {result.status}")
        else:
            replica.served()

    async def failover(self, failed: Upstream) -> Upstream | None:
        if self._freedom is not _Freedom.FREE:
            return None
        while replica := self._replicas.best(but=self._tried):
            if upstream := await self._if_usable(replica):
                return await self._chosen(upstream)
        return None

    async def search_on(self, reply: Reply) -> Upstream | None:
        if not (self._freedom is _Freedom.SEARCHING and self._lacks_task(reply)):
            return None
        untried = [each for each in self._replicas.listed.values() if each not in self._tried]
        for replica in sorted(untried, key=lambda each: each.condition):
            if upstream := await self._if_usable(replica):
                return await self._chosen(upstream)
        return None

    def explain(self, failed: Upstream, failure: Refusal) -> Refusal:
        return self._explained(failure)

    def affinity(self, upstream: Upstream) -> OutcomeHook | None:
        return partial(self._pins.steps, upstream.replica) if upstream.replica else None

    def alike(self, upstream: Upstream, url: URL) -> list[URL]:
        own = upstream.card.url
        listed = [replica_cards.rebased(url, own, each) for each in self._agent.urls]
        return [each for each in listed if each] or [url]

    def cards_of_replicas(self) -> list[Card | None]:
        own = self._ctx.runtime.directory.cards.own
        replicas = filter(partial(replica_cards.has_own, self._agent), self._replicas.listed.values())
        keys = (replica_cards.card_key(self._agent, self._public_url, each, "") for each in replicas)
        return [known.card if known else None for known in map(own.last, keys)]

    async def check_health(self) -> None:
        await self._from_any(partial(replica_cards.check, self._ctx.runtime, self._agent))

    async def _card(self, version: str, max_age: float | None = None) -> ResolvedCard:
        return await self._from_any(partial(self._card_of, version=version, max_age=max_age))

    async def _card_of(self, replica: Replica, version: str, max_age: float | None = None) -> ResolvedCard:
        if self._agent.protocol == "http":
            return service_card(replica.url, self._agent.credentials, replica.address)
        return await self._fetch(
            replica_cards.card_key(self._agent, self._public_url, replica, version), max_age
        )

    async def _from_any(self, ask: Callable[[Replica], Awaitable[T]]) -> T:
        """Asks the replicas in turn, and assigns the call to the first that answers. Raises Refusal.

        Only the last is given more than `limits.connect`, so that a silent one holds up no call for long.
        """
        replicas, timeout = self._replicas, self._ctx.runtime.config.limits.connect
        if not replicas.listed:
            await replicas.refresh(timeout, RELOOKUP_SECONDS)
        failures: dict[Replica, Refusal] = {}
        replica = self._seat.replica or replicas.best()
        while replica:
            self._seat.take(replica)
            try:
                async with asyncio.timeout(timeout if len(failures) + 1 < len(replicas.listed) else None):
                    return await ask(replica)
            except TimeoutError:
                failures[replica] = _silent()
            except Refusal as refusal:
                failures[replica] = refusal.again()
                cleanup.forget_frames(refusal)
            if failures[replica].outage is Outage.SILENT:
                replica.pass_over(Condition.UNREACHABLE, failures[replica].advice)
            replica = replicas.best(but=failures)
        if not failures:
            raise self._no_address()
        # What a replica has said tells more than another's silence.
        raise min(failures.values(), key=lambda each: each.outage is Outage.SILENT).again()

    def _first_entry(self) -> Replica:
        """Returns the first replica in the list.

        It has the conversations that began while the agent had one `url`. Raises AGENT_UNREACHABLE.
        """
        if not self._replicas.listed:
            raise self._no_address()
        return next(iter(self._replicas.listed.values()))

    def _no_address(self) -> Refusal:
        advice = f"the name in the agent's url has no address ({self._replicas.lookup_failure}); retry later"
        return Refusal(Reason.AGENT_UNREACHABLE, advice).at(self._agent.url)

    async def _find(self, pin: Pin) -> Replica | None:
        """Finds the replica that a pin names.

        Another proxy may know of a new replica before this one does.
        """
        replicas, name = self._replicas, pin.replica
        if replica := replicas.named(name):
            return replica
        if (age := self._pins.attested_age(pin)) is not None and (
            replica := replicas.vouched_for(name, URL(f"//{name}").host or "", age)
        ):
            return replica
        await replicas.refresh(self._ctx.runtime.config.limits.connect, RELOOKUP_SECONDS)
        return replicas.named(name)

    async def _pinned(self, pin: Pin) -> Replica:
        """Raises AGENT_UNREACHABLE if the pin's replica is no longer one of the agent's."""
        if replica := await self._find(pin):
            return replica
        advice = (
            f"the replica that has this conversation is no longer one of the agent's. {_STAYS}. "
            "Nothing was sent; start a new conversation, in a new context"
        )
        raise Refusal(Reason.AGENT_UNREACHABLE, advice).at(pin.replica)

    async def _bound_to(
        self, replica: Replica, proposed: Upstream, freedom: _Freedom = _Freedom.BOUND
    ) -> Upstream:
        self._freedom = freedom
        try:
            upstream = proposed if replica is proposed.replica else await self._at(replica)
        except Refusal as refusal:
            if refusal.reason is not Reason.AGENT_UNREACHABLE:
                raise
            cleanup.forget_frames(refusal)
            raise self._explained(refusal).at(replica.name) from None
        return await self._chosen(upstream)

    async def _preferring(self, replica: Replica | None, proposed: Upstream) -> Upstream:
        if replica and replica is not proposed.replica and replica not in self._tried:
            proposed = await self._if_usable(replica) or proposed
        return await self._chosen(proposed)

    async def _chosen(self, upstream: Upstream) -> Upstream:
        """Returns the upstream, unless another call has just taken this call's new context elsewhere."""
        replica = upstream.replica
        assert replica
        self._seat.take(replica)
        if await self._pins.move(replica, firmly=self._freedom is _Freedom.BOUND):
            self._tried.add(replica)
            return upstream
        self._tried.discard(replica)
        return await self.settle(upstream)

    async def _at(self, replica: Replica) -> Upstream:
        """Finds the call's interface in this replica's own card, which may have other ports than the rest."""
        path = self._called[1]
        for version, max_age in self._card_versions():
            card = await self._card_of(replica, version, max_age)
            if (located := self._locate(card, path)) and located.binding is self._called[0].binding:
                return replace(self._upstream(card, located), replica=replica, pins=self._pins)
        raise paths.unlisted(self._ctx.call.request.method)

    async def _if_usable(self, replica: Replica) -> Upstream | None:
        self._tried.add(replica)
        try:
            async with asyncio.timeout(self._ctx.runtime.config.limits.connect):
                return await self._at(replica)
        except (Refusal, TimeoutError) as error:
            cleanup.forget_frames(error)
            return None

    async def _at_all(self, proposed: Upstream) -> Upstream:
        """Returns the upstream of a task list, which has every replica that can be asked.

        One that is known to be unreachable is not waited for. All get one request, so they need one form.
        """
        every = dict[str, Upstream | None].fromkeys(listed := self._replicas.listed)
        for name, replica in listed.items():
            if replica is proposed.replica or replica.condition is not Condition.UNREACHABLE:
                upstream = await self._if_usable(replica)
                if upstream and upstream.interface.form == proposed.interface.form:
                    every[name] = self.as_called(upstream)
        self._tried.update(listed.values())
        return replace(proposed, every_replica=every)

    def _lacks_task(self, reply: Reply) -> bool:
        if self._ctx.sent_codec.has_errors_in_body and len(reply.body) < SMALL_BODY:
            with suppress(ValueError):
                return members(members(orjson.loads(reply.body)).get("error")).get("code") == TASK_NOT_FOUND
        return reply.status in (_NOT_FOUND.http, _NOT_FOUND.grpc)

    def _explained(self, failure: Refusal) -> Refusal:
        if self._freedom is _Freedom.FREE:
            advice = f"none of the agent's replicas can take the call. At the last, {failure.advice}"
        else:
            which = "has" if self._freedom is _Freedom.BOUND else "may have"
            advice = (
                f"the replica that {which} this conversation is down: {failure.advice}. "
                f"{_STAYS}, but a new one, in a new context, goes to another replica"
            )
        return NotSent(failure.reason, advice).at(failure.address)


def _silent() -> Refusal:
    refusal = Refusal(Reason.AGENT_UNREACHABLE, "a replica gave no card within limits.connect")
    refusal.outage = Outage.SILENT
    return refusal
