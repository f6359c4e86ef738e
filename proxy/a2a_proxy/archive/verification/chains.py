"""Joins the stretches of each receipt chain across segments.

A receipt's hash covers all before it. So two stretches agree if they give one hash for the last receipt that
they share, and a checkpoint of one receipt is its signer's word for every earlier one that joins it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from a2a_proxy.archive.verified import STORE
from a2a_proxy.receipts.lines import MAX_NUMBER, Checkpoint, Signer
from a2a_proxy.receipts.problems import Problem, ProblemList

Hashes = Mapping[int, str]  # by `seq`. One that a damaged stretch does not give is left out.


class SeqRun(NamedTuple):
    """Receipts of a chain with no gap between them."""

    first: int
    last: int
    edges: Hashes  # of receipt `first` - 1 and receipt `last`
    file: str  # This one has receipt `first`.

    @classmethod
    def of(cls, first: int, last: int, hashes: Hashes, file: str) -> "SeqRun":
        return cls(first, last, {seq: hashes[seq] for seq in (first - 1, last) if seq in hashes}, file)


class Witnessed(NamedTuple):
    """Cut stretches, which only these signers of their segments say are the chain's."""

    last: int
    file: str


@dataclass(slots=True)
class ChainState:
    checkpoint: Checkpoint  # the first that was seen, for its signer and lane
    runs: list[SeqRun] = field(default_factory=list)  # of archived receipts, in order
    stored: range = range(0)  # These are in the store.
    signed: int = 0  # The chain's signer covers the receipts up to this one.
    witnessed: dict[tuple[Signer, ...], Witnessed] = field(default_factory=dict)
    count: int = 0
    since: int = MAX_NUMBER
    until: int = 0

    @property
    def first(self) -> int:
        return min([*self.stored[:1], *(run.first for run in self.runs)], default=1)

    @property
    def last(self) -> int:
        return self.runs[-1].last if self.runs else 0

    def has(self, seq: int) -> bool:
        return seq in self.stored or any(run.first <= seq <= run.last for run in self.runs)


class ChainLedger:
    """It holds a few numbers for each chain, and none for each receipt."""

    def __init__(self, problems: ProblemList) -> None:
        self.chains: dict[str, ChainState] = {}
        # These claims, by chain and `seq`, are on receipts that were read before the claim was made.
        self.unsettled: defaultdict[str, set[int]] = defaultdict(set)
        self._problems = problems
        self._claims: defaultdict[str, dict[int, dict[str, Problem]]] = defaultdict(dict)

    def state(self, said: Checkpoint) -> ChainState:
        """Raises ValueError if another signer has this chain's id."""
        state = self.chains.setdefault(said.chain, ChainState(said))
        if (signer := state.checkpoint.signer) != said.signer:
            raise ValueError(f"chain {said.chain} is that of {signer}, and {said.signer} signed it here")
        return state

    def claim(self, chain: str, seq: int, head: str, otherwise: Problem) -> None:
        """Has the hash of a receipt compared with the archive's."""
        self._claims[chain].setdefault(seq, {})[head] = otherwise
        for run in self.chains[chain].runs if chain in self.chains else ():
            if seq in run.edges:
                self.settle(chain, run.edges)
            elif run.first <= seq < run.last:
                self.unsettled[chain].add(seq)

    def is_unsettled(self, chain: str, first: int, last: int) -> bool:
        return any(first <= seq <= last for seq in self.unsettled.get(chain, ()))

    def settle(self, chain: str, hashes: Hashes) -> None:
        """A claim that holds stays, since another stretch may have the same receipt."""
        claims = self._claims.get(chain, {})
        for seq in sorted(claims.keys() & hashes.keys()):
            for head in [head for head in claims[seq] if head != hashes[seq]]:
                problem = claims[seq].pop(head)
                self._problems.add(problem.file, problem.cause, problem.line)

    def join(self, state: ChainState, new: SeqRun, hashes: Hashes) -> None:
        """Adds a stretch, which must agree with each run that it overlaps or touches."""
        chain = state.checkpoint.chain
        self.settle(chain, hashes)
        touched = [run for run in state.runs if run.first - 1 <= new.last and new.first - 1 <= run.last]
        for run in touched:
            seq = min(run.last, new.last)
            how = "do not follow" if seq == new.first - 1 else "disagree with"
            cause = f"receipts {new.first} to {new.last} of chain {chain} {how} those archived before"
            if seq in run.edges and seq in hashes:
                if run.edges[seq] != hashes[seq]:
                    self._problems.add(new.file, cause)
            elif seq in hashes and seq < run.last:
                self.claim(chain, seq, hashes[seq], Problem(new.file, 0, cause))
        start, end = min([*touched, new], key=_first), max([*touched, new], key=_last)
        joined = SeqRun.of(start.first, end.last, {**start.edges, **end.edges}, start.file)
        state.runs = sorted([run for run in state.runs if run not in touched] + [joined], key=_first)

    def gaps(self) -> Iterator[Problem]:
        for chain, state in self.chains.items():
            spans: Sequence[SeqRun] = state.runs
            if state.stored:
                spans = sorted([*spans, SeqRun(state.stored[0], state.stored[-1], {}, STORE)], key=_first)
            reached = spans[0].last if spans else 0
            for span in spans:
                if span.first > reached + 1:
                    which = f"receipts {reached + 1} to {span.first - 1} of chain {chain}"
                    causes = "a segment is lost, or the store pruned them while the archive was down"
                    yield Problem(span.file, 0, f"{which} are missing before it: {causes}")
                reached = max(reached, span.last)


def _first(run: SeqRun) -> int:
    return run.first


def _last(run: SeqRun) -> int:
    return run.last
