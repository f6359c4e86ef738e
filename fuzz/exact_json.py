"""The two readers of agents' JSON, against the standard library's.

One writes back every number as it was spelled, and the other reads the same values.
"""

import json
from collections.abc import Iterator

from a2a_proxy.wire import exact_json, outline


def seeds() -> Iterator[bytes]:
    yield b'{"a":[1.0,1.10,-0,-0.0,1E5,1e999,12345678901234567890123,0.1],"b":"\\ud800 \xe2\x80\xa8"}'
    yield b'\xef\xbb\xbf {"result":{"task":{"id":"t1","n":NaN}},"c":-0 }'
    yield b"-0"


def check(data: bytes) -> None:
    try:
        value = exact_json.parse(data)
        written = exact_json.for_event(exact_json.write(value))
        spelled = _spelled(data)
    except (ValueError, RecursionError):
        return
    assert len(written.decode().splitlines()) == 1
    assert _spelled(written) == spelled
    assert _texts(outline.parse(data)) == _texts(value)


def _spelled(data: bytes) -> object:
    def number(text: str) -> tuple[str]:
        return (text,)

    text = data.decode("utf-8-sig")
    return json.loads(text, parse_float=number, parse_int=number, parse_constant=number)


def _texts(value: object) -> object:
    """Returns the value without its numbers, which an outline may round."""
    if isinstance(value, dict):
        return {key: _texts(member) for key, member in value.items()}
    return list(map(_texts, value)) if isinstance(value, list) else isinstance(value, str) and value
