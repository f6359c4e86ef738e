"""Every rule's verdict on a call that is only described, and what the server would do with it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from msgspec import structs

from a2a_proxy.config.errors import Keys
from a2a_proxy.config.models import Agent, Targets
from a2a_proxy.config.rules import ContentRule
from a2a_proxy.crypto import chain, did
from a2a_proxy.crypto.delegation import Grant
from a2a_proxy.policy import callers, consent, passing, skills, targets, users
from a2a_proxy.policy import rules as content_rules
from a2a_proxy.policy.facts import Caller, Facts, User, facts_of
from a2a_proxy.policy.variables import CallVariables
from a2a_proxy.wire import caller_names
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import Operation
from a2a_proxy.wire.refusal import ApprovalNeeded, ConsentNeeded, Reason, Refusal, quoted
from a2a_proxy.wire.registry import Record

_PEER_RULES = {"status": "registry status", "no url": "registry url"}

# This takes a name and whether to ask an HTTP registry. It gives the record, or why there is no answer.
LookUp = Callable[[str, bool], Record | Refusal | None]


class Carried(NamedTuple):
    """The users that a call's token and chain name."""

    by_token: User | None = None
    by_chain: User | None = None
    invalid: Refusal | None = None  # This says why its chain does not verify.


class Question(NamedTuple):
    caller: Caller  # by the credential that it sends, which is taken to be genuine
    operation: Operation
    skill: str = ""
    task_skill: str | None = None
    grant: Grant | Refusal | None = None  # a delegation, or why it does not verify
    webhooks: tuple[str, ...] = ()
    foreign_task: bool = False
    carried: Carried = Carried()
    claims: Mapping[str, Any] = {}  # These are of its token.
    peer: str = ""  # A gateway would send it there.


class Verdict(NamedTuple):
    rule: str
    keys: Keys  # of its setting, under the agent
    refusal: Refusal | None
    applies: bool = True  # It is False for an entry of `rules` whose condition is false.


@dataclass
class Explanation:
    verdicts: list[Verdict] = field(default_factory=list)
    refused: Verdict | None = None
    would_refuse: Verdict | None = None  # of a call that audit mode admits
    remarks: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # what may still refuse the call
    record: Record | None = None  # the caller's, in the registry
    user: User | None = None  # as the agent, or the peer, would be told

    def add(self, verdict: Verdict, binds: bool = True) -> None:
        self.verdicts.append(verdict)
        self.decided_by(verdict, binds)

    def decided_by(self, verdict: Verdict, binds: bool) -> None:
        """The first refusal of each kind stands."""
        if verdict.refusal and binds:
            self.refused = self.refused or verdict
        elif verdict.refusal:
            self.would_refuse = self.would_refuse or verdict


def of_caller(agent: Agent, asked: Question, call: Call, look_up: LookUp) -> Explanation:
    unread = _unread(agent, asked)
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
        skill=asked.skill or _skill_in(call),
        task_skill=asked.task_skill,
        has_delegation=asked.grant is not None,
        grant=asked.grant if caller.did and isinstance(asked.grant, Grant) else None,
        webhooks=asked.webhooks,
        names_foreign_id=asked.foreign_task or _unrecognised(agent, asked),
        claims=asked.claims if by_token or caller.method == "jwt" else {},
    )
    record = look_up(caller.name, callers.asks_http_registry(agent, facts)) if caller.name else None
    facts = structs.replace(facts, record=record if isinstance(record, Record) else None)
    result = Explanation(unknown=_unknown(agent, facts), record=facts.record)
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
    result.remarks += _on_user(facts)

    # These come before any rule, and audit mode excuses none of them.
    if not unread and (bad := _bad_credential(agent, asked.caller)):
        result.verdicts.append(Verdict("credential", (), bad))
    if bad := asked.carried.invalid or _too_long(by_chain, 0):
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
    _add_rules(result, ("rules",), agent.rules, variables)
    if asked.peer and agent.targets:
        asking = result.refused or result.would_refuse
        # Nobody is asked to approve a call that `targets.rules` deny.
        if asking and isinstance(asking.refusal, ApprovalNeeded):
            result.refused = result.would_refuse = None
        _add_rules(result, ("targets", "rules"), agent.targets.rules, variables)
        if asking and not (result.refused or result.would_refuse):
            result.decided_by(asking, agent.mode == "enforce")
    result.remarks += _on_page(agent, facts, result.refused)
    return replace(result, would_refuse=None, unknown=[]) if result.refused else result


def of_target(
    agent: Agent, peer: str, record: Record | Refusal | None, carried: Carried, call: Call, skill: str
) -> Explanation:
    """`carried` is what came with the inbound call that this one serves."""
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
        facts = facts_of(call.operation, sender, skill=skill or _skill_in(call), user=user, is_outgoing=True)
        _add_rules(result, ("targets", "rules"), rules.rules, CallVariables(agent, facts, call, peer))
    if user:
        result.user, remark = _as_passed(agent, rules, peer, user)
        result.remarks.append(remark)
    elif carried.by_chain:
        result.remarks.append(_not_believed(carried.by_chain))
    return replace(result, would_refuse=None, unknown=[]) if result.refused else result


def _add_rules(
    result: Explanation, keys: tuple[str, ...], listed: Sequence[ContentRule], call: CallVariables
) -> None:
    """Adds the verdict of each rule up to the one that decides."""
    ruling, key = content_rules.first_match(listed, call) if listed else None, ".".join(keys)
    for place, rule in enumerate(listed):
        decides = ruling is not None and rule is ruling.rule
        refusal = content_rules.refusal_of(ruling, call, key) if ruling and decides else None
        result.add(
            Verdict(f"{key}.{rule.name}", (*keys, place), refusal, decides), call.agent.mode == "enforce"
        )
        if decides:
            result.remarks += [] if refusal else [f"The rule {rule.name} allows it, which ends `{key}`."]
            return


def _skill_in(call: Call) -> str:
    return call.message.skill if call.message else ""


def _on_page(agent: Agent, facts: Facts, refused: Verdict | None) -> Iterator[str]:
    """The store is not read, so the call is explained as if nobody had answered on the consent page."""
    refusal = refused and refused.refusal
    if isinstance(refusal, ApprovalNeeded):
        yield "The caller gets a link to the consent page. An approval there lets this call through once."
    elif isinstance(refusal, ConsentNeeded) and consent.grants_on_page(agent, facts):
        yield "The caller gets a link to the consent page. A grant given there counts as a delegation."


def _passing(
    agent: Agent, rules: Targets, peer: str, user: User | None
) -> Iterator[tuple[str, Refusal | None]]:
    """Yields the verdicts of the rules on a user that apply to this peer."""
    if rules.require_user:
        yield "targets.require_user", passing.required(rules, user is not None, "the call is for no user")
    if user and not agent.gateway and passing.passed_scope(rules, peer, user.scope) is not None:
        yield "targets.pass_user", _too_long(user, 1)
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


def _on_user(facts: Facts) -> Iterator[str]:
    user, by_chain = facts.user, facts.by_chain
    if user:
        how = "a chain" if by_chain and user.signers == by_chain.signers else "a token"
        yield f"The user is {user.name}, by {how}" + (f", via {', '.join(user.via)}." if user.via else ".")
    elif by_chain:
        yield _not_believed(by_chain)


def _not_believed(by_chain: User) -> str:
    first = by_chain.signers[0]
    return f"There is no user, since users.vouched_by does not take the word of {first} for {by_chain.name}."


def _too_long(by_chain: User | None, added: int) -> Refusal | None:
    if by_chain and len(by_chain.signers) + added > chain.MAX_LINKS:
        return Refusal(Reason.USER_INVALID, f"a chain has at most {chain.MAX_LINKS} links")
    return None


def _unread(agent: Agent, asked: Question) -> str:
    """Why the server would not see the credential at all."""
    if asked.caller.method == "aletheia" and asked.operation.takes != "message":
        return "only a message can carry an Aletheia envelope"
    if asked.caller.method in ("jwt", "api_key") and asked.caller.method not in agent.callers.accept:
        return f"callers.accept does not list {asked.caller.method}"
    return ""


def _unrecognised(agent: Agent, asked: Question) -> bool:
    """An Aletheia caller signed the message that started its task, and cannot sign what follows."""
    if asked.caller.method != "aletheia" or "aletheia" not in agent.callers.accept:
        return False
    unsigned_access = asked.operation.takes == "task" and not agent.callers.allow_unsigned_task_access
    return asked.operation.configures_push or unsigned_access


def _bad_credential(agent: Agent, caller: Caller) -> Refusal | None:
    """A name that no genuine credential can have here."""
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


def _unknown(agent: Agent, facts: Facts) -> list[str]:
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
