"""Changes members of a JSON object and leaves every other byte as it was.

Parsing and writing again would respell numbers and strings, which signatures and agents can notice.
"""

import json
import re
from typing import Any

Patch = dict[str, "Patch | bytes | None"]  # for each key: a patch of that member, its new JSON, or removal

_KEY = re.compile(r'[\s,]*("(?:[^"\\]++|\\.)*+")\s*:\s*', re.ASCII)
_SKIP = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len)  # finds where a value ends
_ENCODER = json.JSONEncoder(separators=(",", ":"))
_Pieces = list[bytes | memoryview]


def literal(value: Any) -> bytes:
    """Writes a value as compact JSON."""
    return _ENCODER.encode(value).encode()


def apply(body: bytes, patch: Patch) -> bytes:
    """Returns the patched body. `body` is a valid JSON object, and the patch's keys are ASCII."""
    text = body.decode("latin-1")  # so that an index in the text is an index in the bytes
    start = text.index("{")
    pieces: _Pieces = [body[:start]]
    end = _patch_object(text, memoryview(body), start, patch, pieces)
    del text
    return b"".join([*pieces, body[end:]])


def _patch_object(text: str, body: memoryview, start: int, patch: Patch, out: _Pieces) -> int:
    """Writes the object that starts at `start`, and returns where it ended."""
    left, is_empty = dict(patch), True
    copied, at = start, start + 1  # What lies between these two is kept, and is yet to be written.
    while member := _KEY.match(text, at):
        key, value_at = member[1], member.end()
        key = json.loads(key) if "\\" in key else key[1:-1]
        if is_empty and at > start + 1:  # The members before it were removed, so its comma goes too.
            copied = member.start(1)
        if key not in left:
            at, is_empty = _SKIP.raw_decode(text, value_at)[1], False
            continue
        change = left.pop(key)
        out.append(body[copied : at if change is None else value_at])
        if isinstance(change, dict) and text[value_at] == "{":
            at = _patch_object(text, body, value_at, change, out)
        else:
            at = _SKIP.raw_decode(text, value_at)[1]
            out.append(b"" if change is None else _written(change))
        copied, is_empty = at, is_empty and change is None
    out.append(body[copied:at])
    if left and (added := _written(left)[1:-1]):
        out.append(added if is_empty else b"," + added)
    end = text.index("}", at) + 1
    out.append(body[at:end])
    return end


def _written(change: Patch | bytes) -> bytes:
    if isinstance(change, bytes):
        return change
    members = [b'"%b":%b' % (key.encode(), _written(new)) for key, new in change.items() if new is not None]
    return b"{%b}" % b",".join(members)
