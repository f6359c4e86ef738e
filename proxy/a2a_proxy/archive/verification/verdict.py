"""Writes the report that `receipts verify` prints for a valid archive or segment."""

from collections.abc import Iterator
from typing import Any

from a2a_proxy.archive.signers import listed
from a2a_proxy.archive.verification.audit import ArchiveAudit
from a2a_proxy.archive.verification.bodies import STATES
from a2a_proxy.receipts import verdict
from a2a_proxy.receipts.display import counted
from a2a_proxy.receipts.lines import iso


def summary(audit: ArchiveAudit) -> dict[str, Any]:
    first, last = audit.first, audit.last
    return {
        "ok": True,
        "receipts": _receipts(audit),
        "chains": len(audit.ledger.chains),
        **{name: audit.counts[name] for name in ("segments", "indexes", "packs", "stored")},
        **({"first": first.header.number, "last": last.header.number} if first and last else {}),
        "signers": [signer._asdict() for signer in audit.signers],
        "archivers": [signer._asdict() for signer in audit.archivers],
        "erasers": [signer._asdict() for signer in audit.erasers],
        "strangers": [signer._asdict() for signer in audit.policy.strangers],
        **verdict.links_json(audit.policy.links),
        **verdict.proofs_json(audit.tally),
        "bodies": {state: audit.bodies[state] for state in STATES},
        "notes": list(_notes(audit)),
    }


def text(audit: ArchiveAudit) -> Iterator[str]:
    chains, counts = audit.ledger.chains.values(), audit.counts
    yield f"OK: {counted(_receipts(audit), 'receipt')} in {counted(len(chains), 'chain')}."
    for signer in audit.signers:
        if own := [state for state in chains if state.checkpoint.signer == signer and state.count]:
            since, until = min(each.since for each in own), max(each.until for each in own)
            yield verdict.signed_by(signer, sum(each.count for each in own), since, until)
    if audit.first and audit.last:
        first, last = audit.first.header, audit.last.header
        which = f"Segments {first.number} to {last.number}" if first != last else f"Segment {last.number}"
        yield f"{which}, archived up to {iso(last.at)} by {listed(audit.archivers)}"
    if counts["stored"]:
        yield f"Only the store has {counts['stored']:,} of the receipts."
    yield from verdict.link_lines(audit.policy.links)
    yield from verdict.proof_lines(audit.tally)
    if audit.bodies:
        states = ", ".join(f"{audit.bodies[state]:,} {state}" for state in STATES if audit.bodies[state])
        yield f"Bodies of {counted(audit.bodies.total(), 'receipt')}: {states}."
    if audit.erasers:
        yield f"Erased by {listed(audit.erasers)}"
    if audit.kept:
        yield f"{counted(len(audit.kept) - len(audit.unarchived), 'kept checkpoint')} matched."
    yield from (f"Note: {note}" for note in _notes(audit))


def _receipts(audit: ArchiveAudit) -> int:
    return sum(state.count for state in audit.ledger.chains.values())


def _notes(audit: ArchiveAudit) -> Iterator[str]:
    """Yields what a verdict does not show."""
    policy = audit.policy
    yield from policy.notes()
    if audit.first and (number := audit.first.header.number) > 1:
        yield f"the segments before number {number} were not read."
    if older := sum(state.first - 1 for state in audit.ledger.chains.values()):
        yield f"these chains had {counted(older, 'older receipt')}, which are not here."
    if audit.unarchived:
        yield f"the receipts of {counted(len(audit.unarchived), 'kept checkpoint')} are older than these."
    for state, witnesses, stretch in audit.witnessed():
        which = f"chain {state.checkpoint.chain} stops short of its checkpoint, at receipt {stretch.last}"
        yield f"{which}, so its newest receipts are the word of {listed(witnesses)}."
    if missing := audit.bodies["missing"]:
        yield f"the bodies of {counted(missing, 'receipt')} are absent: on their way, lost or deleted."
    if encrypted := audit.bodies["encrypted"]:
        yield f"the bodies of {counted(encrypted, 'receipt')} went unchecked; give their key with --key-file."
    yield from verdict.proof_notes(audit.tally)
    foreign = [signer for signer in (*audit.signers, *audit.archivers) if signer not in policy.own]
    yield from verdict.key_notes(foreign, policy.named, audit.tally.keys, policy.links, "the archive")
