"""The dispatch phase: the one loop that sends a call.

Only this translates, sets a tenant, attaches or withholds credentials, tries again, fails over and refunds.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from a2a_proxy.config.rules import reads
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline import audit, outgoing, redirects
from a2a_proxy.pipeline.answer import Answer
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.routing import credentials, peers
from a2a_proxy.pipeline.routing.route import RewriteCard, Route, Upstream
from a2a_proxy.policy import targets
from a2a_proxy.policy.facts import Facts
from a2a_proxy.store.base import Refund, Spend, Step
from a2a_proxy.wire import answers, cards, query
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import NotSent, Reason, Refusal
from a2a_proxy.wire.traffic import Headers, Reply, Request

if TYPE_CHECKING:
    from a2a_proxy.pipeline import translation
    from a2a_proxy.pipeline.translation import Translator
    from a2a_proxy.wire.translation import cards as card_versions
else:
    translation = LazyModule("a2a_proxy.pipeline.translation")
    card_versions = LazyModule("a2a_proxy.wire.translation.cards")

_INEXPRESSIBLE = (Reason.MALFORMED_REQUEST, Reason.TOO_LARGE)


class Charge(NamedTuple):
    """What a call has used up, and gets back if it reaches no agent."""

    spend: Spend | None
    approval: Sequence[Step] = ()  # These steps give it back.


class Sender(ABC):
    """Sends a call as its direction does: inbound with the caller's identity, and outbound signed."""

    __slots__ = ()

    signs: bool  # The call goes out with a signature, to which a signed answer can refer.
    has_bearer_token: bool = False  # The caller showed this proxy a token, which no peer may get.
    charge: Charge | None = None
    facts: Facts  # The rules of `targets` see these, and a peer may get a token in exchange for the user's.

    async def prepare(self) -> None:  # noqa: B027
        """Is the last to see the parsed call as it came, before anything is sent. Raises Refusal."""

    async def prepare_form(self, sent: Call, upstream: Upstream) -> None:  # noqa: B027
        """Is the last to see the parsed call as it is sent, again if a failover needs another form."""

    @abstractmethod
    async def send(self, upstream: Upstream, request: Request) -> Answer:
        """Sends the request once. Raises NotSent if no byte of it left."""

    async def moved_to(self, upstream: Upstream) -> "Sender | None":
        """Returns the sender for a failover to another upstream, or None if the call may not go there."""
        return self

    async def redirected(self) -> None:  # noqa: B027
        """Learns that the agent has not acted, and has asked the caller to repeat the call at another URL."""

    async def discard(self, answer: Answer) -> None:  # noqa: B027
        """Takes an answer that the caller will not see, since it has left or another attempt follows."""


class Attempt(Struct, frozen=True):
    upstream: Upstream
    sender: Sender
    headers: Headers | None = None  # Interceptors set these for this upstream.
    renewed_token: str = ""  # Only the retry after a 401 has one.


async def dispatch(
    ctx: Context, route: Route, upstream: Upstream, sender: Sender, rewrite: RewriteCard
) -> Answer:
    """Returns the answer of the last attempt. Another follows only while no agent can have acted."""
    flight, call = ctx.flight, ctx.call
    if call.message and not call.streams:  # Only the answer will name the task that this message starts.
        flight.linger = ctx.runtime.config.limits.linger
    try:
        await sender.prepare()
        if upstream.pins:
            upstream = await route.settle(upstream)
        attempt, translator = await _first_that_fits(ctx, route, await _first(ctx, route, sender, upstream))
        while True:
            upstream = attempt.upstream
            ctx.record.begin_attempt(ctx.call, upstream.peer.status if upstream.peer else None)
            ctx.record.replica = upstream.replica.name if upstream.replica else ""
            try:
                token = attempt.renewed_token
                if upstream.credential and not token:
                    token = await credentials.access_token(ctx.runtime, upstream, sender.facts.user)
                answer = await _send(route, attempt, _addressed(ctx, route, attempt, token))
            except NotSent as failure:
                ctx.record.not_sent()
                if not (following := await _failover(ctx, route, attempt, failure.advice)):
                    raise route.explain(upstream, failure) from None
            else:
                if not (following := await _after(ctx, route, attempt, token, answer)):
                    flight.is_sent = True
                    break
                await attempt.sender.discard(answer)
            attempt = following
            if _needs_another_form(ctx, upstream, attempt.upstream):
                attempt, translator = await _first_that_fits(ctx, route, attempt, is_failover=True)
    except (Refusal, asyncio.CancelledError):
        if sender.charge and not flight.is_sent:
            await refund(ctx, sender.charge)
        raise
    reply = answer.reply
    if is_repeated := redirects.relocate(ctx, route, upstream, reply):
        await attempt.sender.redirected()
        # The client pays when it repeats the call. A peer's word that it has not acted is not enough.
        if sender.charge and not upstream.peer:
            await refund(ctx, sender.charge)
    if call.operation.gives == "card" and (card := _extended_card(ctx.sent, reply)) is not None:
        card = await rewrite(upstream.card, card)  # A client that followed its URLs would bypass the proxy.
        answer = replace(answer, reply=_with_card(ctx, route, translator, reply, card))
    elif translator and not is_repeated:
        answer = await _translated(ctx, answer, translator)
    for hook in filter(None, (route.affinity(upstream), route.hint(upstream, reply))):
        answer = replace(answer, hooks=(*answer.hooks, hook))
    return answer


async def _send(route: Route, attempt: Attempt, request: Request) -> Answer:
    try:
        answer = await attempt.sender.send(attempt.upstream, request)
    except Refusal as refusal:
        route.attempted(attempt.upstream, refusal)
        raise
    route.attempted(attempt.upstream, answer.reply)
    return answer


async def _first(ctx: Context, route: Route, sender: Sender, upstream: Upstream) -> Attempt:
    """Raises the refusal of a block or of `targets.rules`, unless the call may go to another candidate."""
    on_peers = route.targets
    if not (on_peers and (refusal := await outgoing.objection(ctx, on_peers, sender.facts, upstream))):
        return await _attempt(ctx, route, sender, upstream)
    depends_on_peer = reads(on_peers.rules, "peer") or refusal.reason is Reason.BLOCKED
    if depends_on_peer and (attempt := await _moved(ctx, route, sender, await route.another())):
        return attempt
    raise refusal


def _needs_another_form(ctx: Context, last: Upstream, upstream: Upstream) -> bool:
    form = (upstream.interface if upstream.is_translated else ctx.call).form
    return form != ctx.sent.form or upstream.skips_envelope != last.skips_envelope


async def _first_that_fits(
    ctx: Context, route: Route, attempt: Attempt, is_failover: bool = False
) -> tuple[Attempt, "Translator | None"]:
    """Gives the call its form, passing over each upstream whose form cannot express it. Raises Refusal."""
    unfit: set[str] = set()
    while True:
        try:
            return attempt, await _give_form(ctx, route, attempt)
        except Refusal as refusal:
            if not (attempt.upstream.is_translated and refusal.reason in _INEXPRESSIBLE):
                raise
            cause = refusal.again()
        unfit.add(attempt.upstream.interface.form)
        while (upstream := await route.another()) and upstream.interface.form in unfit:
            pass
        if not (following := await _moved(ctx, route, attempt.sender, upstream)):
            raise _only_unfit_left(cause) if is_failover else cause.again()
        attempt = following


def _only_unfit_left(cause: Refusal) -> Refusal:
    advice = "a peer that could take the call cannot be reached; try again later"
    return Refusal(Reason.AGENT_UNREACHABLE, f"{advice}. For the others, {cause.advice}")


async def _give_form(ctx: Context, route: Route, attempt: Attempt) -> "Translator | None":
    """Makes `ctx.sent` the call as this upstream takes it, and admits it. Raises Refusal."""
    upstream, sender = attempt.upstream, attempt.sender
    if ctx.translated or ctx.record.translated_to:
        ctx.translated = None
        ctx.record.takes_form(ctx.call, ctx.call)
    translator = await translation.translate(ctx, upstream.interface) if upstream.is_translated else None
    if ctx.flight.spans:
        ctx.flight.spans.sent = ctx.sent
    await sender.prepare_form(ctx.translated or await ctx.parsed(), upstream)
    if route.targets and (refusal := targets.verifiable(route.targets, sender.signs)):
        raise refusal
    ctx.admit()
    return translator


async def _translated(ctx: Context, answer: Answer, translator: "Translator") -> Answer:
    """Inbound, proofs cover what the caller gets. Outbound they cover what came, so `observe` translates."""
    reply, source = answer.reply, answer.reply.source
    if ctx.record.side == "inbound":
        reply = await (translator.stream(reply, source) if source else translator.whole(reply))
        return replace(answer, reply=reply)
    if source:
        ctx.record.peer_status, reply = reply.status, translator.opening(reply, source)
    return replace(answer, reply=reply, translator=translator)


def _addressed(ctx: Context, route: Route, attempt: Attempt, token: str) -> Request:
    """Returns the request with this upstream's tenant, query and credential. The original stays as it is."""
    upstream = attempt.upstream
    request = ctx.sent_codec.with_tenant(ctx.sent, upstream.interface.tenant)
    if (listed := upstream.interface.query) and ctx.sent_codec.has_url:  # A base URL does not have it.
        request = replace(request, query=query.with_defaults(request.query, listed))
    if upstream.peer and (route.chooses_peer or attempt.sender.has_bearer_token):
        request = credentials.withheld(request)
    if attempt.headers:
        request = replace(request, headers=request.headers.copy())
        request.headers.update(attempt.headers)
    return credentials.attached(request, upstream.credential, token) if upstream.credential else request


async def _after(ctx: Context, route: Route, attempt: Attempt, token: str, answer: Answer) -> Attempt | None:
    """Returns the next attempt, if the answer says that the agent did not act and another might."""
    if answer.reply.source or ctx.flight.is_abandoned:
        return None
    ctx.flight.is_sent = False  # A caller that leaves now ends the call, which must not go on without it.
    try:
        if answer.undelivered and answer.peer_refusal == Reason.AGENT_UNREACHABLE:
            return await _failover(ctx, route, attempt, "its proxy signed that it cannot reach the agent")
        if answer.undelivered and (enveloped := await _with_envelope(ctx, attempt, answer.peer_refusal)):
            return enveloped
        if token and not attempt.renewed_token and answer.reply.status == ctx.sent_codec.unauthenticated:
            with suppress(Refusal):
                upstream, user = attempt.upstream, attempt.sender.facts.user
                renewed = await credentials.access_token(ctx.runtime, upstream, user, refused=token)
                return replace(attempt, renewed_token=renewed)
        if attempt.upstream.replica and (other := await route.search_on(answer.reply)):
            return await _moved(ctx, route, attempt.sender, other)
    except asyncio.CancelledError:  # The caller has left, and the answer still belongs on record.
        with suppress(Refusal):
            await attempt.sender.discard(answer)
        raise
    return None


async def _with_envelope(ctx: Context, refused: Attempt, reason: str) -> Attempt | None:
    """Returns the same attempt with an envelope, if only an outdated card had it left out."""
    upstream, peer = refused.upstream, refused.upstream.peer
    if not (peer and ctx.can_carry_envelope):
        return None
    if not await peers.now_needs_envelope(ctx.runtime, peer, reason):
        return None
    return replace(refused, upstream=replace(upstream, peer=replace(peer, skips_envelope=False)))


async def _failover(ctx: Context, route: Route, failed: Attempt, cause: str) -> Attempt | None:
    if following := await _moved(ctx, route, failed.sender, await route.failover(failed.upstream)):
        audit.failed_over(ctx, cause)
    return following


async def _moved(ctx: Context, route: Route, sender: Sender, upstream: Upstream | None) -> Attempt | None:
    """Passes over each upstream that a block or `targets.rules` refuse."""
    while upstream and await outgoing.objection(ctx, route.targets, sender.facts, upstream):
        upstream = await route.another()
    if not (upstream and (moved := await sender.moved_to(upstream))):
        return None
    return await _attempt(ctx, route, moved, upstream)


async def _attempt(ctx: Context, route: Route, sender: Sender, upstream: Upstream) -> Attempt:
    headers = await outgoing.intercept(ctx, route.targets, sender.facts, upstream)
    return Attempt(route.as_called(upstream), sender, headers)


async def refund(ctx: Context, charge: Charge) -> None:
    store, record = ctx.runtime.store, ctx.record
    with suppress(Refusal):  # If the store fails the charge stands, and the receipt says so.
        if charge.spend:
            await store.append([], [Refund(charge.spend.key, charge.spend.units)])
            record.charged = ""
        if charge.approval and not await store.apply(charge.approval):
            record.approved_by = ""


def _with_card(
    ctx: Context, route: Route, translator: "Translator | None", reply: Reply, card: cards.Card
) -> Reply:
    if translator:
        return translator.card(reply, card)
    if route.translates and not ctx.codec.has_url:  # The card is written for JSON clients of both versions.
        card = card_versions.in_protobuf(card, ctx.call.version)
    return answers.with_result(ctx.call, reply, card)


def _extended_card(sent: Call, reply: Reply) -> cards.Card | None:
    """Returns None for an error."""
    if (result := answers.result(sent, reply)) is None:
        return None
    try:
        return cards.tidied(result)
    except ValueError as error:
        raise answers.invalid(f"its extended card cannot be read: {error}") from None
