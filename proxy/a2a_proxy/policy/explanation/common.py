"""The result of an explanation, and the steps that both directions share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from a2a_proxy.config.errors import Keys
from a2a_proxy.config.rules import ContentRule
from a2a_proxy.crypto import chain
from a2a_proxy.policy import rules as content_rules
from a2a_proxy.policy.facts import User
from a2a_proxy.policy.variables import CallVariables
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.registry import Record


class Carried(NamedTuple):
    """The users that a call's token and chain name."""

    by_token: User | None = None
    by_chain: User | None = None
    invalid: Refusal | None = None  # This says why its chain does not verify.


class Verdict(NamedTuple):
    rule: str
    keys: Keys  # This is the path of the rule's setting, under the agent.
    refusal: Refusal | None
    applies: bool = True  # It is False for an entry of `rules` whose condition is false.


@dataclass
class Explanation:
    verdicts: list[Verdict] = field(default_factory=list)
    refused: Verdict | None = None
    would_refuse: Verdict | None = None  # Audit mode admits the call despite this one.
    remarks: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # These checks may still refuse the call.
    record: Record | None = None  # This is the caller's record in the registry.
    user: User | None = None  # The agent or the peer would be told of this user.

    def add(self, verdict: Verdict, binds: bool = True) -> None:
        self.verdicts.append(verdict)
        self.decided_by(verdict, binds)

    def decided_by(self, verdict: Verdict, binds: bool) -> None:
        """Keeps the first refusal that is enforced, and the first that audit mode lets through."""
        if verdict.refusal and binds:
            self.refused = self.refused or verdict
        elif verdict.refusal:
            self.would_refuse = self.would_refuse or verdict


def add_rules(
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


def skill_in(call: Call) -> str:
    return call.message.skill if call.message else ""


def not_believed(by_chain: User) -> str:
    first = by_chain.signers[0]
    return f"There is no user, since users.vouched_by does not take the word of {first} for {by_chain.name}."


def too_long(by_chain: User | None, added: int) -> Refusal | None:
    if by_chain and len(by_chain.signers) + added > chain.MAX_LINKS:
        return Refusal(Reason.USER_INVALID, f"a chain has at most {chain.MAX_LINKS} links")
    return None
