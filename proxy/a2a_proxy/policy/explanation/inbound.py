"""Explains a call to a local agent or through a gateway, for `explain --caller`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import structs

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import did
from a2a_proxy.crypto.delegation import Grant
from a2a_proxy.policy import callers, consent, skills, users
from a2a_proxy.policy.explanation.common import (
    Carried,
    Explanation,
    Verdict,
    add_rules,
    not_believed,
    skill_in,
    too_long,
)
from a2a_proxy.policy.facts import Caller, Facts, facts_of
from a2a_proxy.policy.variables import CallVariables
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import Operation
from a2a_proxy.wire.refusal import ApprovalNeeded, ConsentNeeded, Reason, Refusal
from a2a_proxy.wire.registry import Record

# This takes a name and whether to ask an HTTP registry. It gives the record, or why there is no answer.
LookUp = Callable[[str, bool], Record | Refusal | None]


class Question(NamedTuple):
    caller: Caller  # Its credential is assumed to be genuine.
    operation: Operation
    skill: str = ""
    task_skill: str | None = None
    grant: Grant | Refusal | None = None  # This is a delegation, or the reason why it does not verify.
    webhooks: tuple[str, ...] = ()
    foreign_task: bool = False
    carried: Carried = Carried()
    claims: Mapping[str, Any] = {}  # These are the claims of the call's token.
    peer: str = ""  # A gateway would send the call to this DID.


def of_caller(agent: Agent, asked: Question, call: Call, look_up: LookUp) -> Explanation:
    unread = _why_ignored(agent, asked)
    caller, (by_token, by_chain, _) = asked.caller, asked.carried
    if unread or caller.method not in agent.callers.accept:
        caller = Caller(by_token.name, "jwt") if by_token else Caller()
    user = users.believed(agent, caller, by_token, by_chain)
    proved = () if unread or not asked.caller.name else (asked.caller.name,)
    facts = facts_of(
        asked.operation,
        caller,
        identities=proved + users.proved_names(user, by_chain),
        user=user,
        by_chain=by_chain,
        skill=asked.skill or skill_in(call),
        task_skill=asked.task_skill,
        has_delegation=asked.grant is not None,
        grant=asked.grant if caller.did and isinstance(asked.grant, Grant) else None,
        webhooks=asked.webhooks,
        names_foreign_id=asked.foreign_task or _loses_own_task(agent, asked),
        claims=asked.claims if by_token or caller.method == "jwt" else {},
    )
    record = look_up(caller.name, callers.asks_http_registry(agent, facts)) if caller.name else None
    facts = structs.replace(facts, record=record if isinstance(record, Record) else None)
    result = Explanation(unknown=_open_questions(agent, facts), record=facts.record)
    result.user = None if users.allowed(agent, facts) else user
    if caller != asked.caller:
        cause = unread or f"callers.accept does not list {asked.caller.method}"
        result.remarks.append(f"It counts as {caller.name or caller.method}, since {cause}.")
    if callers.is_excused(agent, facts) and not facts.names_foreign_id:
        result.remarks.append(
            "By callers.allow_unsigned_task_access, the rules on callers pass if a caller with only an "
            "Aletheia envelope started the task. For any other task, add --foreign-task."
        )
    if caller.name and record is None and callers.asks_http_registry(agent, facts):
        result.remarks.append("The registry does not list it.")
    result.remarks += _user_remarks(facts)

    # These come before any rule, and audit mode excuses none of them.
    if not unread and (bad := _bad_credential(agent, asked.caller)):
        result.verdicts.append(Verdict("credential", (), bad))
    if bad := asked.carried.invalid or too_long(by_chain, 0):
        result.verdicts.append(Verdict("chain", (), bad))
    if caller.did and isinstance(asked.grant, Refusal):
        result.verdicts.append(Verdict("delegation", (), asked.grant))
    if bad := users.disagreement(by_token, by_chain, facts.grant.user if facts.grant else ""):
        result.verdicts.append(Verdict("one user", (), bad))
    if isinstance(record, Refusal):
        result.verdicts.append(Verdict("registry", (), record))
    result.refused = next(iter(result.verdicts), None)

    skill = skills.name(agent, facts)
    for rule in callers.RULES:
        if "SKILL" in rule.name and skill not in agent.skills:
            continue
        keys = rule.setting(skill)
        verdict = Verdict(".".join(keys) or rule.name, keys, rule.check(agent, facts))
        result.add(verdict, rule.binds(agent))
    variables = CallVariables(agent, facts, call, asked.peer)
    add_rules(result, ("rules",), agent.rules, variables)
    if asked.peer and agent.targets:
        asking = result.refused or result.would_refuse
        # Nobody is asked to approve a call that `targets.rules` deny.
        if asking and isinstance(asking.refusal, ApprovalNeeded):
            result.refused = result.would_refuse = None
        add_rules(result, ("targets", "rules"), agent.targets.rules, variables)
        if asking and not (result.refused or result.would_refuse):
            result.decided_by(asking, agent.mode == "enforce")
    result.remarks += _consent_remarks(agent, facts, result.refused)
    return replace(result, would_refuse=None, unknown=[]) if result.refused else result


def _consent_remarks(agent: Agent, facts: Facts, refused: Verdict | None) -> Iterator[str]:
    """Says what the consent page would offer.

    The store is not read, so the call is explained as if nobody had answered on the consent page.
    """
    refusal = refused and refused.refusal
    if isinstance(refusal, ApprovalNeeded):
        yield "The caller gets a link to the consent page. An approval there lets this call through once."
    elif isinstance(refusal, ConsentNeeded) and consent.grants_on_page(agent, facts):
        yield "The caller gets a link to the consent page. A grant given there counts as a delegation."


def _user_remarks(facts: Facts) -> Iterator[str]:
    user, by_chain = facts.user, facts.by_chain
    if user:
        how = "a chain" if by_chain and user.signers == by_chain.signers else "a token"
        yield f"The user is {user.name}, by {how}" + (f", via {', '.join(user.via)}." if user.via else ".")
    elif by_chain:
        yield not_believed(by_chain)


def _why_ignored(agent: Agent, asked: Question) -> str:
    """Says why the server would not read the credential at all. Returns nothing if it would."""
    if asked.caller.method == "aletheia" and asked.operation.takes != "message":
        return "only a message can carry an Aletheia envelope"
    if asked.caller.method in ("jwt", "api_key") and asked.caller.method not in agent.callers.accept:
        return f"callers.accept does not list {asked.caller.method}"
    return ""


def _loses_own_task(agent: Agent, asked: Question) -> bool:
    """Tells whether an Aletheia caller is a stranger to its own task, since it can sign only messages."""
    if asked.caller.method != "aletheia" or "aletheia" not in agent.callers.accept:
        return False
    unsigned_access = asked.operation.takes == "task" and not agent.callers.allow_unsigned_task_access
    return asked.operation.configures_push or unsigned_access


def _bad_credential(agent: Agent, caller: Caller) -> Refusal | None:
    """Returns a refusal if no genuine credential could have the caller's name at this agent."""
    jwt, api_key = agent.callers.jwt, agent.callers.api_key
    issuers = list(dict.fromkeys(each.issuer for each in jwt))
    starts = tuple(caller_names.of_token(issuer, "") for issuer in issuers)
    if caller.method == "jwt" and not caller.name.startswith(starts):
        return Refusal(Reason.CREDENTIAL_INVALID, f"a token's issuer must be {' or '.join(issuers)}")
    if caller.method == "api_key" and api_key and caller.name.removeprefix("key:") not in api_key.keys:
        return Refusal(Reason.CREDENTIAL_INVALID, f"{caller.name} is not in callers.api_key.keys")
    if not caller.did:
        return None
    try:
        if not did.has_keys(caller.did):
            raise ValueError("only did:key and did:web have keys")
        did.web_url(caller.did) if caller.did.startswith("did:web:") else did.key_of(caller.did)
    except ValueError as error:
        return Refusal(Reason.DID_RESOLUTION_FAILED, f"{caller.did} does not resolve: {error}")
    return None


def _open_questions(agent: Agent, facts: Facts) -> list[str]:
    """Lists the checks that only the server can make, any of which may still refuse the call."""
    price = skills.price(agent, facts)
    signers, links = (facts.by_chain.signers, facts.by_chain.links) if facts.by_chain else ((), ())
    has_token = facts.caller.method == "jwt" or (facts.user and facts.user.token)
    possible = {
        "whether the signature verifies, and is no replay": facts.caller.did,
        "whether the token verifies, and has the audience, claims and scopes": has_token,
        "whether the chain verifies": signers
        and (not links or any(s.startswith("did:web:") for s in signers)),
        "whether the certificate verifies": facts.caller.method == "mtls",
        "whether anybody in the call is blocked (see `block --list`)": facts.caller.name,
        "whether the caller is within callers.rate": agent.callers.rate,
        "whether the grant is revoked": facts.grant,
        f"whether the grant has {price} left to spend": facts.grant and price,
        "what the decision point of authzen says": agent.authzen,
        "what the interceptors say": agent.interceptors or agent.answer_interceptors,
        "what the gateway's targets say of the agent behind it (see --target)": agent.gateway,
    }
    return [question for question, applies in possible.items() if applies]
