"""Changes a call's parameters, in whichever binding it came."""

import json
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote_plus

from a2a_proxy.wire import fields, protobuf, splice
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.splice import Patch
from a2a_proxy.wire.traffic import Binding, Request


def literal(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def with_message(call: Call, ids: dict[str, str], metadata: Patch) -> Request:
    """The request with other ids and metadata keys in its message."""
    assert call.message
    members = call.params[call.message.key]
    patch: Patch = {fields.spelling(members, name): literal(value) for name, value in ids.items()}
    if metadata:
        patch["metadata"] = metadata
    return _patched(call, {call.message.key: patch}) if patch else call.request


def with_params(call: Call, values: dict[str, Any]) -> Request:
    """The request with other top-level parameters. None removes one."""
    values = {fields.spelling(call.params, name): value for name, value in values.items()}
    if call.request.method == "GET":
        return replace(call.request, query=with_query(call.request.query, values))
    return _patched(call, {name: None if value is None else literal(value) for name, value in values.items()})


def for_tenant(call: Call, tenant: str) -> Request:
    """The request with the tenant of the interface that it goes to, where the proxy's card gave another."""
    ours = call.binding is Binding.GRPC and call.tenant.startswith("/")
    if call.version != V10 or not (ours or (tenant and not call.tenant)):
        return call.request
    if call.binding is Binding.REST:
        return replace(call.request, path=f"/{quote(tenant, safe='')}{call.request.path}")
    return with_params(call, {"tenant": tenant or None})


def with_query(query: str, values: dict[str, Any]) -> str:
    """Other pairs keep their spelling. None removes one."""
    kept = [pair for pair in query.split("&") if pair and unquote_plus(pair.partition("=")[0]) not in values]
    added = [f"{quote(k, safe='')}={quote(str(v), safe='')}" for k, v in values.items() if v is not None]
    return "&".join(kept + added)


def _patched(call: Call, patch: Patch) -> Request:
    old = call.request
    if call.binding is Binding.GRPC:
        body = protobuf.edit_request(old.path, old.body, patch)
    else:
        body = splice.apply(old.body, {"params": patch} if call.binding is Binding.JSONRPC else patch)
    return Request(old.method, old.path, old.query, old.headers, old.trust, body, old.timeout)
