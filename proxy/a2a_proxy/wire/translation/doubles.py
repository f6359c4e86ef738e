"""Fits arbitrary JSON to gRPC, where each number is a double and all text must be valid Unicode."""

import math
from decimal import Decimal, InvalidOperation
from typing import Any

from a2a_proxy.wire.exact_json import Number


def with_integers(value: Any) -> Any:
    """Returns what came from gRPC with each whole double as an integer, as JavaScript would write it."""
    if isinstance(value, dict):
        return {key: with_integers(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(with_integers, value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21 and repr(value) != "-0.0":
        return int(value)
    return value


def spelling(number: float) -> str:
    return number.text if isinstance(number, Number) else repr(number)


def nearest(number: float) -> float | None:
    """Returns None for a number beyond every double."""
    return double if math.isfinite(double := float(spelling(number))) else None


def fits(number: float) -> bool:
    """Tells whether the number is a double, or is how one is written, as 0.1 is.

    An integer must be exact, since it would come out with other digits.
    """
    if type(number) is float or (type(number) is int and abs(number) <= 2**53):
        return True
    if (double := nearest(number)) is None:
        return False
    if type(number) is int:
        return number == double
    try:
        return Decimal(spelling(number)) in (
            Decimal(double),
            Decimal(repr(double)),
            Decimal(f"{double:.17g}"),
        )
    except InvalidOperation:
        return False


def as_unicode(text: str) -> str:
    """Puts U+FFFD in place of each lone surrogate."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
