"""Reads the options of `explain` that say what a call holds, and decodes it as the server would."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from a2a_proxy.cli.common import fail
from a2a_proxy.config.models import Limits
from a2a_proxy.wire import decode, extension_methods, strict_json
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.content import MAX_DEPTH, MAX_VALUES
from a2a_proxy.wire.operations import HTTP_REQUEST, V03, V10, Operation
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Binding, Request, sort_headers


class Said(NamedTuple):
    texts: Sequence[str]
    data: Sequence[str]
    message: Path | None
    request: str | None
    headers: Sequence[str]

    @property
    def has_message(self) -> bool:
        return bool(self.texts or self.data or self.message)


def call_of(said: Said, operation: Operation, extension: str, limits: Limits) -> Call:
    if not all(":" in line for line in said.headers):
        fail("--header: expected 'NAME: VALUE'", 2)
    pairs = [
        (name.strip(), value.strip()) for name, _, value in (line.partition(":") for line in said.headers)
    ]
    request = Request("POST", "", "", *sort_headers(pairs), b"")
    if operation is HTTP_REQUEST:
        return _http_request(said, request)
    if said.request:
        fail(
            "--request is for a `protocol: http` service. For an agent, give --text, --data or --message.", 2
        )
    if said.message and (said.texts or said.data):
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
        *({"text": text} for text in said.texts),
        *({"data": value("--data", text)} for text in said.data),
    ]
    message = {
        "messageId": "explained",
        **(_in_file(said.message, limits) if said.message else {"parts": parts}),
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


def _http_request(said: Said, request: Request) -> Call:
    words = (said.request or ("POST /" if said.data else "GET /")).split()
    if len(words) != 2 or not words[1].startswith("/"):
        fail("--request: expected a method and the path at the service, such as 'POST /mcp'", 2)
    if said.texts or said.message or len(said.data) > 1:
        fail("A `protocol: http` service reads no message. Give its JSON body as one --data.", 2)
    request.method, (request.path, _, request.query) = words[0].upper(), words[1].partition("?")
    if said.data:
        request.body = said.data[0].encode(errors="replace")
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
