"""Receipt exports. An input is tried as an export, and as a receipt that its proxy has signed.

No export but the written one verifies, and whatever is wrong is reported with its line.
"""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import orjson

from a2a_proxy.receipts import evidence
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.receipts.reading import Broken
from a2a_proxy.receipts.verifier import verify
from fuzz.jws import ALICE

LINES = Path(__file__).with_name("export.jsonl").read_bytes().splitlines()


def seeds() -> Iterator[bytes]:
    yield b"\n".join(LINES) + b"\n"
    yield from (line for line in LINES if line.startswith(b'{"type":"receipt"'))


def check(data: bytes) -> None:
    try:
        verify(io.BytesIO(data))
    except Broken as broken:
        assert 1 <= broken.line <= data.count(b"\n") + 2
        assert broken.cause.isprintable()
    else:
        lines = [line.strip() for line in data.removeprefix(b"\xef\xbb\xbf").split(b"\n") if line.strip()]
        assert lines == LINES
    with suppress(ValueError):
        if isinstance(receipt := orjson.loads(data), dict):
            evidence.check(receipt, Signer.of(ALICE), Counter())
