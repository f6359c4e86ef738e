"""Verifies an export, with no config, store or network, holding one line at a time.

1. The header names a version that is known.
2. Each chain starts with a signed checkpoint, which gives the hash of the next line. That receipt's `prev`
   gives the hash of the next, and so on. The proofs inside each receipt verify.
3. The manifest is signed, comes last, and lists exactly the chains and ranges that were read.
4. Its signers are the expected ones, or if none are expected, one of them also signed a chain.
5. Checkpoints that were kept elsewhere agree with the chains.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, BinaryIO

from a2a_proxy.crypto.encoding import digest
from a2a_proxy.receipts import evidence, lines, manifest, reading
from a2a_proxy.receipts.export import HEADER
from a2a_proxy.receipts.lines import Checkpoint, Signer
from a2a_proxy.receipts.manifest import Manifest
from a2a_proxy.receipts.reading import Broken, Line
from a2a_proxy.wire.refusal import quoted


@dataclass(slots=True)
class ChainSection:
    """A chain, as far as it has been read."""

    checkpoint: Checkpoint
    checkpoint_hash: str
    line: int  # of the checkpoint
    end: int  # the last line read
    first: int  # the `seq` of that line
    since: int  # and its `at`
    expected: str  # the hash of the receipt before `first`

    @property
    def count(self) -> int:
        return self.checkpoint.seq - self.first + 1


@dataclass(slots=True)
class Report:
    manifest: Manifest
    exporters: list[Signer]
    sections: list[ChainSection]
    proofs: Counter[bool]  # by whether their key was known
    pruned: list[Checkpoint] = field(default_factory=list)  # kept checkpoints that retention has outlived

    @property
    def count(self) -> int:
        return sum(section.count for section in self.sections)

    @property
    def signers(self) -> list[Signer]:
        return list(dict.fromkeys(section.checkpoint.signer for section in self.sections))


def verify(
    file: BinaryIO,
    signers: Sequence[str] = (),
    kept: Sequence[Checkpoint] = (),
    visit: Callable[[dict[str, Any]], bool] = lambda receipt: True,
) -> Report:
    """Raises `Broken`. `visit` sees each authentic receipt, and says whether to check its proofs."""
    source = reading.read(file)
    heads: dict[tuple[str, int], set[str]] = {}
    for checkpoint in kept:
        heads.setdefault((checkpoint.chain, checkpoint.seq), set()).add(checkpoint.head)
    sections: dict[str, ChainSection] = {}
    section = None
    proofs: Counter[bool] = Counter()

    line = _header(source)
    for line in source:
        match line.record.get("type"):
            case "chain":
                section = _open(line, sections, signers)
            case "receipt" if section:
                _follow(section, line)
                if visit(line.record):
                    _check_proofs(section, line, proofs)
            case "manifest":
                report = Report(*_manifest(line, source), list(sections.values()), proofs)
                _check_ranges(report, line.number)
                _check_exporters(report, signers, line.number)
                report.pruned = [c for c in kept if not _holds(report, sections.get(c.chain), c, line.number)]
                return report
            case "receipt":
                raise Broken(line.number, "the line that starts this receipt's chain is missing")
            case other:
                raise Broken(line.number, f"a line of type {quoted(other)} does not belong here")
        if heads and heads.get((section.checkpoint.chain, section.first - 1), set()) - {section.expected}:
            raise Broken(line.number + 1, f"{_next(section)} is not the one that a kept checkpoint covers")
    raise Broken(line.number + 1, "the file was cut: it ends without a manifest")


def _header(source: Iterator[Line]) -> Line:
    line = next(source, None)
    if line is None:
        raise Broken(1, "the file is empty")
    if line.record.get("type") == "export" and (version := line.record.get("v")) != lines.VERSION:
        raise Broken(line.number, f"the export has version {quoted(version)}; this reads {lines.VERSION}")
    if line.text != HEADER:
        raise Broken(line.number, f"an export starts with {HEADER.decode()}, exactly as it was written")
    return line


def _open(line: Line, sections: dict[str, ChainSection], expected: Sequence[str]) -> ChainSection:
    said = reading.checkpoint(line)
    if said.chain in sections:
        raise Broken(line.number, f"chain {said.chain} already started at line {sections[said.chain].line}")
    if expected and not said.signer.is_among(expected):
        raise Broken(line.number, f"chain {said.chain} was signed by {said.signer}, which no --signer names")
    token = digest(line.record["checkpoint"].encode())
    sections[said.chain] = ChainSection(
        said, token, line.number, line.number, said.seq + 1, said.at, said.head
    )
    return sections[said.chain]


def _follow(section: ChainSection, line: Line) -> None:
    receipt = line.record
    if (receipt.get("chain"), receipt.get("seq")) != (section.checkpoint.chain, section.first - 1):
        found = f"receipt {quoted(receipt.get('seq'))} of chain {quoted(receipt.get('chain'))}"
        due = _next(section) if section.first > 1 else "a new chain or the manifest"
        raise Broken(line.number, f"{due} belongs here, not {found}: a line was removed, repeated or moved")
    if digest(line.text) != section.expected:
        raise Broken(line.number, f"{_next(section)} was changed: its hash is not the signed one")
    at, prev = receipt.get("at"), receipt.get("prev")
    if receipt.get("v") != lines.VERSION or type(at) is not int or not isinstance(prev, str):
        raise Broken(line.number, f"it is not a receipt of version {lines.VERSION}")
    section.end, section.first, section.since, section.expected = line.number, section.first - 1, at, prev


def _next(section: ChainSection) -> str:
    return f"receipt {section.first - 1} of chain {section.checkpoint.chain}"


def _check_proofs(section: ChainSection, line: Line, proofs: Counter[bool]) -> None:
    try:
        evidence.check(line.record, section.checkpoint.signer, proofs)
    except ValueError as error:
        raise Broken(line.number, f"the receipt is as it was signed, but {error}") from None


def _manifest(line: Line, rest: Iterator[Line]) -> tuple[Manifest, list[Signer]]:
    try:
        verified = manifest.verified(line.text, line.record)
    except ValueError as error:
        raise Broken(line.number, f"the manifest does not verify: {error}") from None
    if extra := next(rest, None):
        raise Broken(extra.number, f"nothing may follow the manifest, which is at line {line.number}")
    return verified


def _check_ranges(report: Report, last_line: int) -> None:
    for section, listed in zip_longest(report.sections, report.manifest.chains):
        at = section.line if section else last_line
        if listed is None:
            raise Broken(at, f"chain {section.checkpoint.chain} is not in the manifest")
        if section is None or section.checkpoint.chain != listed.chain:
            raise Broken(
                at, f"chain {quoted(listed.chain)} belongs here: a chain was removed, added or moved"
            )
        if (section.checkpoint_hash, section.checkpoint.seq) != (listed.checkpoint, listed.last):
            raise Broken(at, f"this is not the manifest's checkpoint, which is of receipt {listed.last}")
        if section.first > listed.first:
            cause = f"{_next(section)} is missing: the manifest says that the chain starts at {listed.first}"
            raise Broken(section.end + 1, cause)
        if section.first < listed.first:
            raise Broken(section.end, f"the manifest says that this chain starts at receipt {listed.first}")


def _check_exporters(report: Report, expected: Sequence[str], line: int) -> None:
    names = " and ".join(map(str, report.exporters))
    if expected and not any(exporter.is_among(expected) for exporter in report.exporters):
        raise Broken(line, f"the manifest was signed by {names}, which no --signer names")
    if not expected and report.signers and set(report.signers).isdisjoint(report.exporters):
        raise Broken(
            line,
            f"the manifest was signed by {names}, which signed no chain. "
            "If a key was replaced, name the old and the new with --signer",
        )


def _holds(report: Report, section: ChainSection | None, kept: Checkpoint, last_line: int) -> bool:
    """False if retention explains why the checkpoint's receipt is gone. Hashes were compared on the way."""
    covered = f"a kept checkpoint covers receipt {kept.seq} of chain {kept.chain}, of {lines.iso(kept.at)}"
    if section and section.checkpoint.signer != kept.signer:
        raise Broken(section.line, f"a kept checkpoint of this chain was signed by {kept.signer}")
    if section and kept.seq > section.checkpoint.seq:
        cause = f"{covered}, but the chain ends at {section.checkpoint.seq}"
        raise Broken(section.line, f"{cause}: its tail was cut, or the export is out of date")
    if section and kept.seq >= section.first:
        return True
    oldest = min((s.since for s in report.sections if s.checkpoint.lane == kept.lane), default=0)
    expired = kept.at < report.manifest.at - report.manifest.max_age * 1000
    if expired or (kept.lane in report.manifest.full and kept.at <= oldest):
        return False
    cause = "the export is out of date" if kept.at > report.manifest.at else "retention does not explain that"
    raise Broken(section.end + 1 if section else last_line, f"{covered}. It is missing, and {cause}")
