"""Finds the ids, message and webhooks in a call's parameters.

Agents honour camelCase and snake_case, and some ignore case. So either spelling is read, and whatever two
agents could read differently is refused. Ids are looked for wherever any version keeps them.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from a2a_proxy.wire.call import Call, Message
from a2a_proxy.wire.operations import V03, V10
from a2a_proxy.wire.refusal import INVALID_PARAMS, Reason, Refusal, malformed, quoted
from a2a_proxy.wire.text import is_unicode
from a2a_proxy.wire.traffic import Binding

MAX_ID = 1024
MAX_NAMED = 100  # referenced tasks or webhooks in one call
HOOK_HOLDERS = ("config", "pushNotification", "pushNotificationConfig", "taskPushNotificationConfig")

_NAMES = (
    *("jsonrpc", "method", "params", "id", "tenant", "name", "parent", "pageSize", "pageToken"),
    *("message", "request", "messageId", "taskId", "contextId", "referenceTaskIds", "parts", "content"),
    *("metadata", "configuration", "config", "url"),
    *("pushNotification", "pushNotificationConfig", "taskPushNotificationConfig"),
)
_SPELLINGS = {spelling: n for n in _NAMES for spelling in (n, re.sub("([A-Z])", r"_\1", n).lower())}
_CAMEL_CASE = frozenset(_NAMES)
_OF_A_USUAL_MESSAGE = _CAMEL_CASE | {"role", "kind", "extensions"}
_FOLDED = {name.lower(): name for name in _NAMES}
_RESOURCE = re.compile(r"tasks/([^/]+)(?:/pushNotificationConfigs?(?:/[^/]*)?)?")


def known(value: Any, where: str, code: int = INVALID_PARAMS) -> dict[str, Any]:
    """The protocol's fields in an object, by their camelCase names."""
    if not isinstance(value, dict):
        raise malformed(f"{where} must be an object", code)
    if _CAMEL_CASE.issuperset(value):
        return value
    found = {}
    for key, member in value.items():
        if (name := _SPELLINGS.get(key)) is None:
            if meant := _FOLDED.get(folded(key)):
                raise malformed(f"{quoted(key)} is a case variant of a protocol field; write {meant}", code)
        elif name in found:
            raise malformed(f"{where} has both spellings of {name}; send one", code)
        else:
            found[name] = member
    return found


def folded(key: str) -> str:
    """Returns a key as the most lenient parser reads it."""
    return key.replace("_", "").replace("-", "").casefold()


def spelling(members: dict[str, Any], name: str) -> str:
    """How an object spells a field, or else the camelCase name."""
    return next((key for key in members if _SPELLINGS.get(key) == name), name)


def identifier(value: Any, name: str) -> str:
    """Null and the empty string mean that there is none."""
    if value is None:
        return ""
    if not is_identifier(value) and value != "":
        raise malformed(f"{name} must be Unicode text of at most {MAX_ID} characters")
    return str(value)


def is_identifier(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value) <= MAX_ID and (value.isascii() or is_unicode(value))


def read(call: Call) -> None:
    """Fills in the call from its `params`. A task or tenant in the path is already there."""
    given = call.params
    if call.method and isinstance(given, dict):  # An extension names its other parameters as it likes.
        given = {key: value for key, value in given.items() if folded(key) == "tenant"}
    params = known(given, "the parameters")
    if "tenant" in params:
        call.tenant = _agreed("tenant", {call.tenant, identifier(params["tenant"], "tenant")})
    match call.operation.takes:
        case "message":
            _read_message(call, params)
        case "filter":
            call.context = identifier(params.get("contextId"), "contextId")
        case "task" | "hook" | "new hook":
            _read_task(call, params)


def has_message_of_03(call: Call) -> bool:
    """Tells whether the message is written as only the HTTP+JSON binding of 0.3 writes one."""
    message = call.message
    return message is not None and (message.key == "request" or "content" in call.params[message.key])


def keep_only_names(call: Call, message: Message, metadata_keys: Iterable[str]) -> None:
    """Drops all that was parsed of a call, but how its message spells its fields and which keys it has."""
    call.params = {message.key: dict.fromkeys(call.params[message.key].keys() & _SPELLINGS.keys())}
    message.parts = None
    message.metadata = {key: None for key in metadata_keys if key in message.metadata}


def _read_task(call: Call, params: dict[str, Any]) -> None:
    takes = call.operation.takes
    holders = list(_holders(params)) if takes == "new hook" else [params]
    named = {call.task, *(task for holder in holders for task in _tasks_in(holder))}
    if takes == "task" or (takes == "hook" and (call.version, call.binding) == (V03, Binding.JSONRPC)):
        named.add(identifier(params.get("id"), "id"))
    call.task = _agreed("task", named)
    if not call.task:
        raise malformed(f"{call.operation.name} needs the id of a task")
    if takes == "new hook":
        call.webhooks = _urls(holders)


def _read_message(call: Call, params: dict[str, Any]) -> None:
    key = _one_of(params, "message", "request")
    message = params.get(key)
    if not (isinstance(message, dict) and _OF_A_USUAL_MESSAGE.issuperset(message)):
        message = known(message, "message")
    call.task = identifier(message["taskId"], "taskId") if "taskId" in message else ""
    call.context = identifier(message["contextId"], "contextId") if "contextId" in message else ""
    if len(params) > 1 or "referenceTaskIds" in message:
        _read_references(call, params, message.get("referenceTaskIds") or [])

    metadata = {} if message.get("metadata") is None else message["metadata"]
    if not isinstance(metadata, dict):
        raise malformed("message.metadata must be an object")
    parts = message.get(_one_of(message, "parts", "content"))
    if call.version != V10 and "content" in message and isinstance(parts, list):
        parts = [_as_jsonrpc_part(part) for part in parts]
    message_id = identifier(message.get("messageId"), "messageId")
    call.message = Message(message_id, parts, metadata, _skill(metadata) if metadata else "", key)


def _read_references(call: Call, params: dict[str, Any], references: Any) -> None:
    """Reads the other tasks that a message names, and its webhooks."""
    if not isinstance(references, list):
        raise malformed("referenceTaskIds must be a list")
    if len(references) > MAX_NAMED:
        raise Refusal(Reason.TOO_LARGE, f"a message may refer to at most {MAX_NAMED} tasks")
    others = [identifier(task, "each of referenceTaskIds") for task in references]
    others += _tasks_in(params)  # Agents of early versions take these from beside the message.
    if params.get("configuration"):
        holders = list(_holders(known(params["configuration"], "configuration")))
        call.webhooks = _urls(holders)
        others += [task for holder in holders for task in _tasks_in(holder)]
    if others:
        call.references = tuple(task for task in dict.fromkeys(others) if task and task != call.task)


def _skill(metadata: dict[str, Any]) -> str:
    named = set()
    for name, value in metadata.items():
        if name in ("skillId", "skill_id"):
            named.add(identifier(value, name))
        elif name.casefold() in ("skillid", "skill_id"):
            raise malformed(f"{quoted(name)} is a case variant of a protocol field; write skillId")
    return _agreed("skill, in metadata.skillId and metadata.skill_id", named)


def _as_jsonrpc_part(part: Any) -> Any:
    """A 0.3 protobuf part as an agent rebuilds it, which is the form that an envelope covers."""
    match part:
        case {"text": text}:
            rebuilt = {"kind": "text", "text": text}
        case {"file": dict(file)}:
            names = {"fileWithUri": "uri", "fileWithBytes": "bytes", "mimeType": "mimeType"}
            ordered = {names[name]: file[name] for name in names if name in file}
            rebuilt = {"kind": "file", "file": ordered | {k: v for k, v in file.items() if k not in names}}
        case {"data": {"data": data}}:
            rebuilt = {"kind": "data", "data": data}
        case _:
            return part
    return rebuilt | {key: value for key, value in part.items() if key != rebuilt["kind"]}


def _holders(members: dict[str, Any], depth: int = 3) -> Iterator[dict[str, Any]]:
    """The object, and those inside it that any version keeps a push notification config in."""
    yield members
    for name in HOOK_HOLDERS:
        if members.get(name) is not None:
            if not depth:
                raise malformed(f"{name} is nested deeper than any version of A2A nests it")
            yield from _holders(known(members[name], name), depth - 1)


def _urls(holders: list[dict[str, Any]]) -> tuple[str, ...]:
    urls = tuple(holder["url"] for holder in holders if holder.get("url") not in (None, ""))
    if not all(isinstance(url, str) for url in urls):
        raise malformed("a push notification url must be text")
    return urls


def _tasks_in(members: dict[str, Any]) -> Iterator[str]:
    if "taskId" in members:
        yield identifier(members["taskId"], "taskId")
    for name in ("name", "parent"):
        if resource := name in members and identifier(members[name], name):
            if not (match := _RESOURCE.fullmatch(resource)):
                raise malformed(f"{name} must be tasks/ID or tasks/ID/pushNotificationConfigs/ID")
            yield match[1]


def _one_of(members: dict[str, Any], usual: str, other: str) -> str:
    if usual in members and other in members:
        raise malformed(f"{usual} and {other} are two spellings of one field; send one")
    return other if other in members else usual


def _agreed(what: str, named: set[str]) -> str:
    named.discard("")
    if len(named) > 1:
        raise malformed(f"the request names more than one {what}; name the same one everywhere")
    return named.pop() if named else ""
