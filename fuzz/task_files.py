"""A task's file. An input is tried as the file, and as lines that a dishonest proxy has signed.

No file but the written one verifies. Whatever is signed is shown as plain text, and a message that passes for
signed is one that its parties said.
"""

import io
from collections.abc import Iterator

from a2a_proxy.crypto.encoding import digest
from a2a_proxy.receipts.conversation import calls, display, task_file
from a2a_proxy.receipts.conversation.holding import Holding
from a2a_proxy.receipts.known_keys import KnownKeys
from a2a_proxy.receipts.reading import Broken
from a2a_proxy.wire.text import escaped
from fuzz.jws import ALICE
from fuzz.segments import ARCHIVE

_LINES = (ARCHIVE / "task.jsonl").read_bytes().splitlines()
_ENDS = [place for place, line in enumerate(_LINES, 1) if line.startswith(b'{"type":"receipt"')]
FIRST_CALL = _LINES[1 : _ENDS[0]]


def seeds() -> Iterator[bytes]:
    yield from (b"\n".join(FIRST_CALL), _file(FIRST_CALL))


def check(data: bytes) -> None:
    lines = [line.strip() for line in data.removeprefix(b"\xef\xbb\xbf").split(b"\n") if line.strip()]
    assert (_signed_texts(data) is not None) == (lines == _file(FIRST_CALL).splitlines())
    assert set(_signed_texts(_file(lines)) or ()) <= {"ask", "What else?"}


def _file(lines: list[bytes]) -> bytes:
    header = task_file.TaskHeader(v=task_file.VERSION, at=1, selection={}, lines=list(map(digest, lines)))
    return b"\n".join([task_file.HEADER.sign(header, [ALICE]), *lines])


def _signed_texts(data: bytes) -> list[str] | None:
    keys = KnownKeys()
    try:
        file = task_file.read(io.BytesIO(data), (), keys, Holding())
    except Broken as broken:
        assert 1 <= broken.line <= data.count(b"\n") + 2 and broken.cause.isprintable()
        return None
    items = calls.conversation(receipts := calls.checked(file.receipts, keys))
    assert all(escaped(line) == line for line in display.as_text(items, receipts, 80))
    said = (item.to_json() for item in items)
    return [
        part["text"] for each in said if each.get("verdict") == "signed" for part in each.get("parts", ())
    ]
