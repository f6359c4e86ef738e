"""Reads what an answer says about tasks, and writes the few answers that the proxy changes or makes."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import orjson

from a2a_proxy.wire import protobuf, sse
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.fields import MAX_NAMED, is_identifier
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Binding, Event, Headers, Replayed, Reply, json_reply

TERMINAL = frozenset({"completed", "canceled", "failed", "rejected"})
WAITING = frozenset({"input-required", "auth-required"})

_WRAPPERS = frozenset(
    {"task", "message", "msg", "statusUpdate", "status_update", "artifactUpdate", "artifact_update"}
)
_STATES = "unknown submitted working completed failed canceled input-required rejected auth-required".split()  # noqa: SIM905
_QUICK = 1 << 16  # orjson takes many times a body's size in memory


@dataclass(slots=True)
class Outcome:
    tasks: tuple[str, ...] = ()  # every one that it names
    contexts: tuple[str, ...] = ()
    task: str = ""  # the one that it is about
    state: str = ""
    is_message: bool = False
    is_error: bool = False
    is_doubtful: bool = False  # a lenient client could find the end of a turn in it

    @property
    def ends_turn(self) -> bool:
        return self.is_message or self.state in TERMINAL or self.state in WAITING

    @property
    def needs_seal(self) -> bool:
        return self.ends_turn or self.is_doubtful


def of_reply(call: Call, reply: Reply) -> Outcome:
    if not call.succeeded(reply.status):
        return Outcome(is_error=call.binding is Binding.GRPC or reply.status >= 400)
    if call.binding is Binding.HTTP or (not reply.body and call.operation.gives == "other"):
        return Outcome()
    if not reply.body and call.binding is Binding.JSONRPC and call.rpc_id is None:  # to a notification
        return Outcome()
    return _outcome(call, _document(call, reply.body))


def is_error(call: Call, reply: Reply) -> bool:
    """As a client would judge it. A redirect is none: the client would follow it past the proxy."""
    if call.binding is Binding.GRPC:
        return reply.status != 0
    try:
        return reply.status >= 400 or (call.binding is Binding.JSONRPC and of_reply(call, reply).is_error)
    except Refusal:
        return False


def of_event(call: Call, data: bytes) -> Outcome:
    """An event that cannot be read passes, and teaches nothing."""
    try:
        return Outcome() if call.binding is Binding.HTTP else _outcome(call, _document(call, data))
    except Refusal:
        return Outcome(is_doubtful=b"{" in data)


def result(call: Call, reply: Reply) -> Any:
    """A success's result with its numbers exact, or None for an error."""
    if not call.succeeded(reply.status):
        return None
    if reply.source:
        reply.source.close()
        raise invalid(f"it answered {call.operation.name} with a stream")
    document = _document(call, reply.body, exact=True)
    return document.get("result") if call.binding is Binding.JSONRPC else document


def with_result(call: Call, reply: Reply, value: Any) -> Reply:
    for stale in ("ETag", "Last-Modified", "Content-Digest", "Digest"):
        reply.headers.popall(stale, None)
    reply.body = _written(call, value)
    return reply


def made(call: Call, value: Any) -> Reply:
    """A success that the proxy gives in the agent's place."""
    body = _written(call, value)
    if call.binding is Binding.GRPC:
        return Reply(0, source=Replayed(Event(body, body))) if call.streams else Reply(0, body=body)
    return streamed(sse.event(body)) if call.streams else json_reply(body)


def streamed(event: Event) -> Reply:
    headers = Headers({"Content-Type": "text/event-stream", "Cache-Control": "no-store"})
    return Reply(200, headers, source=Replayed(event))


def invalid(cause: str) -> Refusal:
    return Refusal(Reason.INVALID_AGENT_RESPONSE, f"the agent may have acted, but {cause}; tell its operator")


def _written(call: Call, value: Any) -> bytes:
    if call.binding is Binding.GRPC:
        return protobuf.write_response(call.request.path, value)
    if call.binding is Binding.JSONRPC:
        value = {"jsonrpc": "2.0", "id": call.rpc_id, "result": value}
    return json.dumps(value, separators=(",", ":")).encode()


def _document(call: Call, body: bytes, exact: bool = False) -> Any:
    try:
        if call.binding is Binding.GRPC:
            return protobuf.read_response(call.request.path, body)
        document = json.loads(body) if exact or len(body) > _QUICK else _loads(body)
    except (ValueError, RecursionError):
        raise invalid("its answer cannot be parsed") from None
    if call.binding is Binding.JSONRPC and not isinstance(document, dict):
        raise invalid("its answer is not a JSON-RPC response")
    return document


def _loads(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return json.loads(body)  # lone surrogates and numbers past a double are the agent's to send


def _outcome(call: Call, document: Any) -> Outcome:
    if not isinstance(document, dict):
        return Outcome()
    if document.get("error") and document.keys() <= {"jsonrpc", "id", "error"}:
        return Outcome(is_error=True)
    thing = document.get("result") if call.binding is Binding.JSONRPC else document
    if call.operation.gives not in ("turn", "task") or not isinstance(thing, dict):
        return Outcome()
    kind = thing.get("kind", "task" if call.operation.gives == "task" else None)
    two_forms = len(thing) > 1 and not _WRAPPERS.isdisjoint(thing)
    if kind is None:
        kind = next((key for key in thing if key in _WRAPPERS and isinstance(thing[key], dict)), None)
        thing = thing.get(kind, thing)
    is_message = kind in ("message", "msg") or (kind is None and "role" in thing)
    task = thing.get("taskId") or thing.get("task_id") or (None if is_message else thing.get("id"))
    tasks, contexts = [task], [thing.get("contextId") or thing.get("context_id")]
    status = thing.get("status")
    state, said = (status.get("state"), status.get("message")) if isinstance(status, dict) else (None, thing)
    if isinstance(said, dict):
        references = said.get("referenceTaskIds") or said.get("reference_task_ids")
        tasks += [said.get("taskId"), *(references[:MAX_NAMED] if isinstance(references, list) else ())]
        contexts.append(said.get("contextId"))
    named = _state(state) if isinstance(state, int) or (isinstance(state, str) and len(state) < 40) else ""
    goes_on = status is None or named in ("submitted", "working")
    return Outcome(
        _ids(tasks),
        _ids(contexts),
        str(task) if is_identifier(task) else "",
        named,
        is_message,
        is_doubtful=two_forms or not goes_on or bool(thing.get("final")),
    )


def _ids(values: list[Any]) -> tuple[str, ...]:
    return tuple({value: None for value in values if value and is_identifier(value)})


@lru_cache(maxsize=64)
def _state(value: str | int) -> str:
    """As A2A 0.3 spells it."""
    if isinstance(value, int):
        return _STATES[value if 0 <= value < len(_STATES) else 0]
    name = value.removeprefix("TASK_STATE_").lower().replace("_", "-").replace("cancelled", "canceled")
    return name if name in _STATES else "unknown"
