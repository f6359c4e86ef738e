"""Explains a call that a local agent makes to a peer, for `explain --target`."""

from collections.abc import Iterator
from dataclasses import replace

from a2a_proxy.config.models import Agent, Targets
from a2a_proxy.policy import passing, targets, users
from a2a_proxy.policy.explanation.common import (
    Carried,
    Explanation,
    Verdict,
    add_rules,
    not_believed,
    skill_in,
    too_long,
)
from a2a_proxy.policy.facts import User, facts_of
from a2a_proxy.policy.variables import CallVariables
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.registry import Record

_PEER_RULES = {"status": "registry status", "no url": "registry url"}


def of_target(
    agent: Agent, peer: str, record: Record | Refusal | None, carried: Carried, call: Call, skill: str
) -> Explanation:
    """Explains a call to a peer. `carried` is what came with the inbound call that this one serves."""
    if not (rules := agent.targets):
        refusal = Refusal(Reason.CALLER_DENIED, f"{agent.name} has no `targets`, so it cannot call; add them")
        verdict = Verdict("targets", (), refusal)
        return Explanation([verdict], verdict)
    found = [(name, check(rules, peer)) for name, check in targets.LIST_RULES]
    missing = Refusal(Reason.AGENT_NOT_FOUND, f"{quoted(peer)} is not in the registry; register it first")
    found.append(("registry", None if isinstance(record, Record) else record or missing))
    unknown = ["whether the peer is reachable, and whether its DID and card verify"]
    if isinstance(record, Record):
        found += ((_PEER_RULES.get(name, name), check(rules, record)) for name, check in targets.RECORD_RULES)
        if record.is_live is not None and not rules.check_live_before_send:
            found.append(("targets.require_live", targets.live(rules, record)))
    if rules.require_proof:
        found.append(
            ("targets.require_proof", targets.verifiable(rules, bool(rules.sign) and not agent.gateway))
        )
    chained = carried.by_chain if carried.by_chain and users.is_vouched_for(agent, carried.by_chain) else None
    user = carried.by_token or chained
    found += _passing(agent, rules, peer, user)
    if carried.invalid:
        found.insert(0, ("chain", carried.invalid))
    if call.method and call.method not in agent.extension_methods:
        unknown.append("whether the peer is behind a proxy, which a method outside extension_methods needs")
    if rules.interceptors or rules.answer_interceptors:
        unknown.append("what the interceptors say")
    result = Explanation(unknown=unknown)
    for name, why in found:
        result.add(Verdict(name, tuple(name.split(".")) if "." in name else (), why))
    if agent.gateway and rules.rules:
        unknown.append("what targets.rules say, which see the caller (give --caller and --peer)")
    elif rules.rules:
        sender = targets.as_caller(agent.did, rules)
        facts = facts_of(call.operation, sender, skill=skill or skill_in(call), user=user, is_outgoing=True)
        add_rules(result, ("targets", "rules"), rules.rules, CallVariables(agent, facts, call, peer))
    if user:
        result.user, remark = _as_passed(agent, rules, peer, user)
        result.remarks.append(remark)
    elif carried.by_chain:
        result.remarks.append(not_believed(carried.by_chain))
    return replace(result, would_refuse=None, unknown=[]) if result.refused else result


def _passing(
    agent: Agent, rules: Targets, peer: str, user: User | None
) -> Iterator[tuple[str, Refusal | None]]:
    """Yields the verdicts of the rules on a user that apply to this peer."""
    if rules.require_user:
        yield "targets.require_user", passing.required(rules, user is not None, "the call is for no user")
    if user and not agent.gateway and passing.passed_scope(rules, peer, user.scope) is not None:
        yield "targets.pass_user", too_long(user, 1)
    if peer in rules.credentials and rules.credentials[peer].exchanges_token:
        yield "token exchange", passing.exchangeable(user)


def _as_passed(agent: Agent, rules: Targets, peer: str, user: User) -> tuple[User | None, str]:
    """Returns the user as the peer is told, if it is, and a sentence that says so."""
    if agent.gateway:
        if not (told := passing.told_by_gateway(rules, peer, user)):
            return None, f"The peer is not in targets.pass_user, and gets no Trust-User for {user.name}."
        return told, f"A gateway names {user.name} in Trust-User, which a peer's own proxy drops."
    if (scope := passing.passed_scope(rules, peer, user.scope)) is None:
        if user.token and peer in rules.credentials and rules.credentials[peer].exchanges_token:
            return None, f"The peer gets a token in exchange for that of {user.name}, and no chain."
        return None, f"The peer gets no chain for {user.name}. That takes targets.pass_user, and a proof."
    told = replace(user, scope=scope, signers=(*user.signers, agent.did))
    return told, f"The peer gets a chain for {user.name}, and believes it if it lists {told.signers[0]}."
