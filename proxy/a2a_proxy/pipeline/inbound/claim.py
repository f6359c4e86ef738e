"""The claim phase: one transaction covers replay, revocation, a new context, rate, price and handle."""

import math
import time
from typing import NamedTuple

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.dispatch import refund
from a2a_proxy.pipeline.handles.life import issue
from a2a_proxy.pipeline.inbound.authn import CallerIdentity
from a2a_proxy.pipeline.inbound.authorize import Decision
from a2a_proxy.pipeline.inbound.ownership import Ownership
from a2a_proxy.policy import callers, skills, users
from a2a_proxy.policy.facts import Facts
from a2a_proxy.store import keys
from a2a_proxy.store.base import Absent, Denied, Once, Rate, Spend, Step
from a2a_proxy.wire.refusal import Reason, Refusal

SPEND_MEMORY = 30 * 86_400  # A grant's total can be looked up for this long after its expiry.


class Admission(NamedTuple):
    """The call may be sent, and what it uses up is in the store."""

    facts: Facts  # These are for the agent, so they hold no user, or grant of one, who does not count.
    skill: str
    ownership: Ownership
    charge: Spend | None


async def claim(ctx: Context, agent: Agent, identity: CallerIdentity, decision: Decision) -> Admission:
    """Raises the refusal of the first step that is denied.

    In audit mode the limits are a second transaction, whose refusal is only recorded.
    """
    store, facts, would_refuse = ctx.runtime.store, decision.facts, decision.would_refuse
    store.require_room()
    always, limits = _always_enforced(identity, decision), [] if would_refuse else _limits(agent, facts)
    auditing = agent.mode == "audit"
    told = facts._replace(grant=None, user=None) if would_refuse and users.allowed(agent, facts) else facts
    handle = issue(store, agent, ctx.call, told, ctx.record, ctx.runtime.config.limits.context)
    steps = [*always, *(() if auditing else limits), *(handle.stored() if handle else ())]
    if denied := await store.apply(steps or [keys.PROBE]):
        raise _refusal(agent, facts, denied)
    ctx.handle = handle
    charge = limits[-1] if limits and isinstance(limits[-1], Spend) else None
    try:
        identity.check_not_forgotten(store)  # Only the claim's own round trip may show the loss.
    except Refusal:
        if charge and not auditing:
            await refund(ctx, charge)
        raise
    if auditing and limits and (denied := await store.apply(limits)):
        would_refuse, charge = _refusal(agent, facts, denied).reason, None

    if charge:
        ctx.record.charged = str(skills.price(agent, facts))
    if would_refuse:
        ctx.record.would_refuse = would_refuse.value
    return Admission(told, decision.skill, decision.ownership, charge)


def _always_enforced(identity: CallerIdentity, decision: Decision) -> list[Step]:
    steps: list[Step] = [*identity.nonces]
    if grant := decision.facts.grant:
        steps += Absent(keys.revocation(grant.user, None)), Absent(keys.revocation(grant.user, grant.nonce))
    if decision.ownership.new_context:
        steps.append(decision.ownership.new_context)
    return steps


def _limits(agent: Agent, facts: Facts) -> list[Step]:
    steps: list[Step] = []
    if rate := agent.callers.rate:
        steps.append(Rate(keys.rate(agent.did, facts.caller.name), rate.calls, rate.period))
    if (grant := facts.grant) and grant.limit and (price := skills.price(agent, facts)):
        life = grant.expires - int(time.time()) + SPEND_MEMORY
        total = keys.spend(grant.user, grant.nonce, price.currency)
        steps.append(Spend(total, price.units, grant.limit.units, life))
    return steps


def _refusal(agent: Agent, facts: Facts, denied: Denied) -> Refusal:
    match denied.step:
        case Once():
            return Refusal(Reason.REPLAYED, "this signed request was already used; sign each one afresh")
        case Absent():
            return Refusal(
                Reason.DELEGATION_REVOKED, "the delegation was revoked; ask the user for a new one"
            )
        case Rate():
            seconds = max(1, math.ceil(denied.retry_after))
            advice = f"this caller is past callers.rate; retry in {seconds} s"
            return Refusal(Reason.RATE_LIMITED, advice, retry_after=seconds)
        case Spend() if consent := skills.consent(agent, facts):
            return skills.ask(Reason.SPEND_LIMIT_EXCEEDED, consent, facts)
        case _:
            return callers.not_yours(agent, facts)
