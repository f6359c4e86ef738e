"""The common model: a2a-sdk's types of A2A 1.0, as JSON values. The SDK is an extra, loaded on first use.

The types give each object's fields. Their messages would round numbers, reorder keys and copy large parts,
and the SDK's conversions to and from 0.3 drop fields in silence, reject real agents' loose answers, and take
three times as long. So the dialects convert, and tests/wire/translation/test_sdk.py holds them to the SDK's
conversions in all that those keep.
"""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from a2a_proxy.wire.fields import folded
from a2a_proxy.wire.operations import Operation

Members = dict[str, Any]

# A push config has one type in 1.0, and another in 0.3 for each of these three places.
HOOK = "TaskPushNotificationConfig"
NEW_HOOK = "CreateTaskPushNotificationConfigRequest"
HOOK_OF_MESSAGE = "PushNotificationConfig"


class Field(NamedTuple):
    name: str
    type: str  # of a scalar, an enum or a well-known type, or else the name of a shape
    is_list: bool = False


@dataclass(frozen=True, slots=True)
class Shape:
    name: str
    fields: dict[str, Field]  # by every spelling


# These are the other names under which 0.3 has a field.
_RENAMED = {
    "SendMessageRequest": {"request": "message"},
    "SendMessageConfiguration": dict.fromkeys(
        ("pushNotification", "pushNotificationConfig"), "taskPushNotificationConfig"
    ),
    "Message": {"content": "parts"},
    "TaskStatus": {"update": "message"},
}
_ONLY_IN_03 = ("kind", "file", "blocking", "metadata", "pushNotificationConfigId")
# The model has these too, so that they pass between two forms of 0.3.
_OF_03 = {
    "TaskStatusUpdateEvent": Field("final", "bool"),
    "AuthenticationInfo": Field("schemes", "string", is_list=True),
}


@cache
def shapes() -> dict[str, Shape]:
    found = {name: _shape(each) for name, each in _file().message_types_by_name.items()}
    return found | {name: replace(found[HOOK], name=name) for name in (NEW_HOOK, HOOK_OF_MESSAGE)}


@cache
def names_in(shape: str) -> frozenset[str]:
    """Returns each name that means something in such an object in either version, in its folded form."""
    return frozenset(map(folded, (*shapes()[shape].fields, *_ONLY_IN_03)))


@cache
def request_of(operation: Operation) -> str:
    return NEW_HOOK if operation.takes == "new hook" else _method(operation).input_type.name


@cache
def answer_of(operation: Operation) -> str:
    return str(_method(operation).output_type.name)


@cache
def enum_values(name: str) -> dict[str | int, str]:
    """Gives each value's name in 1.0, by its number and by each spelling that a version has."""
    found: dict[str | int, str] = {}
    for value in _file().enum_types_by_name[name].values:
        short = value.name.removeprefix("TASK_STATE_").removeprefix("ROLE_")
        for spelling in (value.name, short, short.lower(), short.lower().replace("_", "-")):
            doubled = spelling.replace("CANCELED", "CANCELLED").replace("canceled", "cancelled")
            found |= dict.fromkeys((value.number, spelling, doubled), value.name)
    return found | {"unknown": found[0], "": found[0]}


def spellings(name: str) -> tuple[str, str]:
    return name, re.sub("([A-Z])", r"_\1", name).lower()


def _file() -> Any:
    from a2a.types import a2a_pb2

    return a2a_pb2.DESCRIPTOR


def _method(operation: Operation) -> Any:
    return _file().services_by_name["A2AService"].methods_by_name[operation.name]


def _shape(descriptor: Any) -> Shape:
    fields = {each.json_name: _field(each) for each in descriptor.fields}
    fields |= {old: fields[new] for old, new in _RENAMED.get(descriptor.name, {}).items()}
    if extra := _OF_03.get(descriptor.name):
        fields[extra.name] = extra
    return Shape(descriptor.name, {each: field for name, field in fields.items() for each in spellings(name)})


def _field(described: Any) -> Field:
    scalars = {
        described.TYPE_STRING: "id" if described.name.endswith(("id", "ids")) else "string",
        described.TYPE_BOOL: "bool",
        described.TYPE_INT32: "int32",
        described.TYPE_BYTES: "bytes",
    }
    kind = scalars.get(described.type) or (described.message_type or described.enum_type).name
    if described.name == "task_push_notification_config":
        kind = HOOK_OF_MESSAGE
    return Field(described.json_name, kind, is_list=described.default_value == [])
