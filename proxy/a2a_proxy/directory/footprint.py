"""Estimates the memory that a fetched value takes. Parsed JSON can take 30 times as much as its text."""

from sys import getsizeof
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple


def footprint(*values: object) -> int:
    """Returns the bytes of the values and of all that their dicts, lists, tuples and structs hold."""
    size = 0
    level: list[Any] = [*values]
    while level:
        size += sum(map(getsizeof, level))
        below: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                below += item
                below += item.values()
            elif isinstance(item, (list, tuple)):
                below += item
            elif isinstance(item, Struct):
                below += astuple(item)
        level = below
    return size
