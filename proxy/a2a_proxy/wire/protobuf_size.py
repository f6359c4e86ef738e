"""Measures a protobuf message before parsing it, since two bytes can expand into a whole object."""

from contextlib import suppress
from functools import cache
from typing import Any

from a2a_proxy.wire.refusal import too_deep, too_many_values

_VARINT, _SIZED = 0, 2
_WIDTHS = {1: 8, 5: 4}


def check(descriptor: Any, body: bytes, max_depth: int, max_values: int) -> None:
    """Raises TOO_LARGE past a limit. Depth is that of the message's JSON form.

    What is malformed is left to the parser.
    """
    count, todo = 0, [(descriptor, 0, len(body), 1)]
    while todo:
        descriptor, at, end, depth = todo.pop()
        if depth > max_depth:
            raise too_deep(max_depth)
        nested = _message_fields(descriptor)
        with suppress(IndexError):  # Bytes inside an unknown group need not be a message.
            while at < end:
                if (count := count + 1) > max_values:
                    raise too_many_values(max_values)
                tag, at = _varint(body, at)
                number, kind = divmod(tag, 8)
                size, at = _varint(body, at) if kind in (_VARINT, _SIZED) else (0, at)
                if kind == _SIZED and number in nested:
                    inner, levels = nested[number]
                    todo.append((inner, at, at + size, depth + levels))
                at += size if kind == _SIZED else _WIDTHS.get(kind, 0)


@cache
def _message_fields(descriptor: Any) -> dict[int, tuple[Any, int]]:
    """Gives the type of each field that holds a message, and the levels of JSON that lead into it."""
    return {
        field.number: (field.message_type, _levels(field))
        for field in descriptor.fields
        if field.message_type
    }


def _levels(field: Any) -> int:
    """Returns the levels of JSON nesting that a field adds.

    Of the well-known types only `Struct` and `ListValue` are containers in JSON.
    """
    inner = field.message_type
    is_repeated = field.default_value == []  # Protobuf 5 and 7 have no attribute for this in common.
    in_array = is_repeated and not _is_well_known(field.containing_type)
    return int(in_array) + (inner.name in ("Struct", "ListValue") or not _is_well_known(inner))


def _is_well_known(descriptor: Any) -> bool:
    return bool(descriptor.full_name.startswith("google.protobuf."))


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while body[at] & 0x80 and shift < 63:
        value, shift, at = value | (body[at] & 0x7F) << shift, shift + 7, at + 1
    return value | body[at] << shift, at + 1
