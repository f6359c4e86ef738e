"""The ordered rules on whom an agent may call. The server and `explain` both run them."""

from a2a_proxy.config.models import Targets
from a2a_proxy.policy import standing
from a2a_proxy.policy.facts import ANONYMOUS, Caller
from a2a_proxy.wire.caller_names import SIGNED
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.registry import Record


def _not_denied(targets: Targets, did: str) -> Refusal | None:
    if did not in targets.deny:
        return None
    return Refusal(Reason.TARGET_DENIED, f"{did} is in targets.deny; call another agent")


def _allowed(targets: Targets, did: str) -> Refusal | None:
    if did in targets.allow:
        return None
    return Refusal(Reason.TARGET_DENIED, f"{did} is not in targets.allow; add it there")


def _active(_: Targets, peer: Record) -> Refusal | None:
    return standing.active(peer)


def _trusted(targets: Targets, peer: Record) -> Refusal | None:
    return standing.trusted(peer.did, peer, targets.min_trust, "targets.min_trust")


def _has_url(_: Targets, peer: Record) -> Refusal | None:
    if peer.url:
        return None
    return Refusal(Reason.AGENT_NOT_FOUND, f"{peer.did} has no url; add one in the registry")


LIST_RULES = (("targets.deny", _not_denied), ("targets.allow", _allowed))
RECORD_RULES = (("status", _active), ("targets.min_trust", _trusted), ("no url", _has_url))


def listed(targets: Targets, did: str) -> tuple[str, Refusal] | None:
    """Returns the name and refusal of the first rule that forbids the DID. These need no registry."""
    for name, check in LIST_RULES:
        if refusal := check(targets, did):
            return name, refusal
    return None


def objection(targets: Targets, record: Record) -> tuple[str, Refusal] | None:
    """Returns the name and refusal of the first rule that forbids the peer. Liveness is not checked."""
    if found := listed(targets, record.did):
        return found
    for name, check in RECORD_RULES:
        if refusal := check(targets, record):
            return name, refusal
    return None


def still_allowed(targets: Targets, did: str, record: Record | None) -> Refusal | None:
    """Judges a peer that was called earlier, by its present record in the registry."""
    if not record:
        return Refusal(Reason.AGENT_NOT_FOUND, f"{did} has left the registry")
    found = objection(targets, record)
    return found[1] if found else None


def live(targets: Targets, record: Record) -> Refusal | None:
    """Refuses a peer that the registry reports as down. One in the file is live until its card fails."""
    return not_live(record) if record.is_live is False and targets.require_live else None


def not_live(record: Record, cause: str = "the registry says so") -> Refusal:
    return Refusal(Reason.AGENT_NOT_LIVE, f"{record.did} is not live: {cause}. Nothing was sent; retry later")


def verifiable(targets: Targets, signed: bool) -> Refusal | None:
    """Refuses an unsigned call under `require_proof`, since a peer signs only its answer to a signed one."""
    if signed or not targets.require_proof:
        return None
    advice = (
        "targets.require_proof is on, and a peer signs only its answer to a signed call. Nothing was sent; "
        "put `proof` in targets.sign, or turn require_proof off in a gateway, which signs no call"
    )
    return Refusal(Reason.IDENTITY_MISMATCH, advice)


def as_caller(did: str, targets: Targets) -> Caller:
    """Returns a local agent with the method by which its peers will know it."""
    for method in SIGNED:
        if method in targets.signatures:
            return Caller(did, method)
    return Caller(did, ANONYMOUS)
