"""gRPC, which has a method for each operation and a status for each error."""

from typing import Any
from urllib.parse import parse_qsl

from a2a_proxy.wire import protobuf, status
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs.grpc import STATUS_DETAILS
from a2a_proxy.wire.operations import GRPC_SERVICES, V03, Operation
from a2a_proxy.wire.traffic import Event, Reply
from a2a_proxy.wire.translation import doubles, failure
from a2a_proxy.wire.translation.bindings import grpc_details, grpc_messages
from a2a_proxy.wire.translation.bindings.base import Parcel, Party, Wrapped, Wrapping
from a2a_proxy.wire.translation.crossing import Crossing
from a2a_proxy.wire.translation.failure import Failure

MAX_MESSAGE = 1000  # bytes, since a status travels as metadata, of which clients take 8 KiB


class GrpcWrapping(Wrapping):
    def read_request(self, call: Call, crossing: Crossing) -> Parcel:
        return Parcel(grpc_messages.read(protobuf.types()[call.request.path][0], call.request.body, crossing))

    def write_request(self, operation: Operation, parcel: Parcel, crossing: Crossing) -> Wrapped:
        for name, _ in parse_qsl(parcel.query, keep_blank_values=True):
            raise crossing.refusal((None, name), "is in the query, and gRPC has none")
        method = _method(operation, crossing.target.version)
        return Wrapped(
            "POST", method, "", grpc_messages.write(protobuf.types()[method][0], parcel.params, crossing)
        )

    def read_answer(self, party: Party, data: bytes, crossing: Crossing) -> Any:
        return grpc_messages.read(
            protobuf.types()[_method(party.operation, party.version)][1], data, crossing
        )

    def read_failure(self, party: Party, reply: Reply) -> Failure:
        packed = dict(reply.trailers).get(STATUS_DETAILS)
        details = grpc_details.read(packed) if isinstance(packed, bytes) else []
        given, message = status.of_grpc(reply.status), reply.phrase or ""
        if given.name == "RESOURCE_EXHAUSTED" and "larger than max" in message:
            given = status.of_http(413)  # The libraries say so of a message that no retry would mend.
        return failure.of_status(given, message, details, party.operation)

    def write_answer(self, party: Party, result: Any, crossing: Crossing) -> bytes:
        return grpc_messages.write(
            protobuf.types()[_method(party.operation, party.version)][1], result, crossing
        )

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
