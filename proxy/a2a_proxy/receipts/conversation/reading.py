"""Reads the content of a body, in any version and binding. A body that is not A2A is returned as it is."""

import codecs
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from a2a_proxy.crypto import envelope
from a2a_proxy.receipts import evidence
from a2a_proxy.receipts.conversation import parts
from a2a_proxy.receipts.conversation.model import ItemKind, ShownPart
from a2a_proxy.wire import answers, content, exact_json, fields, paths, protobuf, protobuf_size, strict_json
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.cards import members, objects
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.operations import BY_GRPC_METHOD, BY_JSONRPC_METHOD, HTTP_REQUEST, OPERATIONS, V03, V10
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Binding, Headers, Request

# A body that is past one of these is shown as it is.
MAX_PARSED = 34 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 200

_OPERATIONS = {operation.name: operation for operation in OPERATIONS}
_GRPC_METHODS = {form: method for method, form in BY_GRPC_METHOD.items()}
_CALLERS_ROLE = ("user", "ROLE_USER", 1)
_UNREADABLE = (ValueError, RecursionError, Refusal, content.Unreadable)


class _JsonRpcMethod(msgspec.Struct):
    method: str


class Saying(NamedTuple):
    """One thing in a body."""

    kind: ItemKind
    parts: Sequence[ShownPart] = ()
    id: str = ""  # For an error, this is its code.
    task: str = ""
    name: str = ""  # of an artifact
    state: str = ""
    stamp: str = ""
    is_quoted: bool = False  # It is the caller's message, in the agent's history.
    appends: bool = False
    note: str = ""


class ReadRequest(NamedTuple):
    """A request: what it says, and what else a reader must know of it."""

    saying: Saying
    envelope: Callable[[], tuple[str, str]] | None = None  # It returns the id and the digest of the parts.
    has_webhook: bool = False
    references: Sequence[str] = ()


def request(receipt: Mapping[str, Any], data: bytes) -> ReadRequest:
    call = _call(receipt, data)
    if call.operation is HTTP_REQUEST:
        return ReadRequest(Saying("body", parts.of_bytes(data)))
    if call.operation.takes != "message":
        return ReadRequest(Saying("call"), has_webhook=call.operation.configures_push)
    try:
        _check_size(call, data, is_request=True)
        if call.binding is Binding.GRPC:
            call.params = protobuf.read_request(call.request.path, data, MAX_DEPTH, MAX_VALUES)
        else:
            document = members(_json(data))
            call.params = members(document.get("params")) if call.binding is Binding.JSONRPC else document
        fields.read(call)
        if not (message := call.message):
            raise ValueError("it has no message")
        try:
            shown = [parts.of_part(part) for part in content.parts(call)]
        except content.Unreadable:
            shown = [parts.of_data(message.parts)]
    except (*_UNREADABLE, ImportError) as error:
        return ReadRequest(_as_it_is(call, data, error))
    return ReadRequest(
        Saying("message", shown, message.id, call.task),
        lambda: (message.id, envelope.parts_digest(message.parts)),
        bool(call.webhooks),
        call.references,
    )


def signed_operation(receipt: dict[str, Any], data: bytes) -> str:
    """Returns the A2A operation that the call's proof and its request name, or "" if they tell of none."""
    target = str(evidence.call_claims(receipt).get("target", "")).partition("?")[0]
    with suppress(*_UNREADABLE, KeyError, msgspec.DecodeError):
        if target.startswith("/"):
            return BY_GRPC_METHOD[target][0].name
        if target:
            method, _, path = target.partition(" ")
            return paths.match(method, path)[0].name
        named = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=_JsonRpcMethod)
        return BY_JSONRPC_METHOD[named.method][0].name
    return ""


def answer(receipt: Mapping[str, Any], data: bytes, status: int | None = None) -> list[Saying]:
    """Reads a whole answer that had this status, or else an event."""
    call = _call(receipt, b"")
    if call.operation is HTTP_REQUEST and receipt["outcome"] not in Reason.__members__:
        return [Saying("body", parts.of_bytes(data))]
    try:
        _check_size(call, data)
        if status is not None and (failure := answers.error_status(call, status)):
            return [Saying("error", _words_of_error(call, data), failure)]
        if not data:
            return []
        document = members(_parsed_answer(call, data))
        # On HTTP+JSON, A2A 0.3 has an error's message at the top of its event.
        if (document.get("error") and not document.get("result")) or type(document.get("message")) is str:
            return [Saying("error", _words_of_error(call, data), answers.of_event(call, data).error)]
        if call.operation.gives not in ("turn", "task"):
            return []
        return _of_result(call, CODECS[call.binding].result_of(document))
    except (*_UNREADABLE, ImportError) as error:
        return [_as_it_is(call, data, error)]


def notification(data: bytes) -> list[Saying]:
    """Its version goes by its shape, as in wire/notifications.py."""
    call = _call({"operation": "SubscribeToTask", "binding": Binding.JSONRPC}, b"")
    try:
        _check_size(call, data)
        document = members(_json(data))
        call.version = V10 if _wrapped(document) else V03
        return _of_result(call, document)
    except _UNREADABLE as error:
        return [_as_it_is(call, data, error)]


def _call(receipt: Mapping[str, Any], body: bytes) -> Call:
    """Rebuilds as much of a call as says how to read its bodies. All but A2A's are read as plain HTTP."""
    operation = _OPERATIONS.get(receipt.get("operation", ""), HTTP_REQUEST)
    version = V10 if receipt.get("version") == V10 else V03
    binding = next((each for each in Binding if each == receipt.get("binding")), Binding.HTTP)
    method = _GRPC_METHODS.get((operation, version), "")
    if binding is Binding.HTTP or (binding is Binding.GRPC and not method):
        binding, operation = Binding.HTTP, HTTP_REQUEST
    return Call(Request("POST", method, "", Headers(), {}, body), binding, version, operation)


def _is_grpc(call: Call) -> bool:
    return call.binding is Binding.GRPC


def _check_size(call: Call, data: bytes, is_request: bool = False) -> None:
    """Raises Unreadable for a body that would take too much memory once parsed."""
    try:
        if _is_grpc(call):
            kind = protobuf.types()[call.request.path][0 if is_request else 1]
            protobuf_size.check(kind.DESCRIPTOR, data, MAX_DEPTH, MAX_VALUES)
        else:
            strict_json.check_size(data, MAX_DEPTH, MAX_VALUES)
        is_within = (
            CODECS[call.binding if _is_grpc(call) else Binding.JSONRPC].parsed_size(data, 0) <= MAX_PARSED
        )
    except Refusal:
        is_within = False
    if not is_within:
        raise content.Unreadable("it is too large to be read as A2A")


def _as_it_is(call: Call, data: bytes, error: Exception) -> Saying:
    note = str(error) if isinstance(error, content.Unreadable) else "it cannot be read as A2A"
    if isinstance(error, ImportError):
        note = "reading gRPC needs the extra: pip install 'a2a-trust-proxy[grpc]'"
    return Saying("body", parts.of_bytes(data, _is_grpc(call)), note=note)


def _json(data: bytes) -> Any:
    """Raises Unreadable for a repeated key, since parsers differ on which of its values counts."""

    def check(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise content.Unreadable("it has a key twice, so it can be read in two ways")

    json.loads(data, object_pairs_hook=check, parse_int=len)
    return exact_json.parse(data)


def _parsed_answer(call: Call, data: bytes) -> Any:
    return protobuf.read_response(call.request.path, data) if _is_grpc(call) else _json(data)


def _words_of_error(call: Call, data: bytes) -> list[ShownPart]:
    """Returns an error's message, or else all of it."""
    message: Any = None
    with suppress(ValueError, content.Unreadable):
        if _is_grpc(call):
            message = protobuf.read_status(data)
        else:
            document = members(_json(data))
            message = members(document.get("error")).get("message") or document.get("message")
    return [parts.of_text(message)] if isinstance(message, str) else parts.of_bytes(data)


def _of_result(call: Call, result: Any) -> list[Saying]:
    """A result that has two forms at once is read in both, since clients may differ on which counts."""
    things = [members(result), *_wrapped(members(result))]
    if not (sayings := [saying for thing in things for saying in _of_thing(call, thing)]):
        if any(answers.of_result(thing, "task").task for thing in things):
            return []
        raise content.Unreadable("it is neither a task nor a message")
    return sayings


def _wrapped(result: dict[str, Any]) -> list[dict[str, Any]]:
    return objects([each for key, each in result.items() if key in answers.WRAPPERS])


def _of_thing(call: Call, thing: dict[str, Any]) -> Iterator[Saying]:
    """Reads a message, a task or an update."""
    unwrapped = {key: each for key, each in thing.items() if key not in answers.WRAPPERS}
    outcome = answers.of_result(unwrapped | {"kind": "task"}, "task")
    task, status = outcome.task, members(thing.get("status"))
    if "parts" in thing or "content" in thing:
        yield _message(call, thing, task)
    for message in objects(thing.get("history")):
        yield _message(call, message, task)._replace(is_quoted=message.get("role") in _CALLERS_ROLE)
    for artifact in objects(thing.get("artifacts")):
        yield _artifact(call, artifact, task)
    if isinstance(thing.get("artifact"), dict):
        yield _artifact(call, thing["artifact"], task)._replace(appends=thing.get("append") is True)
    for message in objects([status.get("message"), status.get("update")]):
        yield _message(call, message, task)
    if outcome.state:
        yield Saying(
            "state", task=task, state=outcome.state, stamp=answers.identifier(status.get("timestamp"))
        )


def _message(call: Call, message: dict[str, Any], task: str) -> Saying:
    name = answers.identifier(message.get("messageId") or message.get("message_id"))
    return Saying("message", _parts(call, message), name, task)


def _artifact(call: Call, artifact: dict[str, Any], task: str) -> Saying:
    name = answers.identifier(artifact.get("artifactId") or artifact.get("artifact_id"))
    return Saying("artifact", _parts(call, artifact), name, task, answers.identifier(artifact.get("name")))


def _parts(call: Call, holder: dict[str, Any]) -> list[ShownPart]:
    """A part that is not written as its version and binding have it is shown as JSON."""
    shown = []
    for written in filter(None, (holder.get("parts"), holder.get("content"))):
        for part in written if isinstance(written, list) else [written]:
            try:
                shown.append(parts.of_part(content.part_of(call, members(part))))
            except content.Unreadable:
                shown.append(parts.of_data(part))
    return shown
