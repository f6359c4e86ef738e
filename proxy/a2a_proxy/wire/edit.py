"""Changes a call's parameters, in whichever binding it came."""

from typing import Any

from msgspec.structs import replace

from a2a_proxy.wire import fields, query
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.splice import Patch, literal
from a2a_proxy.wire.traffic import Request


def with_message(call: Call, ids: dict[str, str], metadata: Patch) -> Request:
    """Returns the request with other ids and metadata keys in its message, if it has one."""
    if not (call.message and (ids or metadata)):
        return call.request
    members = call.params[call.message.key]
    patch: Patch = {fields.spelling(members, name): literal(value) for name, value in ids.items()}
    if metadata:
        patch["metadata"] = metadata
    return _patched(call, {call.message.key: patch})


def with_params(call: Call, values: dict[str, Any]) -> Request:
    """Returns the request with other top-level parameters. None removes one."""
    values = {fields.spelling(call.params, name): value for name, value in values.items()}
    if call.request.method == "GET":
        return replace(call.request, query=query.edited(call.request.query, values))
    return _patched(call, {name: None if value is None else literal(value) for name, value in values.items()})


def _patched(call: Call, patch: Patch) -> Request:
    return replace(call.request, body=CODECS[call.binding].patched_body(call.request, patch))
