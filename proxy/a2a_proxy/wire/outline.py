"""Reads only as much of a JSON answer as its outcome needs. A full parse can take 20 times its size."""

import json
from typing import Any

import msgspec
import orjson

from a2a_proxy.wire.outcome import CONTENT

_SMALL = 1 << 16
_DEEPEST = 5  # An outcome is no deeper than `result.task.status.message`.
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode  # Each value is a view of the body.


def parse(body: bytes) -> Any:
    """Returns the JSON value, with `...` for each large member that no outcome needs. Raises ValueError."""
    try:
        return orjson.loads(body) if len(body) <= _SMALL else _outline(body, _DEEPEST)
    except ValueError:
        return json.loads(body)  # An agent may send lone surrogates, and numbers past a double.


def _outline(text: bytes | msgspec.Raw, depth: int) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, member in _members(text).items():
        view = memoryview(member)
        if len(view) <= _SMALL:
            found[name] = orjson.loads(view)
        elif depth > 1 and name not in CONTENT and view[0] == ord("{"):
            found[name] = _outline(member, depth - 1)
        else:
            found[name] = ...
    return found
