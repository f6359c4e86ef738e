"""An archive's segments. An input is tried as a segment, and as a header that its proxy has signed.

No segment but the written one verifies, and no header vouches for a receipt that its checkpoint does not.
"""

import io
from collections.abc import Iterator
from pathlib import Path

from a2a_proxy.archive import index, segment_file, segments
from a2a_proxy.receipts.reading import Broken
from fuzz.signing import signed

ARCHIVE = Path(__file__).parents[1] / "tests/formats/archive-1"
SEGMENT = (ARCHIVE / segments.name(2)).read_bytes()
HEADER, _, RECEIPTS = SEGMENT.partition(b"\n")


def seeds() -> Iterator[bytes]:
    yield SEGMENT
    yield HEADER.rpartition(b',"signers":')[0] + b"}"


def check(data: bytes) -> None:
    tidied = segment_file.read(io.BytesIO(data))
    assert (_verified(tidied) is not None) == (tidied == SEGMENT)
    assert _verified(signed(segments.HEADER, data) + b"\n" + RECEIPTS) in (None, RECEIPTS.splitlines())
    written = index.of_segment(1, segments.unverified(data))
    assert index.merged([written]) == written


def _verified(data: bytes) -> list[bytes] | None:
    try:
        return [each.line for each in segments.receipts(data, segments.opening(data))]
    except Broken as broken:
        assert 1 <= broken.line <= data.count(b"\n") + 2 and broken.cause.isprintable()
        return None
