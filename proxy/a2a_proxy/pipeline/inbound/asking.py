"""Opens a request on the consent page for a call that needs a grant or approval, and finds the answer."""

from typing import NamedTuple

from a2a_proxy.config.models import Agent, Consent
from a2a_proxy.consent.grants import Grants
from a2a_proxy.consent.requests import Ask, PendingRequest, Requests, Shown
from a2a_proxy.crypto.delegation import Grant
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.policy import consent, rules, skills, statement
from a2a_proxy.policy.facts import Facts
from a2a_proxy.store.base import Step, Swap
from a2a_proxy.wire.refusal import ApprovalNeeded, ConsentNeeded, FlowRequest, Reason, Refusal, quoted


class Approval(NamedTuple):
    """A person has approved the call. It counts once `use` is claimed."""

    request: PendingRequest
    use: Swap
    give_back: list[Step]
    shown: Shown  # A call that loses the approval to another asks again with this.


async def stored_grant(ctx: Context, agent: Agent, facts: Facts) -> Grant | None:
    """Returns what was granted on the page for calls like this one, if its skill needs that."""
    if not ((needed := skills.consent(agent, facts)) and consent.grants_on_page(agent, facts)):
        return None
    grant = await Grants(ctx.runtime.store, agent).find(_for_grant(agent, facts, needed))
    return grant if grant and consent.counts(agent, grant.user) else None


async def with_link(ctx: Context, agent: Agent, facts: Facts, refusal: Refusal) -> Refusal:
    """Gives a request for consent its link, if the page can ask for that. Other refusals are unchanged."""
    needed = skills.consent(agent, facts)
    if not (isinstance(refusal, ConsentNeeded) and needed and consent.grants_on_page(agent, facts)):
        return refusal
    ask, requests = _for_grant(agent, facts, needed), await _requests(ctx, agent)
    if ask.user:
        await Grants(ctx.runtime.store, agent).check_may_give(ask.user)
    if refusal.reason is Reason.SPEND_LIMIT_EXCEEDED:
        refusal.advice = f"{refusal.advice.rstrip('. ')}. Too little is left of the limit that you set."
    found = await requests.current(ask)
    if found and found.state == "approved" and not (facts.grant and facts.grant.nonce == found.nonce):
        given = await stored_grant(ctx, agent, facts)
        if given and given.nonce == found.nonce:  # It was given after this call had looked for it.
            return _linked(ctx, agent, refusal, found)
    return _linked(ctx, agent, refusal, await requests.open(ask, found))


async def approval(ctx: Context, agent: Agent, facts: Facts, needed: Refusal) -> Approval:
    """Raises the flow request while the call is not approved, and RULE_DENIED while it is declined."""
    rule = next(each for each in agent.rules if each.name == needed.rule)
    said = await offload(rules.EFFORT * len(ctx.call.request.body), statement.of_call, ctx.call)
    ask = _ask(agent, facts, needed.advice)._replace(
        user=facts.user_name,
        sub=facts.caller.sub,
        rule=rule.name,
        has_approvers=bool(rule.approvers.patterns),
        parties=consent.parties(facts),
        excerpt=said.excerpt,
        digest=said.digest,
    )
    requests = await _requests(ctx, agent)
    if (found := await requests.current(ask)) and found.is_live:
        if found.state == "declined":
            advice = f"the rule {quoted(rule.name)} of `rules` needs approval, and this call was declined"
            raise Refusal(Reason.RULE_DENIED, advice).by(rule.name)
        # The config may have changed since, or the approver may have been blocked.
        still_counts = consent.may_approve(agent, rule, found.decided_by, ask.user, ask.parties)
        is_blocked = ctx.runtime.services.blocks.known_objection([found.decided_by])
        if found.state == "approved" and still_counts and not is_blocked:
            return Approval(found._replace(ask=ask), *requests.use(found), said.shown)
    raise _confirmation(ctx, agent, await requests.open(ask, found, said.shown))


async def ask_again(ctx: Context, agent: Agent, lost: Approval) -> Refusal:
    """Returns the refusal of a call whose approval a concurrent one has just used."""
    requests, ask = await _requests(ctx, agent), lost.request.ask
    found = await requests.current(ask)
    if not (found and found.stands):
        found = await requests.open(ask, found, lost.shown)
    return _confirmation(ctx, agent, found)


def _confirmation(ctx: Context, agent: Agent, request: PendingRequest) -> Refusal:
    """Returns the refusal that links to a request for approval.

    Only a message can be answered with a confirmation request. Any other call gets an error that has the
    link.
    """
    ask = request.ask
    flow = _linked(ctx, agent, ApprovalNeeded(ask.reason, ask.rule), request)
    if ctx.call.message:
        return flow
    error = Refusal(flow.reason, flow.advice).by(ask.rule)
    error.for_log = flow.for_log
    return error


def _linked(ctx: Context, agent: Agent, flow: FlowRequest, request: PendingRequest) -> FlowRequest:
    url = request.url(ctx.runtime.consent_url, agent)
    steps = f"Open {url} to approve or decline, and then try again."
    if request.ask.has_approvers:
        steps = f"An approver must open {url} first. Try again once they have approved."
    flow.for_log = flow.advice
    flow.advice = f"{flow.advice.rstrip('. ')}. {steps}"
    flow.payload["url"] = url
    return flow


def _for_grant(agent: Agent, facts: Facts, needed: Consent) -> Ask:
    return _ask(agent, facts, needed.reason)._replace(scope=needed.scope, price=str(needed.price or ""))


def _ask(agent: Agent, facts: Facts, reason: str) -> Ask:
    """Describes who asks, for whom and for what.

    A user is the same person in each of the caller's sessions, so `sub` counts only if there is no user.
    """
    user, caller = facts.user, facts.caller
    whose = (user.name, user.via, "") if user else ("", (), caller.sub)
    return Ask(caller.name, *whose, facts.target, skills.name(agent, facts) or facts.skill, reason)


async def _requests(ctx: Context, agent: Agent) -> Requests:
    return await Requests.of(ctx.runtime.store, agent, ctx.runtime.config.limits)
