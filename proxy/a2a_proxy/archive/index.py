"""The format of an index, which says which segments mention an id, and which times each one covers.

It is a table of offsets, 256 bins of entries, and then each segment's times. A label's first byte chooses its
bin, so a search reads the table and one bin, and indexes are merged by joining their bins.
"""

import struct
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from a2a_proxy.receipts.lines import MAX_NUMBER

# These are a filter's fields that are indexed, each with the receipt's. A search takes the first that it has.
FIELDS = {"request": "request_id"} | {name: name for name in ("task", "context", "txn", "user", "caller")}
_READ = ("at", *FIELDS.values())

MAGIC = b"a2a index 1\n"
TIMES = 256  # This is the number of the part that follows the bins.
_TABLE = struct.Struct(f">{len(MAGIC)}s{TIMES + 2}I")
_ENTRY = struct.Struct(">8sI")  # a label, and the number of a segment that has it
_TIMES = struct.Struct(">IQQ")
TABLE_SIZE = _TABLE.size


class Times(NamedTuple):
    """The `at` of a segment's oldest and newest receipts."""

    number: int
    since: int
    until: int


def label(field: str, value: str) -> bytes:
    """Returns the hash under which an id is indexed.

    It is short and ignores letter case and outer spaces, so a reader must still compare the id itself.
    """
    text = f"{field} {value.strip().lower()}"
    return blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()


def indexed_part(receipt: Mapping[str, Any]) -> dict[str, Any]:
    """Returns all that `of_segment` reads of a receipt."""
    return {field: receipt[field] for field in _READ if field in receipt}


def of_segment(number: int, receipts: Iterable[Mapping[str, Any]]) -> bytes:
    named: set[tuple[str, str]] = set()
    times = []
    for receipt in receipts:
        named.update((name, str(receipt[field])) for name, field in FIELDS.items() if field in receipt)
        times.append(min(max(0, receipt["at"]), MAX_NUMBER))
    bins = [b""] * TIMES
    for each in sorted({label(*name) for name in named}):
        bins[each[0]] += _ENTRY.pack(each, number)
    return _joined([*bins, _TIMES.pack(number, min(times, default=0), max(times, default=0))])


def merged(indexes: Sequence[bytes]) -> bytes:
    """Merges indexes into one.

    `indexes` are in the order of their segments. Raises ValueError for one that is damaged.
    """
    tables = [(memoryview(each), parts(each, len(each))) for each in indexes]
    return _joined([b"".join(data[table[part]] for data, table in tables) for part in range(TIMES + 1)])


def parts(table: bytes, size: int) -> list[slice]:
    """Returns where each part is, given the start of an index and its whole size. Raises ValueError."""
    magic, *offsets = _TABLE.unpack_from(table) if len(table) >= TABLE_SIZE else (b"",)
    sizes = (end - start for start, end in pairwise(offsets))
    # A part that ends within an entry would shift the entries of each index that is merged after it.
    is_whole = all(each >= 0 and not each % entry_size(part) for part, each in enumerate(sizes))
    if magic != MAGIC or not is_whole or offsets[-1] != size:
        raise ValueError("it is no index of this version, or is damaged")
    return [slice(start, end) for start, end in pairwise(offsets)]


def having(wanted: Container[bytes], entries: bytes) -> Iterator[tuple[bytes, int]]:
    """Yields each wanted label in a bin, with the number of a segment that has it."""
    whole = entries[: len(entries) - len(entries) % _ENTRY.size]
    return (entry for entry in _ENTRY.iter_unpack(whole) if entry[0] in wanted)


def entry_size(part: int) -> int:
    return (_TIMES if part == TIMES else _ENTRY).size


def times(part: bytes) -> Iterator[Times]:
    return map(Times._make, _TIMES.iter_unpack(part[: len(part) - len(part) % _TIMES.size]))


def _joined(pieces: list[bytes]) -> bytes:
    return b"".join([_TABLE.pack(MAGIC, *accumulate(map(len, pieces), initial=TABLE_SIZE)), *pieces])
