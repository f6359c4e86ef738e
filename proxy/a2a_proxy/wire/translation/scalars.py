"""Reads each scalar type as leniently as agents do, and writes it in the form that all of them accept.

A reader raises ValueError with what the value should have been.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from a2a_proxy.wire.translation import model

_BASE64 = re.compile(r"[A-Za-z0-9+/]*+={0,2}")
_TO_STANDARD = str.maketrans("-_", "+/", " \t\r\n")
_INTEGER = re.compile(r"-?[0-9]{1,10}")
_FRACTION = re.compile(r"[.,]([0-9]{1,9})")


def is_base64(text: str) -> bool:
    return len(text) % 4 == 0 and _BASE64.fullmatch(text) is not None


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("must be text")
    return value


def _id(value: Any) -> str:
    return str(value) if type(value) is int else _string(value)


def _bool(value: Any) -> bool:
    """A query has it as text."""
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    raise ValueError("must be true or false")


def _int32(value: Any) -> int:
    if (isinstance(value, str) and _INTEGER.fullmatch(value)) or (
        isinstance(value, float) and value.is_integer()
    ):
        value = int(value)
    if type(value) is not int or not -(2**31) <= value < 2**31:
        raise ValueError("must be a whole number of 32 bits")
    return value


def _bytes(value: Any) -> str:
    """1.0 also takes the URL-safe alphabet and no padding, which agents of 0.3 would misread."""
    if is_base64(text := _string(value)):
        return text
    text = text.translate(_TO_STANDARD).rstrip("=")
    if not is_base64(text := text + "=" * (-len(text) % 4)):
        raise ValueError("must be base64")
    return text


def _timestamp(value: Any) -> str:
    """Gives it in UTC, which is also what a time without a zone is taken for."""
    try:
        moment = datetime.fromisoformat(_string(value).upper())
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise ValueError("must be a time in ISO 8601") from None
    fraction = _FRACTION.search(value)
    return f"{moment.isoformat()[:19]}{f'.{fraction[1]}' if fraction else ''}Z"


def _enum(name: str, value: Any) -> str:
    if isinstance(value, str) and _INTEGER.fullmatch(value):
        value = int(value)
    if type(value) not in (str, int) or value not in (known := model.enum_values(name)):
        raise ValueError(f"is no {name} of A2A 0.3 or 1.0")
    return known[value]


def _struct(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("must be an object")
    return value


READERS: dict[str, Callable[[Any], Any]] = {
    "string": _string,
    "id": _id,
    "bool": _bool,
    "int32": _int32,
    "bytes": _bytes,
    "Timestamp": _timestamp,
    "Role": partial(_enum, "Role"),
    "TaskState": partial(_enum, "TaskState"),
    "Struct": _struct,
    "Value": lambda value: value,
}
