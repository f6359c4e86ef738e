"""The sections under an agent that say what it may be called for, and what it may send."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, model_validator

from a2a_proxy.config.kinds import (
    BaseUrl,
    HostPatterns,
    OrEmpty,
    Period,
    Price,
    Room,
    Scope,
    Score,
    Section,
    Text,
    TokenFile,
    Url,
    UserPatterns,
    key,
    one_of,
    parsed,
)
from a2a_proxy.lazy import LazyModule

if TYPE_CHECKING:
    from a2a_proxy.config import expressions
    from a2a_proxy.config.expressions import Expression
else:
    expressions = LazyModule("a2a_proxy.config.expressions")
    Expression = Any  # pydantic evaluates an annotation, even one in quotes.

R = TypeVar("R", bound="ContentRule")

Condition = Annotated[
    Expression, parsed(lambda source: expressions.compiled(source), type=["string", "boolean"])
]


class Consent(Section):
    scope: Scope = key("The scope that the user must have granted.")
    price: Price = key("What a call takes from the grant's limit, such as `25.00 USD`.", None)
    reason: Text = key("Shown to the user who is asked.", "This action needs your approval")


class Skill(Section):
    min_trust: Score = key("The lowest trust score for this skill.", 0)
    delegation: Annotated[Consent | None, OrEmpty] = key("The user's consent that this skill needs.", None)


class Webhooks(Section):
    allow: HostPatterns = key("Host globs for push notification URLs. Empty refuses all.", [])
    relay: bool = key("The proxy delivers, signs and records the notifications.", False)
    relay_url: BaseUrl | None = key(
        "Where the sender of a notification reaches `inbound`. Default: its `public_url`.", None
    )
    queue: Room = key("The most room for notifications that wait in the store, from 10 KiB.", "64MiB")
    retry_for: Period = key("How long a notification is tried again.", "24h")


class OwnWebhooks(Webhooks):
    allow: HostPatterns = key(
        "Host globs of this agent's own webhooks. With `relay`, others are refused.", []
    )
    relay: bool = key(
        "Receive the peers' notifications on `inbound`, verify, record and hand them on.", False
    )


class ContentRule(Section):
    name: Text = key("Names the rule in refusals, logs and receipts. Default: `rule-N`, by its place.", None)
    when: Condition = key("A CEL expression that is true for the calls that the rule decides.")
    then: Annotated[str, one_of("allow", "deny")] = key("What becomes of such a call.")
    reason: Text | None = key("Told to the caller.", None)


class CallerRule(ContentRule):
    then: Annotated[str, one_of("allow", "deny", "approve")] = key("What becomes of such a call.")
    reason: Text | None = key("Told to the caller, and shown to whoever is asked to approve.", None)
    approvers: UserPatterns = key("Users or globs, one of whom must approve. Default: the call's user.", [])

    @model_validator(mode="after")
    def _approvers_are_asked(self) -> Self:
        if "approvers" in self.model_fields_set and self.then != "approve":
            raise ValueError("`approvers` needs `then: approve`")
        if "approvers" in self.model_fields_set and not self.approvers.patterns:
            raise ValueError("`approvers` is empty; list some, or remove it to ask the call's own user")
        return self


def reads(rules: Sequence[ContentRule], variable: str) -> bool:
    return any(variable in rule.when.reads for rule in rules)


class Authzen(Section):
    url: Url = key("The decision point's endpoint, which usually ends in `/access/v1/evaluation`.")
    token_file: TokenFile | None = key("Holds a bearer token for `url`.", None)
    timeout: Period = key("The wait for a decision.", "2s")
    send_content: bool = key("Send it the message, the headers and a service's JSON body too.", True)
    fail_open: bool = key("Admit a call while the decision point is down.", False)


def _listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, dict) else value


def _named(rules: tuple[ContentRule, ...]) -> tuple[ContentRule, ...]:
    for number, rule in enumerate(rules, 1):
        rule._fill(name=rule.name or f"rule-{number}")
    if twice := [name for name, count in Counter(rule.name for rule in rules).items() if count > 1]:
        raise ValueError(f"two rules are named `{twice[0]}`")
    return rules


Rules = Annotated[tuple[R, ...], BeforeValidator(_listed), AfterValidator(_named)]
