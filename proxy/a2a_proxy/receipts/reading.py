"""Reads the lines of an export, or of a file of checkpoints, one at a time."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import orjson

from a2a_proxy.receipts.display import printable
from a2a_proxy.receipts.export import chain_line
from a2a_proxy.receipts.lines import Checkpoint

MAX_LINE = 16 << 20
MAX_MANIFEST = 1 << 30  # It lists every chain, in about 110 bytes each.


class Broken(Exception):
    """A file that does not verify, the first line that shows it, and any further places that do."""

    def __init__(self, line: int, cause: str, further: Sequence["Broken"] = (), unlisted: int = 0) -> None:
        super().__init__("\n".join([f"line {line}: {printable(cause)}", *map(str, further)]))
        self.further, self.unlisted = further, unlisted
        self.line = line
        self.cause = cause


class Line(NamedTuple):
    number: int
    text: bytes
    record: dict[str, Any]


def read(file: BinaryIO, on_broken: Callable[[Broken], None] | None = None) -> Iterator[Line]:
    """Yields a file's lines without what an editor may add: a BOM, CR, outer spaces and blank lines.

    With `on_broken`, a line that is no JSON object is reported to that and skipped.
    """
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE + 1), b""), 1):
        longest = MAX_MANIFEST if raw.startswith(b'{"type":"manifest"') else MAX_LINE
        if len(raw) > MAX_LINE and not raw.endswith(b"\n"):
            raw += file.readline(longest - MAX_LINE)
        if len(raw) > longest:
            raise Broken(number, f"it is longer than {longest >> 20} MiB")
        if number == 1 and raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise Broken(number, "the file is in UTF-16; save it as UTF-8")
        if text := (raw.removeprefix(codecs.BOM_UTF8) if number == 1 else raw).strip():
            try:
                yield Line(number, text, _record(number, text, raw.endswith(b"\n")))
            except Broken as broken:
                if on_broken is None:
                    raise
                on_broken(broken)


def checkpoint(line: Line) -> Checkpoint:
    """Verifies a `chain` line."""
    try:
        said = Checkpoint.verified(line.record.get("checkpoint"))
    except ValueError as error:
        raise Broken(line.number, f"the checkpoint does not verify: {error}") from None
    if line.text != chain_line(said.chain, line.record["checkpoint"].encode()):
        raise Broken(line.number, "it was changed: it differs from what its checkpoint says")
    return said


def checkpoints(file: BinaryIO) -> list[Checkpoint]:
    """Reads the checkpoints in an export, or in the output of one or more runs of `receipts checkpoint`."""
    found = [checkpoint(line) for line in read(file) if line.record.get("type") == "chain"]
    if not found:
        raise Broken(1, "the file holds no checkpoint; `a2a-proxy receipts checkpoint` prints them")
    return found


def _record(number: int, text: bytes, ended: bool) -> dict[str, Any]:
    try:
        record = orjson.loads(text)
        orjson.dumps(record)  # refuses nesting that is too deep to quote in a message
    except (ValueError, TypeError):
        raise Broken(number, "it is not JSON" + ("" if ended else "; the file may have been cut")) from None
    if not isinstance(record, dict):
        raise Broken(number, "it is not a JSON object")
    return record
