"""For whom an outbound call is made, by the handle that the agent passes on, and what a peer learns of it."""

from hashlib import blake2b

import orjson

from a2a_proxy.crypto import chain, proof
from a2a_proxy.crypto.chain import UserChain
from a2a_proxy.crypto.encoding import b64
from a2a_proxy.crypto.secrets import Secrets
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.handles.parent import ParentCall, find
from a2a_proxy.pipeline.routing.peer_route import Entrance
from a2a_proxy.policy import passing
from a2a_proxy.policy.facts import User
from a2a_proxy.wire import handles
from a2a_proxy.wire.refusal import Reason, Refusal

_NO_HANDLE = (
    "this call has no Trust-Context; pass on that header, or the `baggage`, of the call that it serves"
)
_NO_USER = "the call that this Trust-Context stands for had no user; have that caller bring one"


async def load(ctx: Context, entrance: Entrance) -> ParentCall | None:
    """Returns the inbound call that this one serves, and notes it in the record. It needs `carries_user`.

    Raises USER_INVALID for a handle that is not live, and USER_REQUIRED under `targets.require_user`.
    """
    agent, targets, record, parent = entrance.agent, entrance.targets, ctx.record, None
    handles.mask(ctx.call.request.headers)
    if (given := ctx.call.request.trust.get(handles.CONTEXT)) is None:
        record.txn = proof.new_txn()
    else:
        parent = await find(ctx.runtime.store, agent, _only(given))
        record.txn, record.parent, record.user = parent.txn, parent.id, parent.user_name
        record.via = (*(parent.user.via if parent.user else ()), agent.did)
    if refusal := passing.required(targets, bool(record.user), _NO_USER if parent else _NO_HANDLE):
        raise refusal
    return parent


def chain_for(entrance: Entrance, parent: ParentCall, peer: str, now: float) -> UserChain | None:
    """Returns the chain with this agent's link, if the peer may learn the user. Raises USER_INVALID."""
    user, sender = parent.user, entrance.agent.identity
    if not user or (scope := passing.passed_scope(entrance.targets, peer, user.scope)) is None:
        return None
    if user.links:
        before = chain.parse(chain.SEPARATOR.join(user.links))
        return chain.extend(before, sender, peer, now=now, expires=parent.expires, scope=scope)
    return chain.start(
        sender,
        peer,
        user.name,
        txn=parent.txn,
        expires=parent.expires,
        now=now,
        scope=scope,
        claims=user.claims,
        actors=user.via,
    )


def pseudonym(secrets: Secrets, user: User, peer: str, session: str) -> str:
    """Returns the proof's `sub`, which tells a peer one user from another, and not who they are.

    It differs for each peer, so that two peers cannot match their users up.
    """
    names = orjson.dumps((peer, user.name, session))
    return b64(blake2b(names, key=secrets.derive("user"), digest_size=16).digest())


def _only(given: str) -> str:
    """Returns the handle that all the call's headers and members agree on."""
    handle, *others = {each.strip() for each in given.split(",")}
    if others:
        advice = "this call has two different handles in Trust-Context and `baggage`; pass on only one"
        raise Refusal(Reason.USER_INVALID, advice)
    if not handles.FORM.fullmatch(handle):
        advice = "this Trust-Context is not a handle; pass it on unchanged, or leave it out if none came"
        raise Refusal(Reason.USER_INVALID, advice)
    return handle
