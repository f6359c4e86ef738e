"""gRPC, whose messages a2a-sdk's types read and write. Protobuf is an extra, so it loads on first use."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from a2a_proxy.wire import answers, protobuf, protobuf_size, status
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs.grpc import STATUS_DETAILS
from a2a_proxy.wire.operations import GRPC_SERVICES, V03, Operation
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Event, Reply
from a2a_proxy.wire.translation import doubles, failure
from a2a_proxy.wire.translation.bindings import grpc_details
from a2a_proxy.wire.translation.bindings.base import Parcel, Party, Wrapped, Wrapping
from a2a_proxy.wire.translation.crossing import MAX_GRPC_VALUES, Crossing, Path
from a2a_proxy.wire.translation.failure import Failure
from a2a_proxy.wire.translation.model import Members

MAX_MESSAGE = 1000  # bytes, since a status travels as metadata, of which clients take 8 KiB


class GrpcWrapping(Wrapping):
    def read_request(self, call: Call, crossing: Crossing) -> Parcel:
        return Parcel(_read(protobuf.types()[call.request.path][0], call.request.body, crossing))

    def write_request(self, operation: Operation, parcel: Parcel, crossing: Crossing) -> Wrapped:
        for name, _ in parse_qsl(parcel.query, keep_blank_values=True):
            raise crossing.refusal((None, name), "is in the query, and gRPC has none")
        method = _method(operation, crossing.target.version)
        return Wrapped("POST", method, "", _written(protobuf.types()[method][0], parcel.params, crossing))

    def read_answer(self, party: Party, data: bytes, crossing: Crossing) -> Any:
        return _read(protobuf.types()[_method(party.operation, party.version)][1], data, crossing)

    def read_failure(self, party: Party, reply: Reply) -> Failure:
        packed = dict(reply.trailers).get(STATUS_DETAILS)
        details = grpc_details.read(packed) if isinstance(packed, bytes) else []
        return failure.of_status(status.of_grpc(reply.status), reply.phrase or "", details, party.operation)

    def write_answer(self, party: Party, result: Any, crossing: Crossing) -> bytes:
        return _written(protobuf.types()[_method(party.operation, party.version)][1], result, crossing)

    def write_failure(self, party: Party, failure: Failure) -> Reply:
        message = doubles.as_unicode(failure.message[: MAX_MESSAGE + 1])
        if len(encoded := message.encode()) > MAX_MESSAGE:
            message = encoded[:MAX_MESSAGE].decode(errors="ignore") + "..."
        if party.version == V03 and not failure.refusal and (known := status.A2A_ERRORS.get(failure.code)):
            message = f"{known.name}: {message}"
        code = failure.status.grpc
        packed = grpc_details.write(code, message, failure.all_details())
        return Reply(code, body=packed, phrase=message, trailers=((STATUS_DETAILS, packed),))

    def event(self, data: bytes, source: Event | None = None, *, is_error: bool = False) -> Event:
        return Event(data, data)


def _method(operation: Operation, version: str) -> str:
    return f"/{GRPC_SERVICES[version]}/{operation.grpc_03 if version == V03 else operation.name}"


def _read(kind: Any, body: bytes, crossing: Crossing) -> Members:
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


def _written(kind: Any, members: Members, crossing: Crossing) -> bytes:
    """Only a card, which is not walked, can have fields that protobuf lacks."""
    from google.protobuf import json_format

    is_card = kind.DESCRIPTOR.name == "AgentCard"
    try:
        return bytes(
            json_format.ParseDict(members, kind(), ignore_unknown_fields=is_card).SerializeToString()
        )
    except (json_format.Error, ValueError, TypeError, OverflowError, SystemError):
        raise crossing.refusal(None, "does not fit its protobuf message") from None
