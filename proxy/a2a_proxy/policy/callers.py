"""The ordered rules on who may call an agent. The server, audit mode and `explain` all run this table."""

from collections.abc import Callable
from typing import NamedTuple

from a2a_proxy.config.models import Agent
from a2a_proxy.config.rules import reads
from a2a_proxy.policy import skills, standing, users, webhooks
from a2a_proxy.policy.facts import ANONYMOUS, Facts
from a2a_proxy.wire.caller_names import METHODS, SIGNED
from a2a_proxy.wire.refusal import Reason, Refusal

_UNSIGNED_HINT = " For a client that signs only messages, see callers.allow_unsigned_task_access."


class Rule(NamedTuple):
    name: str  # This is its config key under the agent, if it has one.
    check: Callable[[Agent, Facts], Refusal | None]
    audited: bool = True  # If this is False, the rule is enforced in audit mode too.

    def binds(self, agent: Agent) -> bool:
        return agent.mode == "enforce" or not self.audited

    def setting(self, skill: str) -> tuple[str, ...]:
        """Returns its keys under the agent, or none if it has no setting."""
        return () if " " in self.name else tuple(skill if k == "SKILL" else k for k in self.name.split("."))


def accepted(agent: Agent, facts: Facts) -> Refusal | None:
    accept = agent.callers.accept
    if facts.caller.method in accept or is_excused(agent, facts):
        return None
    ways = ", or ".join(METHODS[method].credential for method in accept) or "nothing: callers.accept is empty"
    advice = f"this agent needs {ways}. Its operator can admit others in callers.accept.{_hint(agent, facts)}"
    return Refusal(Reason.SIGNATURE_REQUIRED, advice).under("callers", "accept")


def _active(_: Agent, facts: Facts) -> Refusal | None:
    return standing.active(facts.record)


def _not_denied(agent: Agent, facts: Facts) -> Refusal | None:
    """Checks every identity of the call against `callers.deny`, so a second credential cannot evade it."""
    if not agent.callers.deny.patterns:
        return None
    own = () if is_excused(agent, facts) else (facts.caller.name,)
    for name in (*own, *facts.identities):
        if name in agent.callers.deny:
            advice = f"{name or _who(facts)} is in callers.deny; ask the agent's operator"
            return Refusal(Reason.CALLER_DENIED, advice)
    return None


def _allowed(agent: Agent, facts: Facts) -> Refusal | None:
    if facts.caller.name in agent.callers.allow or is_excused(agent, facts):
        return None
    return Refusal(Reason.CALLER_DENIED, f"{_who(facts)} is not in callers.allow; ask the agent's operator")


def _registered(agent: Agent, facts: Facts) -> Refusal | None:
    if facts.record or not agent.callers.require_registered or is_excused(agent, facts):
        return None
    advice = f"{_who(facts)} is not in the registry, and callers.require_registered is on; register it"
    return Refusal(Reason.CALLER_DENIED, advice)


def _trusted(agent: Agent, facts: Facts) -> Refusal | None:
    if is_excused(agent, facts):
        return None
    return standing.trusted(_who(facts), facts.record, agent.callers.min_trust, "callers.min_trust")


def _delegate_verified(_: Agent, facts: Facts) -> Refusal | None:
    if not facts.has_delegation or facts.caller.method in SIGNED:
        return None
    advice = "a delegation counts only from the DID that it names; sign the call, or leave the delegation out"
    return Refusal(Reason.DELEGATION_INVALID, advice)


def _own_ids(agent: Agent, facts: Facts) -> Refusal | None:
    if not (facts.names_foreign_id and agent.callers.isolate_tasks):
        return None
    if facts.configures_push and not (facts.agent_has_push and webhooks.offered(agent)):
        return webhooks.unsupported(facts, Reason.TASK_NOT_FOUND)
    return not_yours(agent, facts)


def not_yours(agent: Agent, facts: Facts) -> Refusal:
    whose = " for this user" if facts.user else ""
    advice = f"Task not found. The call names a task or context that this caller did not start here{whose}."
    if facts.is_message:
        advice += (
            " While callers.isolate_tasks is on, only the agent picks a new task's id: leave taskId out."
        )
    return Refusal(Reason.TASK_NOT_FOUND, advice + _hint(agent, facts))


def _delegated(agent: Agent, facts: Facts) -> Refusal | None:
    if facts.grant or not (facts.is_message and agent.callers.require_delegation):
        return None
    remedy = skills.OPAQUE if facts.is_opaque else "attach a user's delegation, as with Trust-Delegation"
    return Refusal(Reason.DELEGATION_REQUIRED, f"callers.require_delegation is on; {remedy}")


RULES = (
    Rule("callers.accept", accepted),
    Rule("registry status", _active),
    Rule("callers.deny", _not_denied),
    Rule("callers.allow", _allowed),
    Rule("callers.require_registered", _registered),
    Rule("callers.min_trust", _trusted),
    Rule("delegate is the caller", _delegate_verified, audited=False),
    Rule("users.required", users.required),
    Rule("callers.isolate_tasks", _own_ids, audited=False),
    Rule("users", users.allowed),
    Rule("webhooks.allow", webhooks.allowed),
    Rule("skills", skills.listed),
    Rule("skills.SKILL.min_trust", skills.trusted),
    Rule("skills.SKILL.delegation", skills.consented),
    Rule("callers.require_delegation", _delegated),
)


def decide(agent: Agent, facts: Facts) -> tuple[Refusal | None, bool]:
    """Returns the first refusal that binds, with True. Else it returns the first that audit mode waives."""
    first = None
    for rule in RULES:
        if refusal := rule.check(agent, facts):
            refusal.under(*rule.setting(skills.name(agent, facts)))
            if rule.binds(agent):
                return refusal, True
            first = first or refusal
    return first, False


def asks_http_registry(agent: Agent, facts: Facts) -> bool:
    """Tells whether to ask the HTTP registry. A caller with no DID is looked up only if a rule needs that.

    So an agent with no such rule tells no registry of its users, and serves them while that is down.
    """
    skill, callers = skills.rule(agent, facts), agent.callers
    needs_score = callers.min_trust or (skill and skill.min_trust) or reads(agent.rules, "caller.score")
    return bool(facts.caller.did or callers.require_registered or needs_score)


def is_excused(agent: Agent, facts: Facts) -> bool:
    """Tells whether `allow_unsigned_task_access` excuses the call from the rules on callers.

    The task's starter passed those. Any other task is refused: by `isolate_tasks`, or without it by them.
    """
    callers = agent.callers
    return (
        facts.unsigned_task_access
        and callers.allow_unsigned_task_access
        and ANONYMOUS not in callers.accept
        and (callers.isolate_tasks or not facts.names_foreign_id)
    )


def _hint(agent: Agent, facts: Facts) -> str:
    callers = agent.callers
    helps = (
        facts.unsigned_task_access and "aletheia" in callers.accept and not callers.allow_unsigned_task_access
    )
    return _UNSIGNED_HINT if helps else ""


def _who(facts: Facts) -> str:
    return facts.caller.name or "an anonymous caller"
