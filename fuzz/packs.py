"""An archive's packs and indexes. An input is tried as either, and as a body to keep.

A pack is intact only as it was written, and gives back any body. Merging indexes loses no entry.
"""

from collections.abc import Iterator
from contextlib import suppress

from a2a_proxy.archive import index, packs
from a2a_proxy.archive.packs import Item, PackHeader, Pointer

HEADER = PackHeader("bodies", packs.VERSION, 1)
PACK = packs.written(
    HEADER, [Item(1, "request", b'{"a":1}\n'), Item(1, "event", b""), Item(2, "dropped", b"")]
)
LABEL, INDEX = index.label("task", "t1"), index.of_segment(7, [{"at": 1, "task": "t1", "user": "ann"}])


def seeds() -> Iterator[bytes]:
    yield from (PACK, INDEX, b"20260101T000000Z-0123456789ab/1-2/3")
    ending = index.TABLE_SIZE - 4
    yield INDEX[:ending] + (len(INDEX) - 1).to_bytes(4) + INDEX[ending + 4 : -1]  # Its last entry is cut.


def check(data: bytes) -> None:
    assert packs.is_intact(data) == (data == PACK)
    for stored in _items(data):
        assert stored.data in data
    kept = [Item(1, "answer", data), Item(2, "event", b"next")]
    assert _items(packs.written(HEADER, kept)) == kept
    with suppress(ValueError):
        pointer = Pointer.parse(data.decode())
        assert Pointer.parse(str(pointer)) == pointer and ".." not in packs.name(
            pointer.writer, pointer.first
        )

    try:
        parts = index.parts(data, len(data))
    except ValueError:
        return
    both = index.merged([data, INDEX])
    merged = index.parts(both, len(both))
    assert (LABEL, 7) in index.having([LABEL], both[merged[LABEL[0]]])
    assert list(index.times(both[merged[index.TIMES]])) == [*index.times(data[parts[index.TIMES]]), (7, 1, 1)]


def _items(data: bytes) -> list[Item]:
    try:
        return list(packs.items(data))
    except ValueError:
        return []
