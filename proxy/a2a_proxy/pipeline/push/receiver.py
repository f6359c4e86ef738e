"""Receives a notification that is posted to a relay URL, and queues it.

It never waits for the task's id, since the agent may answer the call that tells it only after this post.
"""

import secrets
import time
from functools import partial

from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.pipeline import cleanup
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.push import queue, standing, subscription
from a2a_proxy.pipeline.push.queue import LEAST_ROOM, PushQueue, Queued, Repeated
from a2a_proxy.pipeline.push.relay import PushRelay, relays_of
from a2a_proxy.pipeline.push.subscription import Subscription
from a2a_proxy.pipeline.translation import COPIES, EFFORT
from a2a_proxy.receipts.model import ACCEPTED, AnswerEvidence, CallEvidence, Receipt
from a2a_proxy.wire import handles, notifications, relay_urls
from a2a_proxy.wire.notifications import Notification
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import PROOF, Reply, json_reply
from a2a_proxy.wire.translation import notifications as translation


def is_notification(ctx: Context) -> bool:
    """Tells whether the request is to a relay URL of an agent that relays notifications."""
    path = ctx.call.request.path
    return path.startswith(relay_urls.PATH) and any(
        relays_of(ctx.runtime.config.agents.get(relay_urls.parts(path)[0]))
    )


async def reply(ctx: Context) -> Reply:
    """Answers once the notification is in the store. Raises Refusal."""
    name, url_secret = relay_urls.parts(ctx.call.request.path)
    ctx.call.binding, ctx.record.document = notifications.BINDING, "push"
    ctx.record.agent, counter = ctx.runtime.config.agents[name], ctx.runtime.services.metrics.push_arrivals
    try:
        ctx.permit.assign_agent("push", name)
        outcome = await _accept(ctx, url_secret)
    except Refusal as refusal:
        counter.labels(name, refusal.reason.value).inc()
        raise
    counter.labels(name, outcome).inc()
    ctx.record.outcome = outcome
    return json_reply(b"{}")


def other_task() -> Refusal:
    return Refusal(Reason.TASK_NOT_FOUND, "the notification is for another task than this URL was given for")


async def _accept(ctx: Context, url_secret: str) -> str:
    runtime, request, limits = ctx.runtime, ctx.call.request, ctx.runtime.config.limits
    relay, subscribed = await _find(ctx, url_secret)
    size = len(request.body)
    ctx.permit.memory.add_parsed(COPIES * size)
    said = await offload(size, notifications.read, request, limits.depth, limits.values)
    ctx.record.task, ctx.record.state = said.task, said.state
    if subscribed.task not in ("", said.task):
        raise other_task()
    evidence = await _verified(ctx, subscribed, said.task, subscribed.folder + url_secret)
    try:
        await standing.check(runtime, relay, subscribed)
    except Refusal as refusal:
        if refusal.status < 500:
            raise
        # An outage refuses nothing, since agents post only once and the delivery checks again.
        cleanup.forget_frames(refusal)

    body = await offload(size, _masked, subscribed, request.body)
    content_type = request.headers["Content-Type"]
    if subscribed.version not in ("", said.version):
        body = await offload(EFFORT * size, translation.converted, body, said.task, subscribed.version)
        content_type = "application/json"
    notification_id = evidence["push"]
    once = relay.keys.received(subscribed.peer, notification_id) if "push_proof" in evidence else None
    if relay.side == "inbound":  # This proxy signs it, so the receipt has the id and the body that it sends.
        notification_id = secrets.token_hex(16)
        body_hash = evidence["push_hash"] if body == request.body else await offload(len(body), digest, body)
        evidence = {"push": notification_id, "push_hash": body_hash}
    receipt = _receipt(relay, subscribed, said, evidence)
    queued = Queued(
        notification_id, subscribed.id, time.time(), max(len(body), LEAST_ROOM), content_type, receipt
    )
    name = queue.name_of(subscribed, said.task)
    runtime.store.require_room()
    try:
        await PushQueue(runtime.store, relay, name).add(queued, body, once)
    except Repeated:
        return "REPEATED"
    runtime.services.push_queued(relay.keys, name)
    return ACCEPTED


async def _find(ctx: Context, url_secret: str) -> tuple[PushRelay, Subscription]:
    if ctx.call.request.method == "POST" and relay_urls.SECRET.fullmatch(url_secret):
        for relay in relays_of(ctx.record.agent):
            if found := await subscription.load(ctx.runtime.store, relay, subscription.id_of(url_secret)):
                return relay, found
    advice = "no push config has this URL; POST to the one that was given, unless its config was deleted"
    raise Refusal(Reason.WEBHOOK_NOT_ALLOWED, advice, status=404)


async def _verified(ctx: Context, subscribed: Subscription, task: str, url: str) -> AnswerEvidence:
    """Checks a peer's proof. The URL alone shows who sent it only if the peer's card promised no proof."""
    request = ctx.call.request
    token, body_hash = request.trust.get(PROOF), await offload(len(request.body), digest, request.body)
    if token is None and subscribed.must_sign:
        advice = "this URL was given to an agent that signs its notifications, and this one is unsigned"
        raise Refusal(Reason.SIGNATURE_REQUIRED, advice)
    if token is None or not subscribed.can_sign:
        return {"push": secrets.token_hex(16), "push_hash": body_hash}
    unverified = proof.read_push(token, subscribed.peer, proof.push_claims(task, url, body_hash), time.time())
    try:
        await ctx.runtime.directory.dids.verify(
            subscribed.peer, partial(proof.verify_push, unverified), registered=True
        )
    except Refusal as refusal:
        if refusal.reason is not Reason.DID_RESOLUTION_FAILED:
            raise
        raise Refusal(refusal.reason, refusal.advice, status=503) from None  # The peer is to try again.
    return {"push": unverified.claims["id"], "push_hash": body_hash, "push_proof": token}


def _masked(subscribed: Subscription, body: bytes) -> bytes:
    """Masks relay URLs, and the handles of `users.in_metadata`, which a task's history repeats."""
    return handles.masked_in_metadata(relay_urls.masked(subscribed.folder, body))


def _receipt(
    relay: PushRelay, subscribed: Subscription, said: Notification, evidence: AnswerEvidence
) -> Receipt:
    """Builds a notification's receipt.

    Its `action` and its parties are those of the call that gave the webhook.
    """
    receipt: Receipt = {
        "action": "a2a_receive" if relay.side == "inbound" else "a2a_send",
        "part": "push",
        "outcome": ACCEPTED,
        "request_id": subscribed.request_id,
        "agent": relay.agent.name,
        "operation": notifications.OPERATION,
        "task": said.task,
        **subscribed.parties,
        **CallEvidence(),  # It is empty. mypy needs each key of a receipt to have a source.
        **evidence,
    }
    if said.context:
        receipt["context"] = said.context
    if said.state:
        receipt["state"] = said.state
    return receipt
