"""gRPC messages as JSON values, through a2a-sdk's types. They are an extra, so they load on first use."""

import json
from functools import cache
from typing import Any

from a2a_proxy.wire import protobuf_size
from a2a_proxy.wire.outcome import CONTENT
from a2a_proxy.wire.refusal import PARSE_ERROR, malformed
from a2a_proxy.wire.splice import Patch


@cache
def types() -> dict[str, tuple[Any, Any]]:
    """Returns the request and response classes of each method, by its full name."""
    from a2a.compat.v0_3 import a2a_v0_3_pb2
    from a2a.types import a2a_pb2
    from google.protobuf.message_factory import GetMessageClass

    services = [module.DESCRIPTOR.services_by_name["A2AService"] for module in (a2a_pb2, a2a_v0_3_pb2)]
    return {
        f"/{service.full_name}/{m.name}": (GetMessageClass(m.input_type), GetMessageClass(m.output_type))
        for service in services
        for m in service.methods
    }


def read_request(method: str, body: bytes, max_depth: int, max_values: int) -> dict[str, Any]:
    protobuf_size.check(types()[method][0].DESCRIPTOR, body, max_depth, max_values)
    try:
        return _read(types()[method][0], body)
    except ValueError:
        raise malformed("the message is not valid protobuf for this method", PARSE_ERROR) from None


def read_response(method: str, body: bytes) -> dict[str, Any]:
    """Raises ValueError."""
    return _read(types()[method][1], body)


def read_outline(method: str, body: bytes) -> dict[str, Any]:
    """Reads a response without its content, which takes many times its size as values. Raises ValueError."""
    return _read(_outline_type(method), body)


def write_response(method: str, value: dict[str, Any]) -> bytes:
    from google.protobuf.json_format import ParseDict

    return bytes(ParseDict(value, types()[method][1](), ignore_unknown_fields=True).SerializeToString())


def write_status(code: int, message: str, details: list[dict[str, Any]]) -> bytes:
    """Serializes a `google.rpc.Status` whose details are `ErrorInfo`s."""
    from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]

    status = status_pb2.Status(code=code, message=message)
    for info in details:
        status.details.add().Pack(error_details_pb2.ErrorInfo(reason=info["reason"], domain=info["domain"]))
    return bytes(status.SerializeToString())


def read_status(body: bytes) -> str | None:
    """Returns the message of a `google.rpc.Status`, or None if the body is none."""
    from google.protobuf.message import DecodeError
    from google.rpc import status_pb2

    try:
        status = status_pb2.Status.FromString(body)
    except DecodeError:
        return None
    return str(status.message) if status.code else None


def edit_request(method: str, body: bytes, patch: Patch) -> bytes:
    """Keeps every field that the patch does not name, unknown ones too."""
    message = types()[method][0].FromString(body)
    try:
        _apply(message, patch)
    except UnicodeEncodeError:
        raise malformed("gRPC cannot carry a lone surrogate; send Unicode text") from None
    return bytes(message.SerializeToString())


@cache
def _outline_type(method: str) -> Any:
    from google.protobuf.message_factory import GetMessageClass

    whole = types()[method][1].DESCRIPTOR
    return GetMessageClass(_without_content(whole.file).FindMessageTypeByName(whole.full_name))


@cache
def _without_content(file: Any) -> Any:
    """Returns a pool in which the file's types lack the fields of content, so that a parser skips those."""
    from google.protobuf import descriptor_pb2, descriptor_pool

    pool = descriptor_pool.DescriptorPool()

    def add(each: Any) -> None:
        for dependency in each.dependencies:
            add(dependency)
        described = descriptor_pb2.FileDescriptorProto.FromString(each.serialized_pb)
        for kind in described.message_type if each is file else ():
            for field in [field for field in kind.field if field.name in CONTENT]:
                kind.field.remove(field)
        pool.Add(described)

    add(file)
    return pool


def _read(kind: Any, body: bytes) -> dict[str, Any]:
    from google.protobuf import json_format, message

    try:
        return json_format.MessageToDict(kind.FromString(body))
    except (message.DecodeError, json_format.Error) as error:
        raise ValueError("not valid protobuf") from error


def _apply(message: Any, patch: Patch) -> None:
    for key, change in patch.items():
        if message.DESCRIPTOR.name == "Struct":
            message.fields.pop(key, None)
            if isinstance(change, bytes):
                message[key] = json.loads(change)
            continue
        name = next(field.name for field in message.DESCRIPTOR.fields if field.json_name == key)
        if change is None:
            message.ClearField(name)
        elif isinstance(change, bytes):
            setattr(message, name, json.loads(change))
        else:
            _apply(getattr(message, name), change)
