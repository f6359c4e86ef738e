"""Checks the proofs in many receipts, in batches and on every core, with the result that one core gives."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Generic, NamedTuple, Self, TypeVar

import orjson

from a2a_proxy.receipts import evidence, workers
from a2a_proxy.receipts.evidence import StatedKeys
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.wire.refusal import quoted

BATCH_BYTES = 256 << 10
ALONE = 16  # This many batches take about as long as starting workers does, so they get none.
QUEUED = 4  # If each worker has this many batches, the command checks the next one itself.
MAX_DIDS = 1000  # Signatures of further DIDs with no known key are counted together.

W = TypeVar("W")  # where a receipt is

_Batch = list[tuple[bytes, Signer]]


class _Checked(NamedTuple):
    faults: list[tuple[int, str]]  # A number is a receipt's place in the batch.
    counts: Counter[tuple[str, bool]]
    first_unchecked: dict[str, int]


class _Job(NamedTuple, Generic[W]):
    places: list[W]
    batch: _Batch
    keys: StatedKeys
    result: Future[_Checked]


class Tally:
    """Counts the signatures inside receipts: all of them, and by DID those of other parties' did:webs."""

    def __init__(self, keys: KnownKeys) -> None:
        self.keys = keys
        self.totals: Counter[bool] = Counter()  # by whether a key was known that made them
        self.by_did: dict[str, Counter[bool]] = {}

    def add(self, did: str, is_checked: bool, count: int) -> None:
        self.totals[is_checked] += count
        if did and (did in self.by_did or did in self.keys.by_did or len(self.by_did) < MAX_DIDS):
            self.by_did.setdefault(did, Counter())[is_checked] += count


class ProofChecker(Generic[W]):
    """Tells `on_fault` of each false receipt in the order of `add`, some time later."""

    def __init__(self, tally: Tally, on_fault: Callable[[W, str], None]) -> None:
        self.tally, self._keys, self._on_fault = tally, tally.keys, on_fault
        self._places: list[W] = []
        self._batch: _Batch = []
        self._size = self._batches = 0
        self._jobs: deque[_Job[W]] = deque()
        self._cores = workers.cores()
        self._pool: workers.WorkerPool | None = None
        self._first_mismatch: dict[str, W] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool:
            self._pool.close()

    def add(self, place: W, line: bytes, signer: Signer) -> None:
        """`line` is a JSON object, whose hash is the one that `signer` signed."""
        self._places.append(place)
        self._batch.append((line, signer))
        self._size += len(line)
        if self._size >= BATCH_BYTES:
            self._submit()

    def finish(self) -> None:
        """Waits for the rest. Signatures that match no known key are one fault for each DID, at the first."""
        self._submit()
        while self._jobs:
            self._collect(self._jobs.popleft())
        for place, cause in self._mismatches():
            self._on_fault(place, cause)
        self._first_mismatch.clear()

    def _submit(self) -> None:
        self._batches += 1
        if self._batches == ALONE + 1 and self._cores > 1:
            self._pool = workers.WorkerPool(self._cores - 1)
        batch, keys = self._batch, self._keys.by_did
        if self._pool and sum(not job.result.done() for job in self._jobs) < QUEUED * (self._cores - 1):
            result = self._pool.submit(_check, batch, keys)
        else:
            (result := Future[_Checked]()).set_result(_check(batch, keys))
        self._jobs.append(_Job(self._places, batch, keys, result))
        self._places, self._batch, self._size = [], [], 0
        while self._jobs and (self._jobs[0].result.done() or len(self._jobs) > 2 * QUEUED * self._cores):
            self._collect(self._jobs.popleft())

    def _collect(self, job: _Job[W]) -> None:
        checked = job.result.result()
        self._keys.look_up(checked.first_unchecked)
        known = self._keys.by_did
        if any(known.get(did) != job.keys.get(did) for did in checked.first_unchecked):
            checked = _check(job.batch, known)
        for number, cause in checked.faults:
            self._on_fault(job.places[number], f"the receipt is as it was signed, but {cause}")
        for (did, is_checked), count in checked.counts.items():
            self.tally.add(did, is_checked, count)
        for did, number in checked.first_unchecked.items():
            if did in known:
                self._first_mismatch.setdefault(did, job.places[number])

    def _mismatches(self) -> Iterator[tuple[W, str]]:
        for did, place in self._first_mismatch.items():
            counts = self.tally.by_did[did]
            which = f"{counts[False]:,} of the {counts.total():,} signatures of {quoted(did)}"
            yield place, f"{which}, the first of them here, match {self._keys.mismatch(did)}"


def _check(batch: _Batch, keys: StatedKeys) -> _Checked:
    checked = _Checked([], Counter(), {})
    for number, (line, signer) in enumerate(batch):
        try:
            for did in evidence.check(orjson.loads(line), signer, checked.counts, keys):
                checked.first_unchecked.setdefault(did, number)
        except ValueError as error:
            checked.faults.append((number, str(error)))
    return checked
