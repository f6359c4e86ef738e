"""Whom an agent may call."""

from a2a_proxy.config.models import Targets
from a2a_proxy.policy import standing
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.registry import Record


def listed(targets: Targets, did: str) -> tuple[str, Refusal] | None:
    """The rules that need no registry."""
    if did in targets.deny:
        return "targets.deny", Refusal(Reason.TARGET_DENIED, f"{did} is in targets.deny; call another agent")
    if did not in targets.allow:
        return "targets.allow", Refusal(Reason.TARGET_DENIED, f"{did} is not in targets.allow; add it there")
    return None


def objection(targets: Targets, record: Record) -> tuple[str, Refusal] | None:
    """The first rule, other than liveness, that forbids the peer, and its refusal."""
    if found := listed(targets, record.did):
        return found
    if refusal := standing.active(record):
        return "status", refusal
    if refusal := standing.trusted(record.did, record, targets.min_trust, "targets.min_trust"):
        return "targets.min_trust", refusal
    if not record.url:
        return "no url", Refusal(Reason.AGENT_NOT_FOUND, f"{record.did} has no url; add one in the registry")
    return None


def not_live(record: Record, cause: str) -> Refusal:
    return Refusal(Reason.AGENT_NOT_LIVE, f"{record.did} is not live: {cause}. Nothing was sent; retry later")
