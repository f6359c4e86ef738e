"""The sections that restrict what an agent may be asked to do, and what it may send."""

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
    price: Price = key(
        "The amount that each call counts against the grant's spending limit, such as `25.00 USD`.", None
    )
    reason: Text = key(
        "The text shown to the user who is asked for consent.", "This action needs your approval"
    )


class Skill(Section):
    min_trust: Score = key("The minimum trust score for this skill.", 0)
    delegation: Annotated[Consent | None, OrEmpty] = key("Require the user's consent for this skill.", None)


class Webhooks(Section):
    allow: HostPatterns = key("Host globs for callers' webhooks. An empty list refuses all.", [])
    relay: bool = key(
        "The proxy signs, delivers and records the agent's notifications. Needs `allow` and `inbound`.", False
    )
    relay_url: BaseUrl | None = key(
        "The URL at which the sender of a notification reaches the inbound listener. If unset, "
        "`inbound.public_url`.",
        None,
    )
    queue: Room = key("The maximum size of the notifications queued in the store. At least 10 KiB.", "64MiB")
    retry_for: Period = key("How long the proxy retries a notification.", "24h")


class OwnWebhooks(Webhooks):
    allow: HostPatterns = key("Host globs for the agent's own webhooks, used only with `relay`.", [])
    relay: bool = key(
        "The proxy receives, verifies and records the peers' notifications. Needs `allow` and `inbound`.",
        False,
    )


class ContentRule(Section):
    name: Text = key(
        "The rule's name in refusals, logs and receipts. Default: `rule-N`, by its position.", None
    )
    when: Condition = key("A CEL expression. The rule matches a call if this is true.")
    then: Annotated[str, one_of("allow", "deny")] = key(
        "What to do with a call that matches: `allow` or `deny`."
    )
    reason: Text | None = key("The text shown to the caller.", None)


class CallerRule(ContentRule):
    then: Annotated[str, one_of("allow", "deny", "approve")] = key(
        "What to do with a call that matches: `allow`, `deny` or `approve`."
    )
    reason: Text | None = key("The text shown to the caller, and to whoever is asked to approve.", None)
    approvers: UserPatterns = key(
        "With `then: approve`, the users or globs who may approve. One approval is enough. If unset, the "
        "call's own user is asked.",
        [],
    )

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
    token_file: TokenFile | None = key("A file with a bearer token for `url`.", None)
    timeout: Period = key("The timeout for a decision.", "2s")
    send_content: bool = key(
        "Also send the message, the headers, and the JSON body of a `protocol: http` request.", True
    )
    fail_open: bool = key("Admit calls while the decision point is down.", False)


def _listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, dict) else value


def _named(rules: tuple[ContentRule, ...]) -> tuple[ContentRule, ...]:
    for number, rule in enumerate(rules, 1):
        rule._fill(name=rule.name or f"rule-{number}")
    if twice := [name for name, count in Counter(rule.name for rule in rules).items() if count > 1]:
        raise ValueError(f"two rules are named `{twice[0]}`")
    return rules


Rules = Annotated[tuple[R, ...], BeforeValidator(_listed), AfterValidator(_named)]
