"""The details of a `google.rpc.Status`, between protobuf and JSON."""

import base64
from contextlib import suppress
from typing import Any

from a2a_proxy.wire import exact_json
from a2a_proxy.wire.status import ERROR_INFO, PROXY_DOMAIN
from a2a_proxy.wire.translation import doubles
from a2a_proxy.wire.translation.model import Members

MAX_DETAILS = 2000  # bytes, since they travel as metadata

_PARSER_ERRORS = (ValueError, TypeError, KeyError, AttributeError, OverflowError, SystemError)
_TOO_LARGE = {"@type": ERROR_INFO, "reason": "DETAILS_TOO_LARGE", "domain": PROXY_DOMAIN}


def read(packed: bytes) -> list[Members]:
    """A detail of a type that is not known here has its bytes under `value`, in base64."""
    from google.protobuf import json_format, message

    try:
        details = _status().FromString(packed).details
    except message.DecodeError:
        return []
    found = []
    for detail in details:
        try:
            found.append(doubles.with_integers(json_format.MessageToDict(detail)))
        except (TypeError, ValueError, json_format.Error, message.DecodeError):
            found.append({"@type": detail.type_url, "value": base64.b64encode(detail.value).decode()})
    return found


def write(code: int, message: str, details: list[Members]) -> bytes:
    """What there is no room for is left out, and a last detail says so."""
    status = _status()(code=code, message=message)
    room, is_whole = MAX_DETAILS, True
    for detail in details:
        if len(exact_json.write(detail)) > room:
            detail, is_whole = {key: value for key, value in detail.items() if key != "metadata"}, False
        if (size := len(exact_json.write(detail))) > room:
            break
        room -= size
        _pack(detail, status.details.add())
    if not is_whole:
        _pack(_TOO_LARGE, status.details.add())
    return bytes(status.SerializeToString())


def _status() -> Any:
    """Importing the standard details makes their types known."""
    from google.protobuf import struct_pb2  # noqa: F401
    from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]  # noqa: F401

    return status_pb2.Status


def _pack(detail: Members, into: Any) -> None:
    """An `ErrorInfo` holds only text, so other values become JSON, as does a detail of an unknown type."""
    from google.protobuf import json_format

    if detail.get("@type") == ERROR_INFO and isinstance(metadata := detail.get("metadata"), dict):
        detail = detail | {"metadata": {doubles.as_unicode(k): _text(v) for k, v in metadata.items()}}
    with suppress(json_format.Error, *_PARSER_ERRORS):
        json_format.ParseDict(detail, into)
        return
    other = {"reason": "OTHER_DETAIL", "domain": PROXY_DOMAIN, "metadata": {"json": _text(detail)}}
    json_format.ParseDict({"@type": ERROR_INFO, **other}, into)


def _text(value: Any) -> str:
    return doubles.as_unicode(value) if isinstance(value, str) else exact_json.write(value).decode()
