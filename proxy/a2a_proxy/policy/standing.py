"""The rules on a registry record's status and score, which apply to both callers and targets."""

from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.registry import Record


def active(record: Record | None) -> Refusal | None:
    if record is None or record.status == "active":
        return None
    advice = f"the registry lists {record.did} as {quoted(record.status)}; have it made active"
    return Refusal(Reason.AGENT_NOT_ACTIVE, advice)


def trusted(who: str, record: Record | None, minimum: float, setting: str) -> Refusal | None:
    """Refuses a trust score below the minimum. A missing score counts as 0."""
    score = record.trust_score if record else None
    if (score or 0) >= minimum:
        return None
    has = "has no trust score" if score is None else f"has trust score {score:.15g}"
    return Refusal(
        Reason.TRUST_SCORE_BELOW_THRESHOLD,
        f"{who} {has}, and {setting} is {minimum:.15g}; raise the score in the registry or lower the minimum",
    )
