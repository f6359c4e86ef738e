"""The format of a segment: a signed header, then runs of receipts from some chains, newest first.

The header gives the hash of each stretch's first line, and each line that of the next. It also has the hash
of the header before it, so the segments form one sequence.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, NamedTuple

import orjson
from pydantic import BaseModel

from a2a_proxy.archive import bucket as buckets
from a2a_proxy.archive.bucket import ArchiveError, Bucket
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.receipts.lines import Checkpoint, Signer
from a2a_proxy.receipts.reading import Broken
from a2a_proxy.receipts.signed_lines import SignedLine
from a2a_proxy.wire.refusal import quoted

VERSION = 1
FOLDER, SUFFIX = "segments", ".jsonl"
MAX_SIZE = 32 << 20  # None is written so large, so a reader need not hold a larger one.
FIRST_READ = 16 << 10  # Most headers are shorter.


class Stretch(BaseModel):
    """The receipts of a chain from `first` to `last`."""

    chain: str
    first: int
    last: int
    at: int  # of receipt `last`
    size: int  # of its lines, with their ends
    head: str  # the hash of receipt `last`, or "" if the store's chain did not lead to it
    checkpoint: str  # This is the chain's latest, which is of a later receipt if the stretch was cut.


class SegmentHeader(BaseModel):
    v: int
    number: int
    prev: str  # the hash of the header line of segment `number` - 1, or "" for the first
    at: int
    chains: list[Stretch]
    key_links: list[str] = []


HEADER = SignedLine("segment", SegmentHeader)


class Opening(NamedTuple):
    """A segment's first line, verified."""

    header: SegmentHeader
    signers: list[Signer]
    hash: str
    size: int  # with its end, so the first stretch starts here


class Archived(NamedTuple):
    """A receipt whose hash is the signed one. The proofs in it are yet to be checked."""

    receipt: dict[str, Any]
    line: bytes
    number: int  # of that line
    signer: Signer  # of its chain
    # If the chain's signer covers the receipt neither by a checkpoint nor as a signer of the segment, it is
    # only the word of these, the segment's signers, that the receipt is that chain's.
    witnesses: Sequence[Signer]


def name(number: int) -> str:
    return buckets.numbered(FOLDER, number, SUFFIX)


def numbers(bucket: Bucket, after: int = 0) -> AsyncIterator[int]:
    return buckets.numbers(bucket, FOLDER, SUFFIX, after)


async def load(bucket: Bucket, number: int, start: int = 0, size: int = MAX_SIZE) -> bytes:
    """Returns a segment, or a part of it. Raises ArchiveError if it is missing."""
    if (data := await bucket.get(name(number), start, min(size, MAX_SIZE))) is None:
        raise ArchiveError(f"{name(number)} is missing from the archive")
    return data


async def load_opening(bucket: Bucket, number: int) -> Opening:
    """Reads little more than the header. Raises ArchiveError if that does not verify."""
    data = await load(bucket, number, size=FIRST_READ)
    try:
        return opening(data if b"\n" in data else await load(bucket, number), number)
    except Broken as broken:
        raise ArchiveError(f"{name(number)}, {broken}") from None


def opening(data: bytes, number: int | None = None) -> Opening:
    """Verifies the header at the start of `data`, and that it is of this segment. Raises Broken."""
    line = data[: max(0, data.find(b"\n"))]
    record = parsed(line)
    if record.get("type") != HEADER.kind:
        raise Broken(1, "it is not a segment's header")
    if record.get("v") != VERSION:
        raise Broken(1, f"the segment has version {quoted(record.get('v'))}; this reads {VERSION}")
    try:
        header, signers = HEADER.verified(line, record)
    except ValueError as error:
        raise Broken(1, f"the header does not verify: {error}") from None
    if number not in (None, header.number):
        raise Broken(1, f"it is segment {header.number}: a segment was removed, repeated or moved")
    return Opening(header, signers, digest(line), len(line) + 1)


def receipts(data: bytes, opened: Opening) -> Iterator[Archived]:
    """Yields each receipt once its hash is verified. Raises Broken at the first line that differs."""
    rest, number = iter(data[opened.size :].split(b"\n")), 1
    for stretch in opened.header.chains:
        checkpoint = _checkpoint(stretch)
        is_covered = checkpoint.seq == stretch.last or checkpoint.signer in opened.signers
        expected = stretch.head
        for seq in range(stretch.last, stretch.first - 1, -1):
            line, number, which = next(rest, b""), number + 1, f"receipt {seq} of chain {stretch.chain}"
            if digest(line) != expected:
                cause = "was changed: its hash is not the signed one" if line else "is missing"
                raise Broken(number, f"{which} {cause if expected else 'was already false in the store'}")
            receipt = parsed(line)
            if (receipt.get("chain"), receipt.get("seq")) != (stretch.chain, seq):
                raise Broken(number, f"{which} belongs here, and this is not it")
            yield Archived(receipt, line, number, checkpoint.signer, () if is_covered else opened.signers)
            expected = str(receipt.get("prev"))
    if list(rest) != [b""]:
        raise Broken(number + 1, "the segment must end with the end of its last receipt's line")


def unverified(data: bytes) -> Iterator[dict[str, Any]]:
    """Yields what can be read as a receipt, as a query of the store would."""
    return filter(is_receipt, map(parsed, data.split(b"\n")[1:]))


def is_receipt(record: dict[str, Any]) -> bool:
    """Tells whether a record has a receipt's basic fields, since a chain's signer can sign any text."""
    return (type(record.get("at")), type(record.get("chain")), type(record.get("seq"))) == (int, str, int)


def parsed(line: bytes) -> dict[str, Any]:
    """Returns a line's JSON object, or an empty one."""
    try:
        orjson.dumps(record := orjson.loads(line))  # It refuses nesting that is too deep to print.
    except (ValueError, TypeError):
        return {}
    return record if isinstance(record, dict) else {}


def _checkpoint(stretch: Stretch) -> Checkpoint:
    which = f"the checkpoint of chain {quoted(stretch.chain)}"
    try:
        said = Checkpoint.verified(stretch.checkpoint)
    except ValueError as error:
        raise Broken(1, f"{which} does not verify: {error}") from None
    is_cut = said.seq > stretch.last
    if said.chain != stretch.chain or not (is_cut or (said.seq, said.head) == (stretch.last, stretch.head)):
        raise Broken(1, f"{which} does not cover its receipt {stretch.last}")
    return said
