"""Reads a segment that was copied out of its archive, and may have been saved by an editor."""

import codecs
import io
import re
from typing import Any, BinaryIO

from a2a_proxy.archive import segments
from a2a_proxy.receipts.reading import Broken

_START = re.compile(rb'\s*\{"type":"([a-z]+)"')


def recognized(file: BinaryIO) -> tuple[str, BinaryIO]:
    """Returns the `type` of a file's first line, and the file from its start, even if it is a pipe."""
    start = file.read(1024)
    found = _START.match(start.removeprefix(codecs.BOM_UTF8))
    return found[1].decode() if found else "", io.BufferedReader(_Rewound(start, file), 1 << 16)


def read(file: BinaryIO) -> bytes:
    """Returns it without a BOM, CRs, space at the ends of lines and blank lines. Raises Broken."""
    if len(data := file.read(segments.MAX_SIZE + 1)) > segments.MAX_SIZE:
        raise Broken(1, f"it is larger than any segment, which has at most {segments.MAX_SIZE >> 20} MiB")
    stripped = (line.strip() for line in io.BytesIO(data.removeprefix(codecs.BOM_UTF8)))
    return b"".join(line + b"\n" for line in stripped if line)


class _Rewound(io.RawIOBase):
    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._start.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
