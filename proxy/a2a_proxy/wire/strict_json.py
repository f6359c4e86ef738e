"""Parses JSON, and refuses what parsers could read differently. Lone surrogates and big numbers are kept."""

import json
from itertools import accumulate
from typing import Any, NoReturn

from a2a_proxy.wire.refusal import (
    INVALID_REQUEST,
    PARSE_ERROR,
    Refusal,
    malformed,
    quoted,
    too_deep,
    too_many_values,
)

_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_SLICE = 1 << 16  # Cut at each quote, a whole body would take many times its size.


def parse(body: bytes, max_depth: int, max_values: int) -> Any:
    check_size(body, max_depth, max_values)
    try:
        return _DECODER.decode(body.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError:
        raise malformed("the body is not UTF-8; send UTF-8 JSON", PARSE_ERROR) from None
    except json.JSONDecodeError as error:
        raise malformed(f"the body is not UTF-8 JSON: {error}", PARSE_ERROR) from None


def check_size(body: bytes, max_depth: int, max_values: int) -> None:
    """Counts before anything is built. Most bodies pass on a count that includes the text of strings."""
    has_few_values = len(body) < max_values or body.count(b",") + max_depth < max_values
    if has_few_values and body.count(b"{") + body.count(b"[") <= max_depth:
        return
    text = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    depth = quotes = commas = brackets = 0
    for start in range(0, len(text), _SLICE):
        pieces = text[start : start + _SLICE].split(b'"')
        skeleton = b"".join(pieces[quotes % 2 :: 2])
        steps = map(_STEP.__getitem__, skeleton.translate(None, _NOT_BRACKETS))
        depths = list(accumulate(steps, initial=depth))
        if max(depths) > max_depth:
            raise too_deep(max_depth)
        depth, quotes = depths[-1], quotes + len(pieces) - 1
        commas, brackets = commas + skeleton.count(b","), brackets + len(depths) - 1
        if commas + brackets // 2 > max_values or quotes > 4 * max_values + 4:  # A value may have a key.
            raise too_many_values(max_values)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    repeated = next(key for key, _ in pairs if members.pop(key, members) is members)
    raise _duplicate(repeated)


def _duplicate(key: str) -> Refusal:
    """Returns the refusal for a duplicate key.

    Only its sender is told the key, which may be content of a data part.
    """
    refusal = malformed(f"duplicate key {quoted(key)}; send each key once", INVALID_REQUEST)
    refusal.for_log = "the body has a duplicate key; send each key once"
    return refusal


def _integer(digits: str) -> float:
    return int(digits) if len(digits) < 100 else float(digits)  # int() takes quadratic time


def _constant(name: str) -> NoReturn:
    raise malformed(f"{name} is not JSON; send a number or null", PARSE_ERROR)


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer, parse_constant=_constant)
