"""Reads the options of `explain` that describe a call, and decodes that call as the server would."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from a2a_proxy.cli.common import fail
from a2a_proxy.config.errors import did_you_mean, nearest
from a2a_proxy.config.models import Agent, Limits
from a2a_proxy.wire import decode, extension_methods, strict_json
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.content import MAX_DEPTH, MAX_VALUES
from a2a_proxy.wire.operations import BY_JSONRPC_METHOD, EXTENSION_METHOD, HTTP_REQUEST, V03, V10, Operation
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.registry import Record
from a2a_proxy.wire.traffic import Binding, Request, sort_headers


class CallOptions(NamedTuple):
    texts: Sequence[str]
    data: Sequence[str]
    message: Path | None
    request: str | None
    headers: Sequence[str]

    @property
    def has_message(self) -> bool:
        return bool(self.texts or self.data or self.message)


def call_of(options: CallOptions, operation: Operation, extension: str, limits: Limits) -> Call:
    if not all(":" in line for line in options.headers):
        fail("--header: expected 'NAME: VALUE'", 2)
    pairs = [
        (name.strip(), value.strip()) for name, _, value in (line.partition(":") for line in options.headers)
    ]
    request = Request("POST", "", "", *sort_headers(pairs), b"")
    if operation is HTTP_REQUEST:
        return _http_request(options, request)
    if options.request:
        fail(
            "--request is for a `protocol: http` service. For an agent, give --text, --data or --message.", 2
        )
    if options.message and (options.texts or options.data):
        fail("Give either --message, or any --text and --data.", 2)
    if operation.takes != "message":
        call = Call(request, Binding.JSONRPC, V10, operation)
        try:
            if extension:
                extension_methods.read(call, extension, {}, extension_methods.ANY)
        except Refusal as refusal:
            fail(f"--operation: {refusal.advice}", 2)
        return call

    parts = [
        *({"text": text} for text in options.texts),
        *({"data": value("--data", text)} for text in options.data),
    ]
    message = {
        "messageId": "explained",
        **(_in_file(options.message, limits) if options.message else {"parts": parts}),
    }
    is_old = "kind" in message or message.get("role") in ("user", "agent")
    method = "message/send" if is_old else "SendMessage"
    request.headers.setdefault("A2A-Version", V03 if is_old else V10)
    request.headers.setdefault("Content-Type", "application/json")
    request.body = json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}}
    ).encode()
    call = Call(request, Binding.JSONRPC)
    try:
        decode.decode(call, limits.depth, limits.values)
    except Refusal as refusal:
        fail(f"The proxy would refuse this message as {refusal}", 2)
    call.operation = operation
    return call


def value(option: str, text: str) -> Any:
    try:
        return strict_json.parse(text.strip().encode(errors="replace"), MAX_DEPTH, MAX_VALUES)
    except Refusal as refusal:
        fail(f"{option}: expected JSON, such as '{{\"amount\": 600}}', but {refusal.advice}", 2)


def _http_request(options: CallOptions, request: Request) -> Call:
    words = (options.request or ("POST /" if options.data else "GET /")).split()
    if len(words) != 2 or not words[1].startswith("/"):
        fail("--request: expected a method and the path at the service, such as 'POST /mcp'", 2)
    if options.texts or options.message or len(options.data) > 1:
        fail("A `protocol: http` service reads no message. Give its JSON body as one --data.", 2)
    request.method, (request.path, _, request.query) = words[0].upper(), words[1].partition("?")
    if options.data:
        request.body = options.data[0].encode(errors="replace")
        request.headers.setdefault("Content-Type", "application/json")
    return Call(request, Binding.HTTP, operation=HTTP_REQUEST)


def _in_file(path: Path, limits: Limits) -> dict[str, Any]:
    """Takes a message, or a request of JSON-RPC or HTTP+JSON that has one."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limits.body + 1)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        fail(f"--message: {path} cannot be read: {cause}. For plain text, use --text.", 2)
    if len(text) > limits.body:
        fail(f"--message: {path} is larger than limits.body, {limits.body} bytes.", 2)
    found = value(f"--message: {path}", text)
    for name in ("params", "message"):
        found = found.get(name, found) if isinstance(found, dict) else found
    if not (isinstance(found, dict) and "parts" in found):
        fail(f"--message: {path} holds no A2A message, which is an object with `parts`.", 2)
    return found


def is_plain_http(agent: Agent, peer: Record | Refusal | None, is_outgoing: bool, has_request: bool) -> bool:
    """Tells whether the call is to a `protocol: http` service. For an unknown peer, the options decide."""
    if peer and not isinstance(peer, Refusal):
        return peer.protocol == "http"
    return has_request if is_outgoing or agent.gateway else agent.protocol == "http"


def operation_of(agent: Agent, is_http: bool, is_outgoing: bool, name: str | None) -> tuple[Operation, str]:
    """Returns the operation, and the method's name if it is an extension method.

    An outgoing call may have any such name, since the peer's proxy may list it.
    """
    known = {method: operation for method, (operation, _) in BY_JSONRPC_METHOD.items()}
    if is_http:
        known = {HTTP_REQUEST.name: HTTP_REQUEST}
    if not name or name in known:
        return known[name] if name else next(iter(known.values())), ""
    if is_http or not (name in agent.extension_methods or (is_outgoing and not nearest(name, known))):
        unlisted = "" if is_http else f"it is neither A2A's nor in {agent.name}'s extension_methods; "
        fail(f"--operation: {unlisted}{did_you_mean(name, known)}", 2)
    return EXTENSION_METHOD, name
