"""Verifies an export, with no config, store or network, holding few lines at a time.

1. The header names a version that is known.
2. Each chain starts with a signed checkpoint, which gives the hash of the next line. That receipt's `prev`
   gives the hash of the next, and so on. The proofs inside each receipt verify.
3. The manifest is signed, comes last, and lists exactly the chains and ranges that were read.
4. Its signers are the expected ones. If none are expected, one of them also signed a chain, or links lead to
   it from a key that did.
5. Each did:web whose keys are known signed with one of them.
6. Checkpoints that were kept elsewhere agree with the chains.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO

from a2a_proxy.crypto.encoding import digest
from a2a_proxy.receipts import lines, reading
from a2a_proxy.receipts.checking import ProofChecker, Tally
from a2a_proxy.receipts.export import HEADER
from a2a_proxy.receipts.known_keys import KnownKeys, Link, verified_link, with_linked
from a2a_proxy.receipts.lines import Checkpoint, Signer
from a2a_proxy.receipts.manifest import MANIFEST, Manifest, Range
from a2a_proxy.receipts.problems import ProblemList
from a2a_proxy.receipts.reading import Broken, Line
from a2a_proxy.wire.refusal import quoted

_NO_CHAIN = object()

Visitor = Callable[[Line, Signer], bool]  # It gets each receipt and its signer.


@dataclass(slots=True)
class ChainSection:
    """A chain, as far as it has been read."""

    checkpoint: Checkpoint
    checkpoint_hash: str
    line: int  # The checkpoint is on this line.
    end: int  # This is the last line that was read.
    first: int  # This is the `seq` of that line's receipt.
    since: int  # This is the `at` of that line's receipt.
    expected: str  # This is the hash of the receipt before `first`.

    @property
    def count(self) -> int:
        return self.checkpoint.seq - self.first + 1


@dataclass(slots=True)
class Report:
    manifest: Manifest
    exporters: list[Signer]
    sections: list[ChainSection]
    tally: Tally
    links: list[Link] = field(default_factory=list)
    # Retention has removed the receipts of these kept checkpoints.
    pruned: list[Checkpoint] = field(default_factory=list)

    @property
    def count(self) -> int:
        return sum(section.count for section in self.sections)

    @property
    def proofs(self) -> Counter[bool]:
        return self.tally.totals

    @property
    def signers(self) -> list[Signer]:
        return list(dict.fromkeys(section.checkpoint.signer for section in self.sections))


def verify(
    file: BinaryIO,
    signers: Sequence[str] = (),
    kept: Sequence[Checkpoint] = (),
    visit: Visitor = lambda line, signer: True,
    tally: Tally | None = None,
) -> Report:
    """Raises `Broken`, with the first places that are. `visit` says whether to check a receipt's proofs.

    What `visit` saw is authentic only if this returns.
    """
    walk = _Walk(signers, kept, visit, tally or Tally(KnownKeys()))
    with walk.proofs, walk.noting_breaks():
        report = walk.through(file)
    if walk.problems.count:
        first, *further = (Broken(each.line, each.cause) for each in walk.problems.kept)
        raise Broken(first.line, first.cause, further, walk.problems.count - 1 - len(further))
    return report


class _Walk:
    """One pass over an export. After a broken place it takes up the chain again, to find the next."""

    def __init__(
        self, signers: Sequence[str], kept: Sequence[Checkpoint], visit: Visitor, tally: Tally
    ) -> None:
        self.problems = ProblemList()
        self._false_proofs = ProblemList()  # They come late, so they are apart for the order to be fixed.
        self._signers, self._kept, self._visit = signers, kept, visit
        self._heads: dict[tuple[str, int], set[str]] = {}
        for checkpoint in kept:
            self._heads.setdefault((checkpoint.chain, checkpoint.seq), set()).add(checkpoint.head)
        self._sections: dict[str, ChainSection] = {}
        self._section: ChainSection | None = None
        self._skipped: object = _NO_CHAIN  # This chain's receipts have no checkpoint, which was reported.
        self.proofs = ProofChecker[int](tally, lambda line, cause: self._false_proofs.add("", cause, line))
        self._has_begun = False

    def note(self, broken: Broken) -> None:
        self.problems.add("", broken.cause, broken.line)

    @contextmanager
    def noting_breaks(self) -> Iterator[None]:
        try:
            yield
        except Broken as broken:
            self.note(broken)

    def through(self, file: BinaryIO) -> Report:
        """Reads the whole export. Raises `Broken` only if it cannot continue."""
        source = reading.read(file, self._unreadable)
        try:
            manifest = self._chains(source)
        except Broken:
            self._await_proofs()
            raise
        self._await_proofs()
        return self._finish(manifest, source)

    def _chains(self, source: Iterator[Line]) -> Line:
        """Returns the manifest's line."""
        line = _header(source)
        self._has_begun = True
        for line in source:
            kind = line.record.get("type")
            if kind == "manifest":
                return line
            with self.noting_breaks():
                if kind == "chain":
                    self._open(line)
                elif kind == "receipt":
                    self._take(line)
                else:
                    raise Broken(line.number, f"a line of type {quoted(kind)} does not belong here")
        raise Broken(line.number + 1, "the file was cut: it ends without a manifest")

    def _await_proofs(self) -> None:
        """What the proofs show comes late, so it is put in its place."""
        self.proofs.finish()
        self.problems.kept = sorted(self.problems.kept + self._false_proofs.kept)
        self.problems.count += self._false_proofs.count

    def _unreadable(self, broken: Broken) -> None:
        if not self._has_begun:
            raise broken  # The file is no export at all.
        self.note(broken)

    def _open(self, line: Line) -> None:
        self._skipped = line.record.get("chain")
        said = reading.checkpoint(line)
        if earlier := self._sections.get(said.chain):
            raise Broken(line.number, f"chain {said.chain} already started at line {earlier.line}")
        token = digest(line.record["checkpoint"].encode())
        section = ChainSection(said, token, line.number, line.number, said.seq + 1, said.at, said.head)
        self._section = self._sections[said.chain] = section
        if self._signers and not said.signer.is_among(self._signers):
            cause = f"chain {said.chain} was signed by {said.signer}, which no --signer names"
            self.note(Broken(line.number, cause))
        self._compare_with_kept(section)

    def _take(self, line: Line) -> None:
        section, chain = self._section, line.record.get("chain")
        if section is None or chain != section.checkpoint.chain:
            if chain == self._skipped:
                return
            self._skipped = chain
            if section is None:
                raise Broken(line.number, "the line that starts this receipt's chain is missing")
            raise _out_of_place(section, line)
        _follow(section, line)
        if self._visit(line, section.checkpoint.signer):
            self.proofs.add(line.number, line.text, section.checkpoint.signer)
        self._compare_with_kept(section)

    def _compare_with_kept(self, section: ChainSection) -> None:
        heads = self._heads.get((section.checkpoint.chain, section.first - 1))
        if heads and heads != {section.expected}:
            raise Broken(section.end + 1, f"{_next(section)} is not the one that a kept checkpoint covers")

    def _finish(self, line: Line, rest: Iterator[Line]) -> Report:
        try:
            report = Report(
                *MANIFEST.verified(line.text, line.record), [*self._sections.values()], self.proofs.tally
            )
            report.links = [*map(verified_link, report.manifest.key_links)]
        except ValueError as error:
            raise Broken(line.number, f"the manifest does not verify: {error}") from None
        if extra := next(rest, None):
            raise Broken(extra.number, f"nothing may follow the manifest, which is at line {line.number}")
        for broken in _misplaced_chains(report, line.number):
            self.note(broken)
        for listed in report.manifest.chains:
            if section := self._sections.get(listed.chain):
                with self.noting_breaks():
                    _check_range(section, listed)
        with self.noting_breaks():
            _check_exporters(report, self._signers, line.number)
        signers = report.signers + report.exporters
        for cause in report.tally.keys.contradictions(signers, self._signers, report.links):
            self.note(Broken(line.number, cause))
        for kept in self._kept:
            with self.noting_breaks():
                if not _is_retained(report, self._sections.get(kept.chain), kept, line.number):
                    report.pruned.append(kept)
        return report


def _header(source: Iterator[Line]) -> Line:
    line = next(source, None)
    if line is None:
        raise Broken(1, "the file is empty")
    if line.record.get("type") == "export" and (version := line.record.get("v")) != lines.VERSION:
        raise Broken(line.number, f"the export has version {quoted(version)}; this reads {lines.VERSION}")
    if line.record.get("type") in ("segment", "task"):
        raise Broken(
            line.number, "it is no export's first line, and if it is another file's, it was reformatted"
        )
    if line.text != HEADER:
        raise Broken(line.number, f"an export starts with {HEADER.decode()}, exactly as it was written")
    return line


def _follow(section: ChainSection, line: Line) -> None:
    """Moves the section on to this receipt of its chain, even if it raises."""
    seq, at, prev = map(line.record.get, ("seq", "at", "prev"))
    broken = _fault(section, line)
    section.end, section.first = line.number, seq if type(seq) is int else section.first - 1
    if type(at) is int and isinstance(prev, str):
        section.since, section.expected = at, prev
    if broken:
        raise broken


def _fault(section: ChainSection, line: Line) -> Broken | None:
    receipt = line.record
    if receipt.get("seq") != section.first - 1:
        return _out_of_place(section, line)
    if digest(line.text) != section.expected:
        return Broken(line.number, f"{_next(section)} was changed: its hash is not the signed one")
    at, prev = receipt.get("at"), receipt.get("prev")
    if receipt.get("v") != lines.VERSION or type(at) is not int or not isinstance(prev, str):
        return Broken(line.number, f"it is not a receipt of version {lines.VERSION}")
    return None


def _out_of_place(section: ChainSection, line: Line) -> Broken:
    chain, seq = line.record.get("chain"), line.record.get("seq")
    due = _next(section) if section.first > 1 else "a new chain or the manifest"
    cause = f"{due} belongs here, not receipt {quoted(seq)} of chain {quoted(chain)}"
    cause += ": a line was removed, repeated or moved"
    if chain == section.checkpoint.chain and type(seq) is int and 0 < seq < section.first - 1:
        cause += f", which leaves a gap of {section.first - 1 - seq}"
    return Broken(line.number, cause)


def _next(section: ChainSection) -> str:
    return f"receipt {section.first - 1} of chain {section.checkpoint.chain}"


def _misplaced_chains(report: Report, last_line: int) -> Iterator[Broken]:
    """Yields each chain that was added or removed, and the first that was moved."""
    listed = [each.chain for each in report.manifest.chains]
    starts = {section.checkpoint.chain: section.line for section in report.sections}
    common = starts.keys() & listed
    for chain, line in starts.items():
        if chain not in common:
            yield Broken(line, f"chain {chain} is not in the manifest")
    found, is_in_order = deque(chain for chain in starts if chain in common), True
    for chain in listed:
        here = found[0] if found else ""
        if chain not in common or (is_in_order and chain != here):
            cause = f"chain {quoted(chain)} belongs here: a chain was removed, added or moved"
            yield Broken(starts.get(here, last_line), cause)
        if chain in common and found:
            is_in_order &= chain == found.popleft()


def _check_range(section: ChainSection, listed: Range) -> None:
    if (section.checkpoint_hash, section.checkpoint.seq) != (listed.checkpoint, listed.last):
        raise Broken(
            section.line, f"this is not the manifest's checkpoint, which is of receipt {listed.last}"
        )
    if section.first > listed.first:
        cause = f"{_next(section)} is missing: the manifest says that the chain starts at {listed.first}"
        raise Broken(section.end + 1, cause)
    if section.first < listed.first:
        raise Broken(section.end, f"the manifest says that this chain starts at receipt {listed.first}")


def _check_exporters(report: Report, expected: Sequence[str], line: int) -> None:
    names = " and ".join(map(str, report.exporters))
    if expected and not any(exporter.is_among(expected) for exporter in report.exporters):
        raise Broken(line, f"the manifest was signed by {names}, which no --signer names")
    if (
        not expected
        and report.signers
        and with_linked(report.signers, report.links).isdisjoint(report.exporters)
    ):
        raise Broken(
            line,
            f"the manifest was signed by {names}, which signed no chain. "
            "If a key was replaced, name the old and the new with --signer",
        )


def _is_retained(report: Report, section: ChainSection | None, kept: Checkpoint, last_line: int) -> bool:
    """Checks a kept checkpoint against its chain. Returns False if retention has removed its receipt."""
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
