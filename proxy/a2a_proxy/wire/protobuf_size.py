"""Counts a protobuf message's values before any is built. Two bytes can make an object."""

from contextlib import suppress
from typing import Any

_VARINT, _SIZED = 0, 2
_WIDTHS = {1: 8, 5: 4}


def exceeds(descriptor: Any, body: bytes, most: int) -> bool:
    """What is malformed is left to the parser."""
    count, todo = 0, [(descriptor, 0, len(body))] if len(body) > 2 * most else []
    with suppress(IndexError):
        while todo:
            descriptor, at, end = todo.pop()
            while at < end:
                if (count := count + 1) > most:
                    return True
                tag, at = _varint(body, at)
                number, kind = divmod(tag, 8)
                size, at = _varint(body, at) if kind in (_VARINT, _SIZED) else (0, at)
                if (
                    kind == _SIZED
                    and (field := descriptor.fields_by_number.get(number))
                    and field.message_type
                ):
                    todo.append((field.message_type, at, at + size))
                at += size if kind == _SIZED else _WIDTHS.get(kind, 0)
    return False


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while body[at] & 0x80 and shift < 63:
        value, shift, at = value | (body[at] & 0x7F) << shift, shift + 7, at + 1
    return value | body[at] << shift, at + 1
