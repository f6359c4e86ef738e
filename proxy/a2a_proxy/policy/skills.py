"""Rules on a message's skill and on the user's consent."""

from a2a_proxy.config.models import Agent, Consent, Skill
from a2a_proxy.crypto.money import Money
from a2a_proxy.policy import standing
from a2a_proxy.policy.consent import grants_on_page
from a2a_proxy.policy.facts import Facts
from a2a_proxy.wire.refusal import ConsentNeeded, Reason, Refusal, quoted

OPAQUE = "a request to a `protocol: http` service carries no skill or delegation, so call an A2A agent"


def name(agent: Agent, facts: Facts) -> str:
    """Returns the skill whose rule applies. A task keeps the skill of its first message."""
    if not (agent.skills and facts.is_message):
        return ""
    return facts.task_skill or facts.skill or agent.default_skill or ""


def rule(agent: Agent, facts: Facts) -> Skill | None:
    return agent.skills.get(name(agent, facts)) if agent.skills else None


def consent(agent: Agent, facts: Facts) -> Consent | None:
    skill = rule(agent, facts)
    return skill.delegation if skill else None


def price(agent: Agent, facts: Facts) -> Money | None:
    """Returns what the call costs. A message that continues a task was paid for by the first."""
    needed = consent(agent, facts)
    return needed.price if needed and not facts.task_skill else None


def listed(agent: Agent, facts: Facts) -> Refusal | None:
    if not (agent.skills and facts.is_message):
        return None
    skill = name(agent, facts)
    if facts.skill and facts.skill != skill:
        advice = f"this task's skill is {quoted(skill)}; start a new task for {quoted(facts.skill)}"
    elif facts.is_opaque and not skill:
        advice = f"this gateway has `skills` and no `default_skill`; {OPAQUE}"
    elif skill not in agent.skills:
        fault = f"the skill {quoted(skill)} is not offered" if skill else "the message names no skill"
        advice = f"{fault}; set message.metadata.skillId to one of {', '.join(map(quoted, agent.skills))}"
    else:
        return None
    return Refusal(Reason.SKILL_NOT_ALLOWED, advice)


def trusted(agent: Agent, facts: Facts) -> Refusal | None:
    if not (skill := rule(agent, facts)):
        return None
    setting = f"min_trust of the skill {quoted(name(agent, facts))}"
    return standing.trusted(facts.caller.name or "the caller", facts.record, skill.min_trust, setting)


def consented(agent: Agent, facts: Facts) -> Refusal | None:
    if not (needed := consent(agent, facts)):
        return None
    if facts.is_opaque:
        return Refusal(Reason.DELEGATION_REQUIRED, f"`default_skill` needs a user's delegation; {OPAQUE}")
    if not (facts.caller.did or grants_on_page(agent, facts)):
        advice = "this skill needs a user's delegation, which names a DID; sign the call with one"
        return Refusal(Reason.DELEGATION_REQUIRED, advice)
    if not (grant := facts.grant):
        return ask(Reason.DELEGATION_REQUIRED, needed, facts)
    if not grant.covers(needed.scope):
        advice = f"the delegation lacks the scope {quoted(needed.scope)}; ask the user for one that has it"
        return Refusal(Reason.SCOPE_NOT_GRANTED, advice)
    cost, limit = price(agent, facts), grant.limit
    if cost and not (limit and limit.currency == cost.currency and limit.units >= cost.units):
        return ask(Reason.SPEND_LIMIT_EXCEEDED, needed, facts)
    return None


def ask(reason: Reason, needed: Consent, facts: Facts) -> ConsentNeeded:
    payload: dict[str, object] = {"scope": needed.scope}
    if facts.caller.did:
        payload["delegateDid"] = facts.caller.did
    if needed.price:
        payload["amount"] = {"max": needed.price.amount, "currency": needed.price.currency}
    return ConsentNeeded(reason, needed.reason, payload)
