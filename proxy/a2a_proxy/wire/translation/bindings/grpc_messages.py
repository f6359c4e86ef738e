"""gRPC messages as JSON values, through a2a-sdk's types. Protobuf is an extra, so it loads on first use."""

from binascii import a2b_base64
from collections.abc import Iterator
from functools import cache
from typing import Any

from a2a_proxy.wire import answers, protobuf_size
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.translation.crossing import MAX_GRPC_VALUES, Crossing, Path
from a2a_proxy.wire.translation.model import Members


def read(kind: Any, body: bytes, crossing: Crossing) -> Members:
    from google.protobuf import json_format
    from google.protobuf.message import DecodeError

    try:
        if len(body) > MAX_GRPC_VALUES:  # A member of a struct takes four fields.
            protobuf_size.check(kind.DESCRIPTOR, body, len(body), 4 * MAX_GRPC_VALUES)
    except Refusal:
        raise crossing.too_many(MAX_GRPC_VALUES, "values for gRPC") from None
    try:
        message = kind.FromString(body)
        size = message.ByteSize()
        message.DiscardUnknownFields()
        if message.ByteSize() != size:
            for path, value in _unknown_fields(kind.FromString(body), None):
                crossing.lose(path, value, "is a protobuf field that A2A does not define")
        return json_format.MessageToDict(message)
    except (DecodeError, json_format.Error, ValueError, RecursionError):
        raise answers.invalid("its answer cannot be parsed, or has a number that is not finite") from None


def _unknown_fields(message: Any, path: Path) -> Iterator[tuple[Path, str]]:
    """Yields each by its number, with its value as text."""
    from google.protobuf.unknown_fields import UnknownFieldSet

    for each in UnknownFieldSet(message):  # type: ignore[attr-defined]
        yield (
            (path, str(each.field_number)),
            each.data.hex() if isinstance(each.data, bytes) else str(each.data),
        )
    for field, value in message.ListFields():
        if field.message_type and field.message_type.file is message.DESCRIPTOR.file:
            if hasattr(value, "ListFields"):
                yield from _unknown_fields(value, (path, field.json_name))
            elif not field.message_type.GetOptions().map_entry:
                for index, item in enumerate(value):
                    yield from _unknown_fields(item, ((path, field.json_name), index))


def write(kind: Any, members: Members, crossing: Crossing) -> bytes:
    """A card is not walked, so it can have anything, and loses the fields that protobuf lacks."""
    from google.protobuf import json_format

    message = kind()
    if kind.DESCRIPTOR.name != "AgentCard":
        _fill(message, members)
        return bytes(message.SerializeToString())
    try:
        return bytes(json_format.ParseDict(members, message, ignore_unknown_fields=True).SerializeToString())
    except (json_format.Error, ValueError, TypeError, OverflowError, SystemError):
        raise crossing.refusal((None, "card"), "does not fit its protobuf message") from None


def _fill(message: Any, members: Members) -> None:
    """Sets values that a crossing has checked. `ParseDict` would check them again, at 40 ms for each MiB."""
    fields = _fields(message.DESCRIPTOR)
    for key, value in members.items():
        name, holds = fields[key]
        if holds == "bytes":
            setattr(message, name, a2b_base64(value))
        elif not holds and isinstance(value, list):
            getattr(message, name).extend(value)
        elif not holds:
            setattr(message, name, value)
        elif holds == "Timestamp":
            getattr(message, name).FromJsonString(value)
        elif holds == "Value":
            _set_value(getattr(message, name), value)
        elif isinstance(value, list):
            for item in value:
                _fill(getattr(message, name).add(), item)
        else:
            (inner := getattr(message, name)).SetInParent()
            if holds == "Struct":
                inner.update(value)
            else:
                _fill(inner, value)


def _set_value(into: Any, value: Any) -> None:
    from google.protobuf import json_format

    if isinstance(value, dict) and value:
        into.struct_value.update(value)
    else:
        json_format.ParseDict(value, into)


@cache
def _fields(descriptor: Any) -> dict[str, tuple[str, str]]:
    """Gives each field's name, and that of its message type or else "bytes" or "", by its name in JSON."""

    def holds(field: Any) -> str:
        return "bytes" if field.type == field.TYPE_BYTES else getattr(field.message_type, "name", "")

    return {field.json_name: (field.name, holds(field)) for field in descriptor.fields}
