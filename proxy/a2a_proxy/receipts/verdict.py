"""Writes the report that `receipts verify` prints on an export, and on the signatures in receipts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from a2a_proxy.receipts.checking import Tally
from a2a_proxy.receipts.display import counted, printable
from a2a_proxy.receipts.known_keys import KnownKeys, Link
from a2a_proxy.receipts.lines import Signer, iso
from a2a_proxy.receipts.verifier import Report

MAX_NAMED = 20  # of the DIDs whose signatures went unchecked


def summary(report: Report, named: Sequence[str]) -> dict[str, Any]:
    return {
        "ok": True,
        "receipts": report.count,
        "chains": len(report.sections),
        "signers": [signer._asdict() for signer in report.signers],
        "exporters": [signer._asdict() for signer in report.exporters],
        **links_json(report.links),
        **proofs_json(report.tally),
        "notes": list(_notes(report, named)),
    }


def text(report: Report, named: Sequence[str], kept: int) -> Iterator[str]:
    """`named` are the signers that were asked for, and `kept` counts the checkpoints that were given."""
    yield f"OK: {counted(report.count, 'receipt')} in {counted(len(report.sections), 'chain')}."
    for signer in report.signers:
        own = [section for section in report.sections if section.checkpoint.signer == signer]
        since, until = min(each.since for each in own), max(each.checkpoint.at for each in own)
        yield signed_by(signer, sum(each.count for each in own), since, until)
    yield f"Exported at {iso(report.manifest.at)} by {' and '.join(map(str, report.exporters))}"
    yield from link_lines(report.links)
    yield from proof_lines(report.tally)
    if kept:
        yield f"{counted(kept - len(report.pruned), 'kept checkpoint')} matched."
    yield from (f"Note: {note}" for note in _notes(report, named))


def signed_by(signer: Signer, count: int, since: int, until: int) -> str:
    return f"Signed by {signer}: {counted(count, 'receipt')}, {iso(since)} to {iso(until)}"


def link_lines(links: Iterable[Link]) -> Iterator[str]:
    return (f"{signer} names {other.key} as another key of its DID." for signer, other in links)


def links_json(links: Sequence[Link]) -> dict[str, Any]:
    return {"key_links": [[str(each) for each in link] for link in links]} if links else {}


def proof_lines(tally: Tally) -> Iterator[str]:
    yield f"{counted(tally.totals[True], 'signature')} inside the receipts verified."
    for did, counts in tally.by_did.items():
        if counts[True]:
            yield f"{counts[True]:,} of them by {did}, with a key {tally.keys.origin(did)}."


def proofs_json(tally: Tally) -> dict[str, Any]:
    by_did = [
        {
            "did": did,
            "verified": counts[True],
            "mismatched": counts[False] if did in tally.keys.by_did else 0,
            "unchecked": 0 if did in tally.keys.by_did else counts[False],
        }
        for did, counts in tally.by_did.items()
    ]
    unchecked = tally.totals[False] - sum(
        counts[False] for did, counts in tally.by_did.items() if did in tally.keys.by_did
    )
    proofs = {"proofs": {"verified": tally.totals[True], "unchecked": unchecked}}
    return proofs | ({"counterparties": by_did} if by_did else {})


def proof_notes(tally: Tally) -> Iterator[str]:
    """Names the DIDs with the most unchecked signatures."""
    unknown = [(did, counts[False]) for did, counts in tally.by_did.items() if did not in tally.keys.by_did]
    if total := proofs_json(tally)["proofs"]["unchecked"]:
        yield f"{counted(total, 'signature')} of other parties' did:web keys went unchecked."
    for did, count in sorted(unknown, key=lambda each: -each[1])[:MAX_NAMED]:
        yield printable(f"{count:,} of them by {did[:600]}: {tally.keys.why_unknown(did)}.")


def key_notes(
    signers: Iterable[Signer],
    named: Sequence[str],
    keys: KnownKeys,
    links: Sequence[Link] = (),
    source: str = "the file",
) -> Iterator[str]:
    for signer in dict.fromkeys(signers):
        if signer.did.startswith("did:web:") and not keys.confirms(signer, named, links):
            yield (
                f"the key of {signer.did} is as {source} states it. "
                f"Compare it with the DID document, and pass --signer '{signer}'."
            )


def _notes(report: Report, named: Sequence[str]) -> Iterator[str]:
    """Yields what a verdict does not show."""
    if gone := sum(section.first - 1 for section in report.sections):
        yield f"these chains had {counted(gone, 'older receipt')}, no longer in the store at export."
    if report.pruned:
        yield f"retention has pruned the receipts of {counted(len(report.pruned), 'kept checkpoint')}."
    yield from proof_notes(report.tally)
    for signer in report.signers:
        if signer not in report.exporters:
            yield f"{signer} did not sign the manifest, so only the exporter says that its chains are whole."
    yield from key_notes(
        report.signers + report.exporters, named, report.tally.keys, report.links, "the export"
    )
