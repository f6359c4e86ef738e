"""The claim phase: one transaction covers replay, revocation, a new context, rate, approval and price."""

import math
import time
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from a2a_proxy.config.models import Agent
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.dispatch import Charge, refund
from a2a_proxy.pipeline.inbound.authn import CallerIdentity
from a2a_proxy.pipeline.inbound.authorize import Decision
from a2a_proxy.pipeline.inbound.ownership import Ownership
from a2a_proxy.policy import callers, skills, users
from a2a_proxy.policy.facts import Facts
from a2a_proxy.store import keys
from a2a_proxy.store.base import Absent, Denied, Once, Rate, Spend, Step
from a2a_proxy.wire.refusal import Reason, Refusal

if TYPE_CHECKING:
    from a2a_proxy.pipeline.handles import life as handles
    from a2a_proxy.pipeline.inbound import asking
else:
    asking = LazyModule("a2a_proxy.pipeline.inbound.asking")
    handles = LazyModule("a2a_proxy.pipeline.handles.life")

SPEND_MEMORY = 30 * 86_400  # A grant's total can be looked up for this long after its expiry.


class Admission(Struct, frozen=True):
    """The call may be sent, and what it uses up is in the store."""

    facts: Facts  # These are for the agent, so they hold no user, or grant of one, who does not count.
    skill: str
    ownership: Ownership
    charge: Charge | None


async def claim(ctx: Context, agent: Agent, identity: CallerIdentity, decision: Decision) -> Admission:
    """Raises the refusal of the first step that is denied.

    In audit mode the limits are a second transaction, whose refusal is only recorded.
    """
    store, facts, waived, approval = ctx.runtime.store, decision.facts, decision.waived, decision.approval
    store.require_room()
    always, limits = _always_enforced(identity, decision), [] if waived else _limits(agent, decision)
    auditing = agent.mode == "audit"
    told = replace(facts, grant=None, user=None) if waived and users.allowed(agent, facts) else facts
    handle = None
    if agent.takes_handles:
        life = ctx.runtime.config.limits.context
        handle = await handles.issue(store, agent, ctx.call, told, ctx.record, life)
    steps = [*always, *(() if auditing else limits), *(handle.stored() if handle else ())]
    apply = pins.claim if (pins := decision.ownership.pins) else store.apply
    if denied := await apply(steps or [keys.PROBE]):
        raise await _refused(ctx, agent, decision, denied)
    ctx.handle = handle
    spend = limits[-1] if limits and isinstance(limits[-1], Spend) else None
    charge = Charge(spend, approval.give_back if approval else ()) if spend or approval else None
    try:
        identity.check_not_forgotten(ctx.runtime.clock)  # Only the claim's own round trip may show the loss.
    except Refusal:
        if charge and not auditing:
            await refund(ctx, charge)
        raise
    if auditing and limits and (denied := await store.apply(limits)):
        waived, charge = _refusal(agent, facts, denied), None

    if charge and spend:
        ctx.record.charged = str(skills.price(agent, facts))
    if approval:
        ctx.record.rule, ctx.record.approved_by = approval.request.ask.rule, approval.request.decided_by
    if waived:
        ctx.record.waived(waived)
    return Admission(told, decision.skill, decision.ownership, charge)


def _always_enforced(identity: CallerIdentity, decision: Decision) -> list[Step]:
    steps: list[Step] = [*identity.nonces]
    if grant := decision.facts.grant:
        steps += Absent(keys.revocation(grant.user, None)), Absent(keys.revocation(grant.user, grant.nonce))
    if decision.ownership.new_context:
        steps.append(decision.ownership.new_context)
    return steps


def _limits(agent: Agent, decision: Decision) -> list[Step]:
    steps: list[Step] = []
    facts = decision.facts
    if rate := agent.callers.rate:
        steps.append(Rate(keys.rate(agent.did, facts.caller.name), rate.calls, rate.period))
    if decision.approval:
        steps.append(decision.approval.use)
    if (grant := facts.grant) and grant.limit and (price := skills.price(agent, facts)):
        life = grant.expires - int(time.time()) + SPEND_MEMORY
        total = keys.spend(grant.user, grant.nonce, price.currency)
        steps.append(Spend(total, price.units, grant.limit.units, life))
    return steps


async def _refused(ctx: Context, agent: Agent, decision: Decision, denied: Denied) -> Refusal:
    """A call that lacks only a person's word has that person asked again."""
    facts, approval = decision.facts, decision.approval
    if approval and denied.step is approval.use:
        return await asking.ask_again(ctx, agent, approval)
    if approval and isinstance(denied.step, Spend):  # On Redis Cluster the steps before it may have applied.
        await refund(ctx, Charge(None, approval.give_back))
    refusal = _refusal(agent, facts, denied)
    return await asking.with_link(ctx, agent, facts, refusal) if agent.users.has_page else refusal


def _refusal(agent: Agent, facts: Facts, denied: Denied) -> Refusal:
    match denied.step:
        case Once():
            return Refusal(Reason.REPLAYED, "this signed request was already used; sign each one afresh")
        case Absent() if not facts.has_delegation and (consent := skills.consent(agent, facts)):
            return skills.ask(Reason.DELEGATION_REVOKED, consent, facts)  # The grant was given on the page.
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
