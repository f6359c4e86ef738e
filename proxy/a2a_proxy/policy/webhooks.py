"""Where an agent may be told to send push notifications."""

import re

from a2a_proxy.config.models import Agent
from a2a_proxy.policy.facts import Facts
from a2a_proxy.wire.refusal import Reason, Refusal, quoted

# Only URLs whose host every parser finds in the same place: ASCII, with no user, backslash or escape in it.
_PLAIN = re.compile(
    r"https?://(?P<host>[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])\.?(?P<port>:[0-9]{1,5})?(?:[/?#][^\s\\]*)?",
    re.ASCII | re.IGNORECASE,
)
MAX_LENGTH = 8192


def allowed(agent: Agent, facts: Facts) -> Refusal | None:
    for url in facts.webhooks:
        if not (plain := len(url) <= MAX_LENGTH and _PLAIN.fullmatch(url)):
            advice = (
                "the push notification URL is malformed; send http(s)://HOST/PATH, with no user or spaces"
            )
            return Refusal(Reason.WEBHOOK_NOT_ALLOWED, advice)
        host = plain["host"].lower()
        if not any(
            form in agent.webhooks.allow for form in (host.strip("[]"), host, host + (plain["port"] or ""))
        ):
            advice = f"the host {quoted(host)} is not in webhooks.allow; use one that is, or poll the task"
            return Refusal(Reason.WEBHOOK_NOT_ALLOWED, advice)
    return None
