"""Checks a call to one peer against blocks, `targets.rules` and the interceptors."""

from dataclasses import replace
from typing import TYPE_CHECKING

from a2a_proxy.config.models import Targets
from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.routing.route import Upstream
from a2a_proxy.policy.facts import Facts
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Headers

if TYPE_CHECKING:
    from a2a_proxy.pipeline import interceptors, rule_runner
    from a2a_proxy.policy import variables as call_variables
    from a2a_proxy.policy.variables import CallVariables
else:
    interceptors = LazyModule("a2a_proxy.pipeline.interceptors")
    rule_runner = LazyModule("a2a_proxy.pipeline.rule_runner")
    call_variables = LazyModule("a2a_proxy.policy.variables")


async def objection(
    ctx: Context, targets: Targets | None, facts: Facts, upstream: Upstream
) -> Refusal | None:
    """Returns the refusal of a block or of `targets.rules`. Audit mode enforces only the block."""
    if not targets:
        return None
    blocked = await ctx.runtime.services.blocks.objection((*facts.parties, upstream.peer_did))
    if blocked or not targets.rules:
        return blocked
    call = await variables(ctx, facts, upstream)
    refusal = await rule_runner.objection(targets.rules, call, "targets.rules")
    if refusal and call.agent.mode == "audit":
        ctx.record.waived(refusal)
        return None
    return refusal


async def intercept(
    ctx: Context, targets: Targets | None, facts: Facts, upstream: Upstream
) -> Headers | None:
    """Returns the headers that interceptors set for this upstream alone, and has its answers checked."""
    agent = ctx.record.agent
    on_calls = targets.interceptors if targets else ()
    on_answers = targets.answer_interceptors if targets else ()
    on_answers += agent.answer_interceptors if agent and not facts.is_outgoing else ()
    if not (on_calls or on_answers):
        return None
    skill = facts.skill if facts.is_outgoing else ctx.record.skill
    call, added = interceptors.admitted(await variables(ctx, facts, upstream), skill), Headers()
    await interceptors.run(on_calls, call, added)
    if on_answers:
        memory, most = ctx.permit.memory, ctx.runtime.config.limits.buffered // 2
        ctx.answer_interceptors = interceptors.AnswerInterceptors(
            on_answers, replace(call, params={}), memory, most
        )
    return added


async def variables(ctx: Context, facts: Facts, upstream: Upstream) -> "CallVariables":
    assert ctx.record.agent, "a call has its agent before it has an upstream"
    return call_variables.CallVariables(ctx.record.agent, facts, await ctx.parsed(), upstream.peer_did)
