"""Reads what an answer says about tasks, and rewrites the few answers that the proxy changes."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from a2a_proxy.wire import outline
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.fields import MAX_NAMED, is_identifier
from a2a_proxy.wire.outcome import TERMINAL, Outcome
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Event, Reply

WRAPPERS = frozenset(
    {"task", "message", "msg", "statusUpdate", "status_update", "artifactUpdate", "artifact_update"}
)
_OF_AN_UNWRAPPED = ("id", "taskId", "task_id", "status", "role")
_REFERENCES = frozenset({"referenceTaskIds", "reference_task_ids"})
_OF_A_RESPONSE = frozenset({"jsonrpc", "id", "error", "result"})
_ERROR_EVENT = re.compile(rb"^event: ?error[ \t]*\r?$", re.MULTILINE | re.IGNORECASE)
_UNNUMBERED = "error"
_MAX_REFUSAL = 16 * 1024
_STATES = "unknown submitted working completed failed canceled input-required rejected auth-required".split()  # noqa: SIM905


def of_reply(call: Call, reply: Reply) -> Outcome:
    """Raises INVALID_AGENT_RESPONSE for a success that should name tasks, and cannot be read."""
    codec = CODECS[call.binding]
    if not codec.succeeded(reply.status):
        return Outcome(is_error=codec.failed(reply.status), error=error_status(call, reply.status))
    if not reply.body and codec.may_be_empty(call):
        return Outcome()
    try:
        return _outcome(call, _parsed(call, reply.body))
    except Refusal:
        if call.operation.gives != "other":
            raise
        return Outcome()  # Nothing is learnt from such an answer, so a plain `OK` will do.


def error_status(call: Call, status: int) -> str:
    """Names the status of a reply or of a stream's end, if a client takes it for an error."""
    codec = CODECS[call.binding]
    return f"{'gRPC' if codec.ends_with_status else 'HTTP'} {status}" if codec.failed(status) else ""


def error_event(call: Call, event: Event) -> str:
    """Names the error of an event that only its SSE type marks as one, as A2A 0.3 has it on HTTP+JSON."""
    if CODECS[call.binding].ends_with_status or not _ERROR_EVENT.search(event.raw):
        return ""
    with suppress(Refusal):
        return _error_code(_parsed(call, event.data or b""))
    return _UNNUMBERED


def refusal_words(call: Call, reply: Reply) -> str:
    """Returns the message of a refusal that another proxy wrote, or "" if there is none at hand."""
    said: Any = reply.phrase if CODECS[call.binding].ends_with_status else None
    if not said and len(reply.body) <= _MAX_REFUSAL:
        with suppress(ValueError, RecursionError, LookupError, TypeError):
            said = outline.parse(reply.body)["error"]["message"]
    return said if isinstance(said, str) else ""


def is_error(call: Call, reply: Reply) -> bool:
    """Judges as a client would. A redirect is no error, since the client would follow it past the proxy."""
    codec = CODECS[call.binding]
    if not codec.succeeded(reply.status):
        return codec.failed(reply.status)
    return codec.has_errors_in_body and is_only_an_error(call, reply.body)


def is_only_an_error(call: Call, data: bytes) -> bool:
    """A null `result` could hide another member of that name, which some parsers would keep."""
    try:
        document = _parsed(call, data)
    except Refusal:
        return False
    return _outcome(call, document).is_error and "result" not in document


def of_event(call: Call, data: bytes) -> Outcome:
    """An event that cannot be read passes, and says nothing about tasks."""
    try:
        return _outcome(call, _parsed(call, data))
    except Refusal:
        return Outcome(is_doubtful=b"{" in data)


def result(call: Call, reply: Reply) -> Any:
    """Returns a success's result with its numbers exact, or None for an error."""
    codec = CODECS[call.binding]
    if not codec.succeeded(reply.status):
        return None
    if reply.source:
        reply.source.close()
        raise invalid(f"it answered {call.operation.name} with a stream")
    document = _parsed(call, reply.body, exact=True)
    found = codec.result_of(document)
    if found is None and document and not document.get("error") and document.keys() - _OF_A_RESPONSE:
        raise invalid("its answer is not a JSON-RPC response")  # What it holds would pass unchanged.
    return found


def ended_tasks(call: Call, reply: Reply) -> list[str]:
    """Returns the tasks that a list shows in a terminal state. A list that cannot be read shows none."""
    try:
        found = result(call, reply)
    except Refusal:
        return []
    listed = found.get("tasks") if isinstance(found, dict) else found
    return [
        identifier(task.get("id"))
        for task in (listed if isinstance(listed, list) else ())
        if isinstance(task, dict)
        and isinstance(status := task.get("status"), dict)
        and _named(status.get("state")) in TERMINAL
    ]


def with_result(call: Call, reply: Reply, value: Any) -> Reply:
    for stale in ("ETag", "Last-Modified", "Content-Digest", "Digest"):
        reply.headers.popall(stale, None)
    reply.body = CODECS[call.binding].write_answer(call, value)
    return reply


def identifier(value: Any) -> str:
    """Returns an id of an answer, or "" for what is none. An agent may number its tasks."""
    text = str(value) if type(value) is int else value
    return text if is_identifier(text) else ""


def invalid(cause: str) -> Refusal:
    return Refusal(Reason.INVALID_AGENT_RESPONSE, f"the agent may have acted, but {cause}; tell its operator")


def _parsed(call: Call, body: bytes, exact: bool = False) -> Any:
    try:
        return CODECS[call.binding].read_answer(call, body, exact)
    except ValueError as error:
        raise invalid(str(error)) from None


def _outcome(call: Call, document: Any) -> Outcome:
    if not isinstance(document, dict):
        return Outcome()
    if document.get("error") and document.get("result") is None and document.keys() <= _OF_A_RESPONSE:
        return Outcome(is_error=True, error=_error_code(document["error"]))
    return of_result(CODECS[call.binding].result_of(document), call.operation.gives)


def _error_code(error: Any) -> str:
    code = error.get("code") if isinstance(error, dict) else None
    if type(code) is not int or abs(code) >= 2**31:
        return _UNNUMBERED
    return f"HTTP {code}" if 400 <= code < 600 else str(code)


def of_result(thing: Any, gives: str) -> Outcome:
    """Reads a parsed result, of an operation that `gives` such a thing."""
    if gives not in ("turn", "task") or not isinstance(thing, dict):
        return Outcome()
    kind = thing.get("kind", "task" if gives == "task" else None)
    two_forms = len(thing) > 1 and not WRAPPERS.isdisjoint(thing)
    if kind is None or thing.keys().isdisjoint(_OF_AN_UNWRAPPED):
        for key, member in thing.items():
            if key in WRAPPERS and isinstance(member, dict):
                kind, thing = key, member
                break
    is_message = kind in ("message", "msg") or (kind is None and "role" in thing)
    task = _id_in(thing, "taskId", "task_id") or ("" if is_message else identifier(thing.get("id")))
    context = _id_in(thing, "contextId", "context_id")
    tasks: tuple[str, ...] = (task,) if task else ()
    contexts: tuple[str, ...] = (context,) if context else ()
    status = thing.get("status")
    state, said = (status.get("state"), status.get("message")) if isinstance(status, dict) else (None, thing)
    if isinstance(said, dict) and (said is not thing or not _REFERENCES.isdisjoint(said)):
        references = said.get("referenceTaskIds") or said.get("reference_task_ids")
        referred = map(identifier, references[:MAX_NAMED]) if isinstance(references, list) else ()
        tasks = _ids(task, _id_in(said, "taskId", "task_id"), *referred)
        contexts = _ids(context, _id_in(said, "contextId", "context_id"))
    named = _named(state)
    goes_on = status is None or named in ("submitted", "working")
    is_doubtful = two_forms or not goes_on or bool(thing.get("final"))
    return Outcome(tasks, contexts, task, named, is_message, is_doubtful=is_doubtful)


def _id_in(members: dict[str, Any], name: str, in_snake_case: str) -> str:
    value = members.get(name)
    if value is None or value == "":
        value = members.get(in_snake_case)
    return "" if value is None else identifier(value)


def _ids(*found: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, found)))


def _named(state: object) -> str:
    return _state(state) if isinstance(state, int) or (isinstance(state, str) and len(state) < 40) else ""


@lru_cache(maxsize=64)
def _state(value: str | int) -> str:
    """As A2A 0.3 spells it."""
    if isinstance(value, int):
        return _STATES[value if 0 <= value < len(_STATES) else 0]
    name = value.removeprefix("TASK_STATE_").lower().replace("_", "-").replace("cancelled", "canceled")
    return name if name in _STATES else "unknown"
