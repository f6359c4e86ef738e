"""Gives an upstream a relay URL in place of a call's webhook, and keeps that URL out of the answer."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, cast

from msgspec import structs

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline import masking
from a2a_proxy.pipeline.answer import Answer, OutcomeHook
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.dispatch import Sender
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.push import destination, subscription
from a2a_proxy.pipeline.push.relay import PushRelay
from a2a_proxy.pipeline.push.subscription import Subscription
from a2a_proxy.pipeline.routing.route import Upstream
from a2a_proxy.receipts.model import CallFields
from a2a_proxy.store.base import Delete, Step
from a2a_proxy.wire import answers, cards, push_configs, relay_urls
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.push_configs import GivenConfig
from a2a_proxy.wire.refusal import NotSent, Reason, Refusal
from a2a_proxy.wire.traffic import Reply, Request

MAX_LISTED = 1000  # An answer's push configs past this many stay masked.

_PARTIES = ("caller", "method", "callee", "peer", "user", "via", "txn", "parent")
_DELETE = "DeleteTaskPushNotificationConfig"


def relaying(ctx: Context, agent: Agent, sender: Sender) -> Sender:
    """Returns the sender as it is, unless the agent relays notifications in this direction."""
    relay = PushRelay.of(agent, ctx.record.side)
    return RelayingSender(ctx, relay, sender) if relay and ctx.codec.is_a2a else sender


class RelayingSender(Sender):
    """Each attempt has a relay URL of its own, so that no upstream can notify for another."""

    __slots__ = (
        "_config_id",
        "_ctx",
        "_given",
        "_inner",
        "_relay",
        "charge",
        "facts",
        "has_bearer_token",
        "signs",
    )

    def __init__(self, ctx: Context, relay: PushRelay, inner: Sender) -> None:
        self._ctx = ctx
        self._relay = relay
        self._inner = inner
        self._given: GivenConfig | None = None
        self._config_id = ""  # The call deletes this config.
        self.charge, self.facts, self.has_bearer_token = inner.charge, inner.facts, inner.has_bearer_token

    async def prepare(self) -> None:
        for text in set(self._ctx.call.webhooks):
            url = destination.allowed_url(self._relay, text)
            if self._relay.side == "inbound":
                await destination.check_address(self._ctx.runtime, url)
        await self._inner.prepare()

    async def prepare_form(self, sent: Call, upstream: Upstream) -> None:
        await self._inner.prepare_form(sent, upstream)
        self.signs, self._given = self._inner.signs, push_configs.given(sent)
        if sent.operation.name == _DELETE:
            self._config_id = push_configs.named_id(sent)

    async def send(self, upstream: Upstream, request: Request) -> Answer:
        if not (given := self._given):
            return await self._for_caller(await self._inner.send(upstream, request), upstream)
        ctx, relay, url_secret = self._ctx, self._relay, relay_urls.new_secret()
        new = self._subscription(given, upstream, url_secret)
        secret = await relay.secret(ctx.runtime.store)
        request = await offload(
            len(request.body), given.redirected, ctx.sent, request, new.folder + url_secret
        )
        await ctx.runtime.store.apply(new.stored(relay, secret, self._life(new)))
        try:
            answer = await self._for_caller(await self._inner.send(upstream, request), upstream)
        except NotSent:
            with suppress(Refusal):
                await ctx.runtime.store.append([], [self._ending(new)])
            raise
        return _with_hook(answer, self._binder(new, secret))

    async def moved_to(self, upstream: Upstream) -> Sender | None:
        if not (inner := await self._inner.moved_to(upstream)):
            return None
        moved = copy(self)
        moved._inner = inner
        return moved

    async def redirected(self) -> None:
        await self._inner.redirected()

    async def discard(self, answer: Answer) -> None:
        await self._inner.discard(answer)

    def _subscription(self, given: GivenConfig, upstream: Upstream, url_secret: str) -> Subscription:
        """Raises IDENTITY_MISMATCH if `require_proof` asks for signatures that the peer does not give."""
        ctx, peer, targets = self._ctx, upstream.peer, self._relay.agent.targets
        signs = bool(peer and peer.signs and cards.signs_push(peer.card.card))
        if peer and targets and targets.require_proof and not signs:
            advice = (
                f"targets.require_proof is on, and {peer.entry.did} does not sign push notifications. "
                "Nothing was sent; poll the task, or ask its operator to set webhooks.relay"
            )
            raise Refusal(Reason.IDENTITY_MISMATCH, advice)
        parties = {name: value for name, value in ctx.record.fields().items() if name in _PARTIES}
        return Subscription(
            id=subscription.id_of(url_secret),
            webhook=given.webhook,
            folder=self._relay.folder(ctx.runtime.config),
            task=ctx.call.task,
            config=given.id,
            given_config=given.id,
            version=ctx.call.version if ctx.translated else "",
            peer=upstream.peer_did,
            can_sign=bool(peer and peer.keys),
            must_sign=signs,
            names=list(dict.fromkeys(filter(None, self.facts.parties))),
            identities=list(self.facts.identities),
            parties=cast(CallFields, parties),
            request_id=ctx.record.request_id,
        )

    def _life(self, kept: Subscription) -> float:
        """Returns a subscription's lifetime. Without a task, it lasts only while an answer could name one."""
        config = self._ctx.runtime.config
        limits = config.limits
        wait = limits.response + (limits.stream_idle if self._ctx.call.streams else limits.linger)
        return config.retention.owners if kept.task else wait

    def _binder(self, new: Subscription, secret: bytes) -> OutcomeHook:
        """Returns the hook that ties a subscription to the first task that the answer names."""
        is_settled, is_message = False, self._ctx.call.operation.takes == "message"

        def bind(outcome: Outcome) -> list[Step]:
            nonlocal is_settled
            if is_settled or not (outcome.task or outcome.is_message or outcome.is_error):
                return []
            is_settled = True
            if outcome.task and outcome.task != new.task:
                bound = replace(new, task=outcome.task)
                return bound.stored(self._relay, secret, self._life(bound))
            # An agent may keep the config of a message to a known task, although the message fails.
            return [] if new.task and is_message else [self._ending(new)]

        return bind

    def _ending(self, ended: Subscription) -> Step:
        return Delete(self._relay.keys.subscription(ended.id))

    async def _for_caller(self, answer: Answer, upstream: Upstream) -> Answer:
        """Puts the caller's webhooks back in push configs, and masks a relay URL anywhere else."""
        ctx, reply = self._ctx, answer.reply
        mask = partial(relay_urls.masked, self._relay.folder(ctx.runtime.config))
        masking.mask_status(reply, mask)
        if reply.source and ctx.record.side == "outbound":
            return structs.replace(answer, mask=mask)
        original = reply.body
        await masking.mask_reply(reply, mask)
        if reply.source or not ctx.call.operation.configures_push:
            return answer
        try:
            steps = await self._follow_configs(reply, original, upstream.peer_did)
        except Refusal:
            advice = (
                "the agent got the call, and then the store failed; read the push config before you retry"
            )
            raise Refusal(Reason.OUTCOME_UNKNOWN, advice) from None
        return _with_hook(answer, lambda _: steps)

    async def _follow_configs(self, reply: Reply, original: bytes, peer: str) -> list[Step]:
        """Returns the steps for a config that was deleted, or whose id the answer is the first to give."""
        ctx, relay, store = self._ctx, self._relay, self._ctx.runtime.store
        if not ctx.sent_codec.succeeded(reply.status) or answers.is_error(ctx.sent, reply):
            return []
        if self._config_id:
            return await subscription.ended(store, relay, peer, ctx.call.task, self._config_id)
        if reply.body == original:
            return []
        result, unmasked = self._result(reply), self._result(structs.replace(reply, body=original))
        steps: list[Step] = []
        pairs = zip(
            push_configs.listed(result), push_configs.listed(unmasked), range(MAX_LISTED), strict=False
        )
        for (shown, config_id), (given, _), _ in pairs:
            url_secret = relay_urls.secret_in(given["url"])
            found = url_secret and await subscription.load(store, relay, subscription.id_of(url_secret))
            if not found or (found.peer, found.task) != (peer, ctx.call.task):
                continue
            shown.update(found.webhook.members(ctx.sent.version))
            if config_id and config_id != (found.config or found.task):
                steps += replace(found, config=config_id).stored(
                    relay, await relay.secret(store), self._life(found)
                )
        if result is not None:
            answers.with_result(ctx.sent, reply, result)
        return steps

    def _result(self, reply: Reply) -> Any:
        """Returns the answer's result, or None if it cannot be parsed. It then stays masked."""
        try:
            return answers.result(self._ctx.sent, reply)
        except Refusal:
            return None


def _with_hook(answer: Answer, hook: OutcomeHook) -> Answer:
    return structs.replace(answer, hooks=(*answer.hooks, hook))
