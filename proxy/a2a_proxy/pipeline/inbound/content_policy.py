"""Runs an agent's `rules` and asks its `authzen`, once the rules on callers have let a call through."""

import logging

from a2a_proxy.config.rules import Authzen, reads
from a2a_proxy.directory import decision_point
from a2a_proxy.pipeline import cleanup, rule_runner
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.policy import authzen, rules
from a2a_proxy.policy.variables import CallVariables
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.refusal import ApprovalNeeded, Refusal


async def objection(ctx: Context, call: CallVariables) -> Refusal | None:
    """Returns the refusal of `rules` or `authzen`, if there is one.

    Nobody is asked to approve a call that the decision point, or a gateway's `targets.rules`, refuse.
    """
    agent, refusal = call.agent, None
    if agent.rules:
        refusal = await rule_runner.objection(agent.rules, call, "rules")
    if isinstance(refusal, ApprovalNeeded):
        onward = agent.targets.rules if agent.gateway and agent.targets else ()
        if onward and (call.facts.target == call.peer or not reads(onward, "peer")):
            refusal = await rule_runner.objection(onward, call, "targets.rules") or refusal
    if agent.authzen and (refusal is None or isinstance(refusal, ApprovalNeeded)):
        return await _ask(ctx, agent.authzen, call) or refusal
    return refusal


async def _ask(ctx: Context, settings: Authzen, call: CallVariables) -> Refusal | None:
    size, request_id = len(call.call.request.body), ctx.record.request_id
    try:
        evaluation = await offload(rules.EFFORT * size, authzen.evaluation, settings, call)
        ctx.permit.memory.set_request(ctx.permit.memory.request + len(evaluation))
        await decision_point.check(ctx.runtime.directory.client, settings, evaluation, request_id)
    except Refusal as refusal:
        cleanup.forget_frames(refusal)
        if not (refusal.outage and settings.fail_open):
            return refusal
        cause = refusal.advice.partition(". ")[0]
        logs.log(logging.WARNING, "failed open", agent=call.agent.name, request_id=request_id, detail=cause)
    return None
