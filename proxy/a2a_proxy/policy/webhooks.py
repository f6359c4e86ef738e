"""The rules on which webhooks a caller may register for push notifications."""

import re
from collections.abc import Iterable

from a2a_proxy.config.models import Agent, Webhooks
from a2a_proxy.policy.facts import Facts
from a2a_proxy.wire.refusal import PUSH_NOTIFICATION_NOT_SUPPORTED, Reason, Refusal, quoted

# Only URLs whose host every parser finds in the same place: ASCII, with no user, backslash or escape in it.
_PLAIN = re.compile(
    r"https?://(?P<host>[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])\.?(?P<port>:[0-9]{1,5})?(?:[/?#][^\s\\]*)?",
    re.ASCII | re.IGNORECASE,
)
MAX_LENGTH = 8192


def offered(agent: Agent) -> bool:
    """Tells whether the served card keeps the agent's offer of push notifications."""
    return agent.mode == "audit" or bool(agent.webhooks.allow.patterns)


def allowed(agent: Agent, facts: Facts) -> Refusal | None:
    refusal = bad_url(agent.webhooks, facts.webhooks) if facts.webhooks else None
    if not facts.configures_push:
        return refusal
    # An agent with no push of its own says so itself, if no rule stops the call before that.
    no_push = not agent.webhooks.allow.patterns if facts.agent_has_push else refusal is not None
    return unsupported(facts, Reason.WEBHOOK_NOT_ALLOWED) if no_push else refusal


def unsupported(facts: Facts, reason: Reason) -> Refusal:
    """Returns the error that A2A prescribes for a push config method where the card offers no push."""
    cause = "its webhooks.allow is empty" if facts.agent_has_push else "its card offers none"
    advice = f"push notifications are not supported by this agent, since {cause}; poll the task"
    return Refusal(reason, advice, code=PUSH_NOTIFICATION_NOT_SUPPORTED)


def bad_url(settings: Webhooks, urls: Iterable[str], setting: str = "webhooks.allow") -> Refusal | None:
    for url in urls:
        if not (plain := len(url) <= MAX_LENGTH and _PLAIN.fullmatch(url)):
            return malformed_url()
        host = plain["host"].lower()
        with_port = host + (plain["port"] or "")
        if not any(form in settings.allow for form in (host.strip("[]"), host, with_port)):
            advice = f"the host {quoted(with_port)} is not in {setting}; use one that is, or poll the task"
            return Refusal(Reason.WEBHOOK_NOT_ALLOWED, advice)
    return None


def malformed_url() -> Refusal:
    advice = "the push notification URL is malformed; send http(s)://HOST/PATH, with no user or spaces"
    return Refusal(Reason.WEBHOOK_NOT_ALLOWED, advice)
