"""Presents a call's content in one form for every version and binding.

Parts are read only for rules and approvals. One that two agents could read differently is `Unreadable`.
"""

import re
from typing import Any, NamedTuple
from urllib.parse import unquote

from a2a_proxy.wire import strict_json
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.fields import folded
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Binding, Request

MAX_VALUES = 50_000
MAX_DEPTH = 100
WRAPPED = "data_part_compat"  # The SDKs mark with this a data part of 0.3 that stands for another value.

_KINDS = {"text": "text", "data": "data", "file": "file", "raw": "file", "url": "file"}
_JSON = re.compile(r'application/(?:[\w.-]+\+)?json\s*(?:;\s*charset="?utf-?8"?\s*)?', re.IGNORECASE)


class Unreadable(Exception):
    """Its text is the cause, and repeats nothing of the call."""


class _PartForm(NamedTuple):
    """How one version and binding writes a part. An agent ignores the members of any other."""

    contents: tuple[str, ...]
    of_a_file: dict[str, str]  # This maps each spelling of a file's members to ours.
    wraps_data: bool = False


_OF_V10 = _PartForm(
    ("text", "data", "raw", "url"),
    {"filename": "name", "mediaType": "media_type", "media_type": "media_type", "url": "url", "raw": "bytes"},
)
_NAMING = {"name": "name", "mimeType": "media_type", "mime_type": "media_type"}
_OF_V03 = _PartForm(("text", "data", "file"), {**_NAMING, "uri": "url", "bytes": "bytes"})
_OF_V03_PROTOBUF = _PartForm(
    _OF_V03.contents,
    {
        **_NAMING,
        "fileWithUri": "url",
        "file_with_uri": "url",
        "fileWithBytes": "bytes",
        "file_with_bytes": "bytes",
    },
    wraps_data=True,
)
_NAMES_A_FILE = {folded(name) for form in (_OF_V10, _OF_V03, _OF_V03_PROTOBUF) for name in form.of_a_file}


class Part(NamedTuple):
    kind: str  # This is `text`, `data` or `file`.
    value: Any  # For a file it has `name`, `media_type`, `url` and `bytes`, each as text.
    others: dict[str, Any]  # These are its remaining members, such as `metadata`.


def parts(call: Call) -> list[Part]:
    """Returns the parts of the call's message, or none if it has no message."""
    members = call.params[call.message.key] if call.message else {}
    written, form = members.get("parts"), _OF_V10 if call.version == V10 else _OF_V03
    if members.get("content") is not None:
        if call.version == V10 or call.binding is Binding.JSONRPC:
            raise Unreadable("the message has `content` where this version and binding have `parts`")
        written, form = members["content"], _OF_V03_PROTOBUF
    written = written or []
    if not isinstance(written, list) or not all(isinstance(part, dict) for part in written):
        raise Unreadable("the message's parts are not a list of objects")
    if len(written) > MAX_VALUES:
        raise Unreadable(f"the message has more than {MAX_VALUES} parts")
    return [_part(form, part) for part in written]


def file_summary(file: dict[str, str]) -> dict[str, Any]:
    """Returns a file with the size of its bytes in their place."""
    size = len(file["bytes"].rstrip("=")) * 3 // 4
    return {"name": file["name"], "media_type": file["media_type"], "url": file["url"], "size": size}


def plain_path(request: Request) -> str:
    """Returns what follows the service's URL, as it is routed: decoded, and without doubled slashes."""
    return re.sub("/+", "/", "/" + unquote(request.path))


def json_body(request: Request) -> Any:
    """Parses the body of a request that is not A2A. One without a body reads as an empty object.

    The type must be JSON's, since one body can be both a form and JSON, with another meaning as each.
    """
    if request.upgrade:
        raise Unreadable("the messages of a WebSocket are not read")
    if not request.body:
        return {}
    if "Content-Encoding" in request.headers or not _JSON.fullmatch(request.headers.get("Content-Type", "")):
        raise Unreadable("the body is not sent as uncompressed application/json in UTF-8")
    try:
        return strict_json.parse(request.body, MAX_DEPTH, MAX_VALUES)
    except Refusal:
        limits = f"at most {MAX_VALUES} values, {MAX_DEPTH} deep"
        raise Unreadable(f"the body is not JSON with each key once and {limits}") from None


def _part(form: _PartForm, part: dict[str, Any]) -> Part:
    """Reads one part of a message.

    Some SDKs write the members that a part does not use as null, and none reads a part that uses two.
    """
    if len(part) == 1 and type(text := part.get("text")) is str:
        return Part("text", text, {})
    present = [name for name in part if folded(name) in _KINDS]
    held = [name for name in present if part[name] is not None] or present
    if len(held) != 1 or (name := held[0]) not in form.contents:
        raise Unreadable(f"a part does not have exactly one of {', '.join(form.contents)}, spelled so")
    kind, value = _KINDS[name], part[name]
    if any(part[key] not in (kind, None) for key in part if folded(key) == "kind"):
        raise Unreadable("a part's `kind` is not that of its content")
    others = {key: each for key, each in part.items() if key != "kind" and key not in present}
    if kind == "data":
        return Part(kind, _data(form, part), others)
    if name == "file":
        file, unknown = _file(form, value)
        return Part(kind, file, others | ({"file": unknown} if unknown else {}))
    if kind == "file":
        return Part(kind, *_file(form, {name: value, **others}))
    if not isinstance(value, str):
        raise Unreadable("a part's text is not a string")
    return Part(kind, value, others)


def data_of(call: Call, part: dict[str, Any]) -> Any:
    """Returns the value of a data part in the answer to a call."""
    return _data(_form_of_answer(call), part)


def part_of(call: Call, part: dict[str, Any]) -> Part:
    """Reads one part of the answer to a call. Raises Unreadable."""
    return _part(_form_of_answer(call), part)


def _form_of_answer(call: Call) -> _PartForm:
    is_json = call.binding is Binding.JSONRPC
    return _OF_V10 if call.version == V10 else _OF_V03 if is_json else _OF_V03_PROTOBUF


def _data(form: _PartForm, part: dict[str, Any]) -> Any:
    """Returns a data part's value.

    A2A 0.3 wraps data once in its protobuf forms, and once more if it is not an object.
    """
    data, metadata = part["data"], part.get("metadata")
    if form is _OF_V10:
        return data
    if form.wraps_data and data != {}:
        data = _unwrapped(data, "data")
    if not (isinstance(metadata, dict) and metadata.get(WRAPPED)):
        return data
    if metadata[WRAPPED] is not True or isinstance(value := _unwrapped(data, "value"), dict):
        raise Unreadable(f"a data part has `{WRAPPED}` where no SDK writes it")
    return value


def _unwrapped(data: Any, name: str) -> Any:
    if not (isinstance(data, dict) and data.keys() == {name}):
        raise Unreadable(f"a data part's value is not wrapped in `{name}` alone, as its form has it")
    return data[name]


def _file(form: _PartForm, members: Any) -> tuple[dict[str, str], dict[str, Any]]:
    """Returns the members that A2A has for a file, and the rest."""
    if not isinstance(members, dict):
        raise Unreadable("a part's file is not an object")
    file, unknown = dict.fromkeys(form.of_a_file.values(), ""), {}
    for key, value in members.items():
        if folded(key) not in _NAMES_A_FILE:
            unknown[key] = value
        elif value is not None:
            if not (name := form.of_a_file.get(key)):
                raise Unreadable("a file has a member of another version or binding")
            if file[name] or not isinstance(value, str):
                raise Unreadable(f"a file's {name} is given twice, or is not a string")
            file[name] = value
    if file["url"] and file["bytes"]:
        raise Unreadable("a file has both bytes and a URL")
    return file, unknown
