"""The authorize phase: gathers the facts of a call, and runs the agent's rules on them."""

import time
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import delegation
from a2a_proxy.crypto.delegation import Grant
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound.authn import CallerIdentity
from a2a_proxy.pipeline.inbound.ownership import Ownership
from a2a_proxy.pipeline.offload import offload_signature
from a2a_proxy.pipeline.routing.route import Upstream
from a2a_proxy.policy import callers, skills, users
from a2a_proxy.policy.facts import Facts, facts_of
from a2a_proxy.wire import cards
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import ApprovalNeeded, Refusal

if TYPE_CHECKING:
    from a2a_proxy.pipeline.inbound import asking, content_policy
    from a2a_proxy.pipeline.inbound.asking import Approval
    from a2a_proxy.policy import variables
else:
    asking = LazyModule("a2a_proxy.pipeline.inbound.asking")
    content_policy = LazyModule("a2a_proxy.pipeline.inbound.content_policy")
    variables = LazyModule("a2a_proxy.policy.variables")


class Decision(Struct, frozen=True):
    """The rules let the call through."""

    facts: Facts
    skill: str  # whose rule applied
    ownership: Ownership
    waived: Refusal | None  # by audit mode
    approval: "Approval | None" = None


def require_credential(agent: Agent, call: Call, identity: CallerIdentity) -> None:
    """Runs the first rule early, so that a stranger causes no lookup. Raises SIGNATURE_REQUIRED."""
    if agent.mode == "audit" or identity.caller.method in agent.callers.accept:
        return
    if refusal := callers.accepted(agent, facts_of(call.operation, identity.caller)):
        raise refusal


async def authorize(
    ctx: Context, agent: Agent, call: Call, identity: CallerIdentity, upstream: Upstream, target: str
) -> Decision:
    """Raises the refusal of the first rule that fails."""
    caller, message, grant = identity.caller, call.message, None
    metadata = message.metadata if message else {}
    if (has_delegation := delegation.KEY in metadata) and caller.did:
        grant = await _verified_grant(metadata[delegation.KEY], caller.did)
    if grant and (refusal := users.disagreement(identity.by_token, identity.by_chain, grant.user)):
        raise refusal
    ownership = await Ownership.look_up(ctx.runtime, agent, call, identity, upstream)
    facts = facts_of(
        call.operation,
        caller,
        skill=message.skill if message else "",
        task_skill=ownership.task_skill,
        has_delegation=has_delegation,
        grant=grant,
        webhooks=call.webhooks,
        names_foreign_id=ownership.names_foreign_id,
        identities=identity.names,
        user=identity.user,
        by_chain=identity.by_chain,
        agent_has_push=not call.operation.configures_push or cards.offers_push(upstream.card.card),
        claims=identity.token_claims,
        target=target,
    )
    await _check_parties(ctx, facts)
    if caller.name:
        registry = ctx.runtime.registry
        ask_http = registry.http is not None and callers.asks_http_registry(agent, facts)
        facts = replace(facts, record=await registry.caller(caller.name, ask_http))
    skill = name if (name := skills.name(agent, facts)) in agent.skills else ""
    ctx.record.skill = skill
    if skill and agent.users.has_page and not has_delegation:
        facts = replace(facts, grant=await asking.stored_grant(ctx, agent, facts))
        await _check_parties(ctx, facts)
    ctx.facts = facts

    refusal, binds = callers.decide(agent, facts)
    if not refusal and (agent.rules or agent.authzen):
        seen = variables.CallVariables(agent, facts, call, upstream.peer_did)
        refusal = await content_policy.objection(ctx, seen)
        binds = agent.mode == "enforce"
    if not (refusal and binds):
        return Decision(facts, skill, ownership, refusal)
    if isinstance(refusal, ApprovalNeeded):
        return Decision(facts, skill, ownership, None, await asking.approval(ctx, agent, facts, refusal))
    raise await asking.with_link(ctx, agent, facts, refusal) if agent.users.has_page else refusal


async def _check_parties(ctx: Context, facts: Facts) -> None:
    """Puts the grant's user on record, and raises BLOCKED, in audit mode too."""
    if facts.grant:
        ctx.record.user, ctx.record.grant = facts.grant.user, facts.grant.nonce
    if refusal := await ctx.runtime.services.blocks.objection(facts.parties):
        raise refusal


async def _verified_grant(envelope: Any, caller: str) -> Grant:
    terms, signature = delegation.read(envelope, caller, time.time())
    return delegation.known(terms, signature) or await offload_signature(delegation.recover, terms, signature)
