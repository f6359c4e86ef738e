"""Understands a request as exactly one A2A operation, or refuses it."""

import math
import re
from typing import Any
from urllib.parse import parse_qsl

from a2a_proxy.wire import fields, paths, protobuf, strict_json
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import BY_GRPC_METHOD, BY_JSONRPC_METHOD, HTTP_REQUEST, version_of
from a2a_proxy.wire.refusal import (
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    VERSION_NOT_SUPPORTED,
    Reason,
    Refusal,
    malformed,
    quoted,
)
from a2a_proxy.wire.traffic import Binding, Request

_JSON = re.compile(r'application/(a2a\+)?json\s*(;\s*charset=("?)utf-?8\3\s*)?;?', re.IGNORECASE)
_REST_ENDINGS = (":send", ":stream", ":cancel", ":subscribe", "/pushNotificationConfigs")
_SINGLE = ("A2A-Version", "Content-Type", "Authorization")
_MISLEADING = frozenset(
    {
        *("x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"),
        *("a2a_version", "a2a_extensions", "x_a2a_extensions", "x-a2a_extensions", "x_a2a-extensions"),
    }
)


def decode(call: Call, max_depth: int, max_values: int) -> None:
    request = call.request
    if call.binding is Binding.HTTP:
        call.operation = HTTP_REQUEST
        paths.check_contained(request.path)
        return
    if call.binding is Binding.GRPC:
        call.operation, call.version = BY_GRPC_METHOD[request.path]
        call.params = protobuf.read_request(request.path, request.body, max_values)
    elif call.binding is Binding.JSONRPC:
        _jsonrpc(call, _document(request, max_depth, max_values))
    else:
        call.operation, call.version, named = paths.match(request.method, request.path)
        call.tenant = fields.identifier(named.get("tenant"), "the tenant")
        call.task = fields.identifier(named.get("task"), "the task's id")
        call.params = _rest(request, _document(request, max_depth, max_values) if request.body else {})
    _check_headers(request)
    _check_version(call)
    fields.read(call)


def stated_version(request: Request) -> str:
    """`A2A-Version`, which may also be a query parameter."""
    if request.query and "A2A-Version" not in request.headers:
        return dict(parse_qsl(request.query)).get("A2A-Version", "")
    return request.headers.get("A2A-Version", "")


def extensions(request: Request) -> str:
    headers = request.headers
    return ",".join(headers.getall("A2A-Extensions", ()) or headers.getall("X-A2A-Extensions", ()))


def likely_binding(method: str, path: str) -> Binding:
    """For the refusal of a request that matched no interface."""
    return Binding.JSONRPC if method == "POST" and not path.endswith(_REST_ENDINGS) else Binding.REST


def target(request: Request, binding: Binding) -> str:
    """A proof's `target`."""
    if binding is Binding.GRPC:
        return request.path
    query = f"?{request.query}" if request.query else ""
    return query if binding is Binding.JSONRPC else f"{request.method} {request.path or '/'}{query}"


def _document(request: Request, max_depth: int, max_values: int) -> Any:
    kind = request.headers.get("Content-Type", "")
    if kind != "application/json" and not _JSON.fullmatch(kind):
        raise Refusal(
            Reason.UNSUPPORTED_CONTENT, f"Content-Type is {quoted(kind)}; send application/json in UTF-8"
        )
    for encoding in request.headers.getall("Content-Encoding", ()):
        if encoding.lower() != "identity":
            raise Refusal(
                Reason.UNSUPPORTED_CONTENT,
                f"Content-Encoding is {quoted(encoding)}; send the body uncompressed",
            )
    return strict_json.parse(request.body, max_depth, max_values)


def _jsonrpc(call: Call, document: Any) -> None:
    if isinstance(document, list):
        raise malformed("A2A has no batches; send one request object", INVALID_REQUEST)
    members = fields.known(document, "a JSON-RPC request", INVALID_REQUEST)
    rpc_id, method = members.get("id"), members.get("method")
    if not (
        rpc_id is None or type(rpc_id) in (str, int) or (type(rpc_id) is float and math.isfinite(rpc_id))
    ):
        raise malformed("id must be text, a number or null", INVALID_REQUEST)
    call.rpc_id = rpc_id
    if members.get("jsonrpc") != "2.0" or not isinstance(method, str) or not method:
        raise malformed('a JSON-RPC request needs "jsonrpc": "2.0" and a method', INVALID_REQUEST)
    if method not in BY_JSONRPC_METHOD:
        raise malformed(f"the method {quoted(method)} is not one of A2A 0.3 or 1.0", METHOD_NOT_FOUND)
    call.operation, call.version = BY_JSONRPC_METHOD[method]
    if members.get("params") is not None:
        call.params = members["params"]


def _rest(request: Request, document: Any) -> dict[str, Any]:
    """The body and the query as one set of parameters, since agents merge them."""
    if not isinstance(document, dict):
        raise malformed("the body must be one JSON object; A2A has no batches", INVALID_REQUEST)
    params = dict(document)
    for name, value in parse_qsl(request.query, keep_blank_values=True):
        stem = re.split(r"[.\[]", name)[0]
        if name == "_method" or (stem != name and fields.known({stem: value}, "the query")):
            raise malformed(f"the query parameter {quoted(name)} is not one of A2A's; leave it out")
        if fields.known({name: value}, "the query") and params.setdefault(name, value) != value:
            raise malformed(f"duplicate parameter {quoted(name)} with another value; send it once")
    return params


def _check_headers(request: Request) -> None:
    headers = request.headers
    for name in headers:
        if name.lower() in _MISLEADING:
            raise malformed(f"agents read the header {name} differently; leave it out", INVALID_REQUEST)
    for name in _SINGLE:
        if len(headers.getall(name, ())) > 1:
            raise malformed(f"duplicate header {name}; send it once", INVALID_REQUEST)
    if (legacy := headers.getall("X-A2A-Extensions", None)) and ",".join(legacy) != extensions(request):
        raise malformed("A2A-Extensions and X-A2A-Extensions differ; send one", INVALID_REQUEST)


def _check_version(call: Call) -> None:
    stated = stated_version(call.request)
    if version_of(stated) != call.version and (stated or call.binding is not Binding.GRPC):
        found = quoted(stated) if stated else "absent, which means 0.3"
        raise malformed(
            f"this is an A2A {call.version} call, and A2A-Version is {found}; "
            f"send A2A-Version: {call.version}",
            VERSION_NOT_SUPPORTED,
        )
