"""Reads and writes JSON without loss: each number keeps its spelling, and lone surrogates stay."""

import json
import re
from typing import Any, Self

import msgspec

_MINUS_ZERO = re.compile(rb"-0(?:[\s,\]}]|\Z)")  # msgspec reads this as 0.
_LINE_BREAKS = {char.encode(): b"\\u%04x" % ord(char) for char in "\x85\u2028\u2029"}


class Number(float):
    """A number that neither an `int` nor a `float` would spell as its sender did."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def parse(body: bytes) -> Any:
    """Raises ValueError."""
    if not _MINUS_ZERO.search(body):
        try:
            return _decode(body)
        except ValueError:
            pass  # It may have a byte order mark, a lone surrogate or NaN, all of which agents send.
    text = body.decode("utf-8-sig", "surrogatepass")  # Values are counted in UTF-8, so no other will do.
    return json.loads(text, parse_float=_fraction, parse_int=_integer, parse_constant=Number)


def write(value: Any) -> bytes:
    """Writes one line."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        pieces: list[str] = []
        _write_escaped(value, pieces)
        return "".join(pieces).encode()


def for_event(data: bytes) -> bytes:
    """Escapes the other characters at which some clients split an event's lines."""
    if not data.isascii():
        for char, escape in _LINE_BREAKS.items():
            data = data.replace(char, escape)
    return data


def _fraction(text: str) -> float:
    return number if "e" not in text and repr(number := float(text)) == text else Number(text)


def _integer(text: str) -> float:
    return int(text) if len(text) < 100 and text != "-0" else Number(text)


def _write_escaped(value: Any, out: list[str]) -> None:
    """Writes a value as ASCII JSON.

    The standard library escapes lone surrogates, but has no way to spell a number.
    """
    if isinstance(value, dict):
        out.append("{")
        for index, (key, member) in enumerate(value.items()):
            out.append(f"{',' if index else ''}{json.dumps(key)}:")
            _write_escaped(member, out)
        out.append("}")
    elif isinstance(value, list):
        out.append("[")
        for index, item in enumerate(value):
            out.append("," if index else "")
            _write_escaped(item, out)
        out.append("]")
    else:
        out.append(value.text if isinstance(value, Number) else json.dumps(value))


_decode = msgspec.json.Decoder(float_hook=_fraction).decode
_encode = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(number.text)).encode
