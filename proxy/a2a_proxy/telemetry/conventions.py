"""The attributes of spans, by OpenTelemetry's semantic conventions 1.44 for HTTP, gRPC and JSON-RPC."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
from yarl import URL

from a2a_proxy.wire.call import Call
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import BY_GRPC_METHOD, HTTP_REQUEST, OPERATIONS, V10
from a2a_proxy.wire.traffic import Binding, Request
from a2a_proxy.wire.urls import web_url

Attributes = dict[str, Any]

MAX_ERROR = 64 * 1024  # A longer answer is not searched for a JSON-RPC error.
OTHER, REDACTED = "_OTHER", "REDACTED"

_HTTP_METHODS = frozenset(
    {"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE"}
)
_GRPC_CODES = (
    *("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS"),
    *("PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE"),
    *("UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED"),
)
_GRPC_SERVER_ERRORS = (
    "UNKNOWN",
    "DEADLINE_EXCEEDED",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
)
# These are a local agent's token, and a peer's URL that has a login or a query.
_SECRET_SEGMENT = re.compile(
    r"(?<=/t/)[^/]+|(?<=/url/)[^/]*(?:@|%40|%3F)[^/]*|(?<=/trust-push/).+", re.IGNORECASE
)
_PEER = re.compile(r"/(did|url|capability)/[^/]+(/.+)?")


class Ending(NamedTuple):
    """How a request ended, as far as is known."""

    status: int | None = None  # of HTTP or gRPC. There is none if no answer came
    rpc_code: int = 0  # of a JSON-RPC error
    failure: str = ""  # This is the reason of a refusal that no status shows, as in a stream that broke.


def received(request: Request, binding: Binding, scheme: str, host: str, peer: str) -> Attributes:
    """Describes a request as it arrives from the IP address `peer`."""
    found: Attributes = {"network.peer.address": peer, "client.address": peer}
    if url := web_url(f"{scheme}://{host}"):
        found |= _server(url)
    if agent := request.headers.get("User-Agent"):
        found["user_agent.original"] = agent
    if binding is Binding.GRPC:
        return found | _grpc_method(request.path)
    found |= _http_method(request.method) | {"url.scheme": scheme, "url.path": _scrubbed(request.path)}
    return found | ({"url.query": _redacted(request.query)} if request.query else {})


def sent(call: Call, to: Interface, request: Request, earlier: int) -> Attributes:
    """Describes an attempt to send a call, after this many earlier ones."""
    if to.binding is Binding.GRPC:
        return _server(to.upstream) | _grpc_method(request.path)
    path = to.upstream.raw_path.rstrip("/") + request.path if request.path else to.upstream.raw_path
    url = f"{to.upstream.origin()}{_scrubbed(path)}{request.query and '?'}{_redacted(request.query)}"
    found = _server(to.upstream) | _http_method(request.method) | {"url.full": url}
    if earlier:
        found["http.request.resend_count"] = earlier
    return found | (jsonrpc(call) if to.binding is Binding.JSONRPC and request.method == "POST" else {})


def jsonrpc(call: Call) -> Attributes:
    """Leaves the request's id out, since that is a part of the body and may hold anything."""
    found, operation = _rpc_system("jsonrpc") | {"jsonrpc.protocol.version": "2.0"}, call.operation
    if operation in OPERATIONS:
        return found | {"rpc.method": operation.name if call.version == V10 else operation.jsonrpc_03}
    return found | {"rpc.method": OTHER} | ({"rpc.method_original": call.method} if call.method else {})


def route(call: Call, path: str, leads_to_peers: bool) -> str:
    """Makes a template of a routed call's path. Its request holds only what follows the interface's URL."""
    mount = path.rsplit("/", call.request.path.count("/"))[0].rstrip("/")
    mount = mount.replace(f"/t/{REDACTED}", "/t/{token}")
    if leads_to_peers:
        mount = _PEER.sub(
            lambda base: f"/{base[1]}/{{{base[1]}}}" + ("/{interface}" if base[2] else ""), mount
        )
    if call.operation is HTTP_REQUEST:
        return mount + "/{path}"
    if call.binding is Binding.JSONRPC:
        return mount or "/"
    template, rest = call.operation.routes.partition(" ")[2], call.request.path.rstrip("/")
    if "{" not in template and not rest.endswith(template):  # It is an older path of the extended card.
        return mount + rest
    before = rest.rsplit("/", template.count("/"))[0]
    return mount + (before if before in ("", "/v1") else "/{tenant}") + template


def name(attributes: Attributes) -> str:
    if system := attributes.get("rpc.system.name"):
        return str(system if attributes["rpc.method"] == OTHER else attributes["rpc.method"])
    method = attributes["http.request.method"]
    return f"{'HTTP' if method == OTHER else method} {attributes.get('http.route', '')}".rstrip()


def ended(binding: Binding, ending: Ending, is_server: bool) -> Attributes:
    """The result has `error.type` if the span is an error. A server's is none for its caller's mistake."""
    status, code, error = ending
    found: Attributes = {}
    if binding is Binding.GRPC:
        if status is not None:
            named = _GRPC_CODES[status] if 0 <= status < len(_GRPC_CODES) else "UNKNOWN"
            found = {"rpc.status_code": named, "rpc.grpc.status_code": status}
            error = named if (named in _GRPC_SERVER_ERRORS if is_server else status) else ""
    elif status is not None:
        found = {"http.response.status_code": status}
        if code:
            found |= {"rpc.status_code": str(code), "rpc.jsonrpc.error_code": code}
        if status >= 400:
            error = "" if is_server and status < 500 else str(status)
        elif code and not error:
            error = str(code)
    return found | ({"error.type": error} if error else {})


def error_code(answer: bytes) -> int:
    """Returns the code of a JSON-RPC error, or 0 for any other answer or event."""
    if len(answer) <= MAX_ERROR and b'"error"' in answer:
        with suppress(ValueError, LookupError, TypeError):
            code = orjson.loads(answer)["error"]["code"]
            return code if type(code) is int and abs(code) < 2**31 else 0
    return 0


def _server(url: URL) -> Attributes:
    return {"server.address": url.raw_host, "server.port": url.port}


def _http_method(method: str) -> Attributes:
    if method in _HTTP_METHODS:
        return {"http.request.method": method}
    return {"http.request.method": OTHER, "http.request.method_original": method}


def _grpc_method(path: str) -> Attributes:
    if path not in BY_GRPC_METHOD:
        return _rpc_system("grpc") | {"rpc.method": OTHER}
    return _rpc_system("grpc") | {"rpc.method": path[1:], "rpc.service": path.split("/")[1]}


def _rpc_system(system: str) -> Attributes:
    """Many backends still look for the older name."""
    return {"rpc.system.name": system, "rpc.system": system}


def _scrubbed(path: str) -> str:
    return _SECRET_SEGMENT.sub(REDACTED, path)


def _redacted(query: str) -> str:
    """Any value may be a secret, and so may a name that has no value."""
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    return "&".join(f"{key}={REDACTED}" if value.strip("=") else REDACTED for key, _, value in pairs)
