"""Checks the proofs in many receipts, in batches on several cores. The result is the same as on one.

A process takes 24 MB, so there is one worker, which has a thread for each further core. libsodium lets go of
the interpreter's lock for three quarters of the work.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, Self, TypeVar

import orjson

from a2a_proxy.receipts import evidence, workers
from a2a_proxy.receipts.evidence import StatedKeys
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.wire.refusal import quoted

BATCH_BYTES = 256 << 10
ALONE = 16  # This many batches take about as long as starting a worker does, so they get none.
QUEUED = 4  # If the worker has this many batches, the command checks the next one itself.
MAX_THREADS = 4  # More would only wait for the interpreter's lock.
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
        self._threads = min(workers.cores() - 1, MAX_THREADS)
        self._worker: workers.Worker | None = None
        self._first_mismatch: dict[str, W] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._worker:
            self._worker.close()

    def add(self, place: W, line: bytes, signer: Signer) -> None:
        """Queues a receipt to be checked.

        `line` is a JSON object, whose hash is the one that `signer` signed.
        """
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
        if self._batches == ALONE + 1 and self._threads:
            self._worker = workers.Worker()
        batch, keys = self._batch, self._keys.by_did
        if self._worker and sum(not job.result.done() for job in self._jobs) < QUEUED:
            result = self._worker.submit(_check_in_threads, batch, keys, self._threads)
        else:
            (result := Future[_Checked]()).set_result(_check(batch, keys))
        self._jobs.append(_Job(self._places, batch, keys, result))
        self._places, self._batch, self._size = [], [], 0
        while self._jobs and (self._jobs[0].result.done() or len(self._jobs) > 4 * QUEUED):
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


def _check_in_threads(batch: _Batch, keys: StatedKeys, threads: int) -> _Checked:
    size, whole = len(batch) // threads + 1, _Checked([], Counter(), {})
    with ThreadPoolExecutor(threads) as pool:
        for part in pool.map(lambda at: _check(batch[at : at + size], keys, at), range(0, len(batch), size)):
            whole.faults.extend(part.faults)
            whole.counts.update(part.counts)
            for did, number in part.first_unchecked.items():
                whole.first_unchecked.setdefault(did, number)
    return whole


def _check(batch: _Batch, keys: StatedKeys, start: int = 0) -> _Checked:
    checked = _Checked([], Counter(), {})
    for number, (line, signer) in enumerate(batch, start):
        try:
            for did in evidence.check(orjson.loads(line), signer, checked.counts, keys):
                checked.first_unchecked.setdefault(did, number)
        except ValueError as error:
            checked.faults.append((number, str(error)))
    return checked
