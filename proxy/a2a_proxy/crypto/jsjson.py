"""JavaScript's `JSON.stringify(JSON.parse(text))`, which Aletheia hashes and no Python library writes.

It differs from `json.dumps` in three ways: array-index keys come first, every number is a double in
JavaScript's spelling, and lone surrogates are escaped.
"""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from hashlib import sha256
from json.encoder import encode_basestring
from typing import Any

import orjson

from a2a_proxy.wire.text import is_unicode

_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_MAX_INDEX = 2**32 - 2
_SLICE = 1 << 16  # a file part is escaped piece by piece, never copied whole
_FEW = 4


def stringify(value: Any) -> bytes:
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, float):
        return _number(value).encode()
    pieces: list[bytes] = []
    _write(value, pieces.append)
    return b"".join(pieces)


def sha256_hex(value: Any) -> str:
    if _is_short_text(value):
        return sha256(orjson.dumps(value)).hexdigest()
    hasher = sha256()
    _write(value, hasher.update)
    return hasher.hexdigest()


def _is_short_text(parts: Any) -> bool:
    """Tells whether the value is a few flat objects of short text, which orjson writes as JavaScript does."""
    if not isinstance(parts, list) or len(parts) > _FEW:
        return False
    for part in parts:
        if not isinstance(part, dict) or len(part) > _FEW:
            return False
        for key, member in part.items():
            is_short = isinstance(member, str) and len(key) + len(member) <= _SLICE
            if key.isdigit() or not (is_short and is_unicode(key + member)):
                return False
    return True


def _write(value: Any, out: Callable[[bytes], None]) -> None:
    if isinstance(value, str):
        _write_string(value, out)
    elif isinstance(value, dict):
        before = b"{"
        for key in _ordered(value):
            out(before + _string(key) + b":")
            _write(value[key], out)
            before = b","
        out(b"}" if value else b"{}")
    elif isinstance(value, list):
        before = b"["
        for item in value:
            out(before)
            _write(item, out)
            before = b","
        out(b"]" if value else b"[]")
    elif value is None or isinstance(value, bool):
        out(b"null" if value is None else b"true" if value else b"false")
    else:
        out(_number(value).encode())


def _ordered(members: dict[str, Any]) -> list[str]:
    indexes = [key for key in members if key.isdigit() and _INDEX.fullmatch(key) and int(key) <= _MAX_INDEX]
    return list({**dict.fromkeys(sorted(indexes, key=int)), **members}) if indexes else list(members)


def _write_string(text: str, out: Callable[[bytes], None]) -> None:
    if len(text) <= _SLICE:
        out(_string(text))
        return
    out(b'"')
    for start in range(0, len(text), _SLICE):
        out(_string(text[start : start + _SLICE])[1:-1])
    out(b'"')


def _string(text: str) -> bytes:
    return encode_basestring(text).encode(errors="backslashreplace")  # which spells a surrogate `\udXXX`


def _number(value: float) -> str:
    """Implements ECMA-262 Number::toString. Python's `repr` gives the same digits in another layout."""
    try:
        double = float(value)
    except OverflowError:
        return "null"
    if not math.isfinite(double):
        return "null"
    if double == 0:
        return "0"
    text = repr(double)
    if "e" not in text:
        return text.removesuffix(".0")
    if 1e-6 <= abs(double) < 1e21:
        return format(Decimal(text), "f")
    digits, _, exponent = text.partition("e")
    return f"{digits}e{int(exponent):+d}"
