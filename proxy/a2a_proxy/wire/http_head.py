"""Repairs a malformed but unambiguous HTTP response head, so that llhttp accepts it.

llhttp still does all the parsing. A connection whose answer needed this is never used again, so a
server that meant something else by it cannot leave bytes behind for the next caller.
"""

import re

MAX_HEAD = 256 * 1024

_END = re.compile(rb"\n\r?\n")
_FOLD = re.compile(rb"\r?\n[ \t]+")
_NEWLINE = re.compile(rb"\r?\n")
_INTERIM = re.compile(rb"HTTP/\S+ +1(?!01)")  # What follows a 101 is not HTTP.


class HeadTidier:
    """Takes the bytes of one answer as they come. What is no head, or too long a one, passes as it is."""

    __slots__ = ("_held", "_is_done", "has_changed")

    def __init__(self) -> None:
        self._held = bytearray()
        self._is_done = self.has_changed = False

    def feed(self, data: bytes | memoryview) -> bytes:
        if self._is_done:
            return bytes(data)
        held, heads = self._held, []
        searched = max(len(held) - 2, 0)
        held += data
        while held and not self._is_done:
            if held[0] in b"\r\n":
                del held[0]
            elif not b"HTTP/".startswith(held[:5]):
                self._is_done = True
            elif end := _END.search(held, searched):
                head = bytes(held[: end.end()])
                del held[: end.end()]
                heads.append(_tidied(head))
                self.has_changed |= heads[-1] != head
                self._is_done, searched = not _INTERIM.match(head), 0
            elif len(held) > MAX_HEAD:
                self._is_done = True
            else:
                break
        if self._is_done:
            heads.append(bytes(held))
            held.clear()
        return b"".join(heads)


def _tidied(head: bytes) -> bytes:
    """Mends bare LFs, folded lines, space before a colon, and a length that is stated more than once."""
    status, *fields = _NEWLINE.split(_FOLD.sub(b" ", head))[:-2]
    lines, lengths = [status], set()
    for field in fields:
        name, colon, value = field.partition(b":")
        name = name.rstrip(b" \t")
        if name.lower() != b"content-length":
            lines.append(name + colon + value)
            continue
        for length in value.split(b","):
            if length.strip() not in lengths:  # Two that differ both stay, and llhttp refuses them.
                lengths.add(length.strip())
                lines.append(name + colon + length)
    return b"\r\n".join([*lines, b"", b""])
