"""Presents an answer or an event to interceptors, in one form for every version and binding."""

from collections.abc import Iterator
from typing import Any

from a2a_proxy.wire import exact_json
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.content import Unreadable, data_of
from a2a_proxy.wire.traffic import Binding

_LISTS = ("parts", "content", "contents")


def parsed_size(call: Call, body: bytes) -> int:
    """Estimates the most memory that `read` takes."""
    codec = CODECS[call.binding]
    return (codec if codec.is_a2a else CODECS[Binding.JSONRPC]).parsed_size(body, len(body))


def read(call: Call, body: bytes, status: int | None) -> tuple[Any, str, tuple[Any, ...]]:
    """Returns the parsed answer, the text of all its text parts, and the value of each data part.

    An error or a service's answer that is no JSON is all text. Raises Unreadable for any other, since a
    client may well read what cannot be parsed here.
    """
    codec = CODECS[call.binding]
    is_success = status is None or codec.succeeded(status)
    if not body or not (codec.has_url or is_success):  # The latter is a gRPC status.
        return None, "", ()
    try:
        document = codec.read_answer(call, body, exact=True) if codec.is_a2a else exact_json.parse(body)
    except (ValueError, RecursionError):
        if codec.is_a2a and is_success:
            raise Unreadable("it is not UTF-8, nests too deeply, or holds what JSON cannot") from None
        return None, body.decode(errors="replace"), ()
    parts = list(_parts(document))
    texts = [part["text"] for part in parts if part.get("text") is not None]
    if codec.is_a2a and not all(isinstance(text, str) for text in texts):
        raise Unreadable("a part's text is not a string")
    data = tuple(_data(call, part) for part in parts if part.get("data") is not None)
    return document, "\n".join(map(str, texts)), data


def _parts(document: Any) -> Iterator[dict[str, Any]]:
    """Yields the parts of every message and artifact, in order. MCP keeps its content in the same way."""
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, dict):
            for listed in (value[name] for name in _LISTS if isinstance(value.get(name), list)):
                for part in (each for each in listed if isinstance(each, dict)):
                    yield part
                    yield from [part["resource"]] if isinstance(part.get("resource"), dict) else []
            pending += reversed([each for name, each in value.items() if name not in (*_LISTS, "metadata")])


def _data(call: Call, part: dict[str, Any]) -> Any:
    try:
        return data_of(call, part)
    except Unreadable:
        return part["data"]
