"""Checks each segment in order, and then makes the checks that span all segments. It does no I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Self

from a2a_proxy.archive import segments
from a2a_proxy.archive.segments import Opening
from a2a_proxy.archive.signers import SignerPolicy, listed
from a2a_proxy.archive.verification import stretches
from a2a_proxy.archive.verification.chains import ChainLedger, ChainState, SeqRun, Witnessed
from a2a_proxy.archive.verification.stretches import ReadStretch
from a2a_proxy.archive.verified import Verified
from a2a_proxy.receipts.checking import ProofChecker, Tally
from a2a_proxy.receipts.lines import MAX_NUMBER, Checkpoint, Signer, iso
from a2a_proxy.receipts.problems import Problem, ProblemList
from a2a_proxy.receipts.reading import Broken


class ArchiveAudit:
    """It is a context manager, since its proofs are checked by other processes. It raises no problem."""

    def __init__(self, name: str, policy: SignerPolicy, tally: Tally, kept: Sequence[Checkpoint]) -> None:
        self.name, self.policy, self.tally, self.kept = name, policy, tally, kept
        self.problems = ProblemList()
        self.ledger = ChainLedger(self.problems)
        self.first: Opening | None = None
        self.last: Opening | None = None
        self.counts: Counter[str] = Counter()  # It has `segments`, `indexes`, `packs` and `stored`.
        self.bodies: Counter[str] = Counter()  # Receipts are counted by what became of their bodies.
        self.segment_signers: dict[tuple[Signer, ...], str] = {}  # Each has the first file that they signed.
        self.erasures: dict[tuple[Signer, Signer], str] = {}  # Who erased whose bodies, and in which pack.
        self.unarchived: list[Checkpoint] = []  # These were kept, and are older than the archive.
        self._false_proofs = ProblemList()  # They come late, so they are apart for the order to be fixed.
        self._proofs = ProofChecker[tuple[str, int, str]](tally, self._false_proof)
        for each in kept:
            cause = f"receipt {each.seq} of chain {each.chain} is not the one that a kept checkpoint covers"
            self.ledger.claim(each.chain, each.seq, each.head, Problem(name, 0, cause))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._proofs.__exit__(*error)

    @property
    def listed_problems(self) -> list[Problem]:
        return self.problems.kept + self._false_proofs.kept

    @property
    def problem_count(self) -> int:
        return self.problems.count + self._false_proofs.count

    @property
    def signers(self) -> list[Signer]:
        """Returns those of chains."""
        return list(dict.fromkeys(state.checkpoint.signer for state in self.ledger.chains.values()))

    @property
    def archivers(self) -> list[Signer]:
        return list(dict.fromkeys(signer for signers in self.segment_signers for signer in signers))

    @property
    def erasers(self) -> list[Signer]:
        return list(dict.fromkeys(eraser for eraser, _ in self.erasures))

    def segment(self, name: str, data: bytes, number: int | None = None) -> Iterator[Verified]:
        """Yields the receipts that verify, but for those that it has seen before."""
        self.counts["segments"] += 1
        try:
            opened = segments.opening(data, number)
            self._follow(name, opened)
            for found in stretches.read(data, opened):
                if found.broken:
                    self.problems.add(name, found.broken.cause, found.broken.line)
                yield from self._stretch(name, found, opened.signers)
        except Broken as broken:
            self.problems.add(name, broken.cause, broken.line)

    def again(self, data: bytes) -> None:
        """Takes a segment once more, for the claims that were made after it was read."""
        with suppress(Broken):  # It was reported the first time.
            for found in stretches.read(data, segments.opening(data)):
                self.ledger.settle(found.stretch.chain, found.hashes)

    def chain(self, name: str, said: Checkpoint, line: int = 0) -> ChainState | None:
        """Returns None if the checkpoint is not of the signer that its chain has."""
        try:
            if said.chain not in self.ledger.chains:
                self.ledger.state(said)
                self.policy.admit(said.chain, said.signer)
            return self.ledger.state(said)
        except ValueError as error:
            self.problems.add(name, str(error), line)
        state = self.ledger.chains[said.chain]
        return state if state.checkpoint.signer == said.signer else None

    def take(self, state: ChainState, found: Verified) -> None:
        """Counts a receipt, and has its proofs checked."""
        at, seq = found.receipt["at"], found.receipt["seq"]
        state.count, state.since, state.until = state.count + 1, min(state.since, at), max(state.until, at)
        which = "" if found.number else f"receipt {seq} of chain {state.checkpoint.chain}: "
        self._proofs.add((found.source, found.number, which), found.line, found.signer)

    def finish(self) -> None:
        self._proofs.finish()
        for problem in (*self.ledger.gaps(), *self._unvouched(), *self._unmatched()):
            self.problems.add(problem.file, problem.cause, problem.line)

    def witnessed(self) -> Iterator[tuple[ChainState, tuple[Signer, ...], Witnessed]]:
        """Yields the cut stretches that no later one has joined to a checkpoint."""
        for state in self.ledger.chains.values():
            yield from ((state, *each) for each in state.witnessed.items() if each[1].last > state.signed)

    def _false_proof(self, place: tuple[str, int, str], cause: str) -> None:
        name, line, which = place
        self._false_proofs.add(name, which + cause, line)

    def _follow(self, name: str, opened: Opening) -> None:
        header, before = opened.header, self.last
        self.first, self.last = self.first or opened, opened
        if before and before.header.number == header.number - 1 and before.hash != header.prev:
            other = segments.name(before.header.number)
            self.problems.add(name, f"it does not follow {other}: one of the two was replaced", 1)
        elif header.number == 1 and header.prev:
            self.problems.add(name, "it is the first segment, and names one before it", 1)
        try:
            self.policy.add_links(header.key_links)
            if self.segment_signers.setdefault(tuple(opened.signers), name) == name:
                self.policy.admit_segment(opened.signers)
        except ValueError as error:
            self.problems.add(name, str(error), 1)

    def _stretch(self, name: str, found: ReadStretch, signers: Sequence[Signer]) -> Iterator[Verified]:
        stretch, hashes = found.stretch, found.hashes
        try:
            said = Checkpoint.verified(stretch.checkpoint)
        except ValueError:
            return  # Reading the stretch has shown that.
        if said.chain != stretch.chain or not (state := self.chain(name, said, 1)):
            return
        for each in found.receipts:
            if not state.has(each.receipt["seq"]):
                self.take(state, new := Verified(each.receipt, each.line, each.signer, name, each.number))
                yield new
        self.ledger.join(state, SeqRun.of(stretch.first, stretch.last, hashes, name), hashes)
        if found.receipts and found.receipts[0].witnesses:
            known = state.witnessed.get(tuple(signers), Witnessed(0, name))
            state.witnessed[tuple(signers)] = max(known, Witnessed(stretch.last, name))
        else:
            state.signed = max(state.signed, stretch.last)

    def _unvouched(self) -> Iterator[Problem]:
        """Yields what was signed by a key that nothing ties to the chains or to the known signers."""
        policy, of_chains = self.policy, self.signers
        advice = "If a key was replaced, name the old and the new with --signer"
        for signers, name in self.segment_signers.items():
            if not policy.named and not policy.vouches(signers, *of_chains):
                yield Problem(name, 1, f"it was signed by {listed(signers)}, which signed no chain. {advice}")
        for state, witnesses, stretch in self.witnessed():
            try:
                policy.admit_witnesses(state.checkpoint.chain, state.checkpoint.signer, witnesses)
            except ValueError as error:
                yield Problem(stretch.file, 1, str(error))
        for (eraser, recorder), name in self.erasures.items():
            try:
                policy.admit_eraser(eraser, recorder)
            except ValueError as error:
                yield Problem(name, 0, str(error))
        foreign = [signer for signer in (*of_chains, *self.archivers) if signer not in policy.own]
        for cause in self.tally.keys.contradictions(foreign, policy.named, policy.links):
            yield Problem(self.name, 0, cause)

    def _unmatched(self) -> Iterator[Problem]:
        """Yields the kept checkpoints whose receipts are absent. Hashes were compared on the way."""
        starts: defaultdict[str, int] = defaultdict(lambda: MAX_NUMBER)
        for each in self.ledger.chains.values():
            starts[each.checkpoint.lane] = min(starts[each.checkpoint.lane], each.since)
        # The segments before the first that was read may have held whatever is older than that one.
        removed = self.first.header.at if self.first and self.first.header.number > 1 else 0
        for kept in self.kept:
            state = self.ledger.chains.get(kept.chain)
            end = max(state.last, state.stored.stop - 1) if state else MAX_NUMBER
            covered = f"a kept checkpoint covers receipt {kept.seq} of chain {kept.chain}, of {iso(kept.at)}"
            if state and state.checkpoint.signer != kept.signer:
                yield Problem(self.name, 0, f"{covered}, and was signed by {kept.signer}")
            elif kept.seq > end:
                cause = f"but the chain ends at {end}: its tail was cut, or is not archived yet"
                yield Problem(self.name, 0, f"{covered}, {cause}")
            elif state and state.has(kept.seq):
                continue
            elif kept.at <= max(removed, starts.get(kept.lane, 0)):
                self.unarchived.append(kept)
            else:
                yield Problem(self.name, 0, f"{covered}. It is missing, or is not archived yet")
