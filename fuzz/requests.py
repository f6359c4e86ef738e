"""Request decoding and editing. An input is a line, `METHOD TARGET`, and a body.

A request is refused in well-formed words, or it is read as the official SDK reads it, and an edit changes
nothing but what it names.
"""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a2a import types
from google.protobuf import json_format

from a2a_proxy.wire import decode, edit, errors, extension_methods, protobuf
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import BY_GRPC_METHOD
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Binding, Headers, Request

RECORDED = Path(__file__).parents[1] / "tests/vectors/a2a-wire.json"
DEPTH, VALUES = 12, 200
MARK = "urn:fuzz:mark"


def seeds() -> Iterator[bytes]:
    for exchange in json.loads(RECORDED.read_text())["exchanges"]:
        method, target, _ = exchange["request"]["line"].split()
        yield f"{method} {target.partition('/rest')[2]}\n{exchange['request']['body']}".encode()
    for params in (b'{"tenant":"a","page":{"url":"u"}}', b'["tides",{"role":"a"}]'):
        yield b'POST \n{"jsonrpc":"2.0","id":1,"method":"tasks/search","params":%b}' % params
    yield from (b"POST /tasks/t1:cancel\nnull", b"GET /agent/authenticatedExtendedCard\n")
    message = {"message_id": "m1", "task_id": "t1", "metadata": {"skillId": "a", "b": [{"c": 1}]}}
    for method, (kind, _) in protobuf.types().items():
        fields = {"message": message, "request": message, "id": "t1", "task_id": "t1", "name": "tasks/t1"}
        request = kind(**{name: fields[name] for name in kind.DESCRIPTOR.fields_by_name if name in fields})
        yield f"POST {method}\n".encode() + request.SerializeToString()


def calls(data: bytes) -> Iterator[Call]:
    """Yields the request under each version, yet to be decoded."""
    line, _, body = data.partition(b"\n")
    method, _, target = line.decode("ascii", "ignore").partition(" ")
    method = method if method.isalpha() and len(method) < 12 else "POST"  # as the HTTP parser ensures
    path, _, query = target.partition("?")
    binding = Binding.GRPC if path in BY_GRPC_METHOD else Binding.REST if path else Binding.JSONRPC
    for version in ("1.0", "0.3"):
        headers = Headers({"Content-Type": "application/json", "A2A-Version": version})
        yield Call(Request(method, path, query, headers, {}, body), binding)


def check(data: bytes) -> None:
    for call in calls(data):
        binding, body = call.binding, call.request.body
        try:
            decode.decode(call, DEPTH, VALUES, extension_methods.ANY)
        except Refusal as refusal:
            assert refusal.status < 500 and refusal.advice.isprintable() and len(refusal.advice) < 1000
            reply = errors.reply(call, refusal)
            assert binding is Binding.GRPC or reply.source or "error" in json.loads(reply.body)
            continue
        if binding is not Binding.GRPC and body.removeprefix(BOM_UTF8).strip():
            assert _depth(json.loads(body.decode("utf-8-sig"), parse_int=float)) <= DEPTH
        if call.message:
            _check_against_the_sdk(call)
            _check_an_edit(call)


def _check_against_the_sdk(call: Call) -> None:
    assert call.message
    try:
        read = json_format.ParseDict(call.params[call.message.key], types.Message(), True)
    except Exception:  # protobuf turns a message away with errors of many kinds
        return
    assert (read.task_id, read.context_id, read.message_id) == (call.task, call.context, call.message.id)
    assert set(read.reference_task_ids) <= {*call.tasks, ""}


def _check_an_edit(call: Call) -> None:
    assert call.message
    marked = _again(call, {MARK: b"true"})
    assert marked.message
    assert marked.message.metadata == call.message.metadata | {MARK: True}
    assert (marked.tasks, marked.context, marked.webhooks) == (call.tasks, call.context, call.webhooks)
    assert marked.message.parts == call.message.parts
    if call.binding is not Binding.GRPC and call.message.metadata and MARK not in call.message.metadata:
        assert _again(marked, {MARK: None}).request.body == call.request.body


def _again(call: Call, metadata: dict[str, Any]) -> Call:
    edited = Call(edit.with_message(call, {}, metadata), call.binding)
    decode.decode(edited, DEPTH + 1, 2 * VALUES)
    return edited


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
