"""The gRPC binding. A stream has no room for a seal between its messages, so its one seal is a trailer."""

from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, Any

from a2a_proxy.lazy import LazyModule
from a2a_proxy.wire import status
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs.base import VALUE_SIZE, Codec
from a2a_proxy.wire.interfaces import Interface, is_proxys_tenant
from a2a_proxy.wire.operations import BY_GRPC_METHOD
from a2a_proxy.wire.outcome import TERMINAL, Outcome
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.splice import Patch
from a2a_proxy.wire.traffic import Binding, Event, Replayed, Reply, Request

if TYPE_CHECKING:
    from a2a_proxy.wire import protobuf
else:
    protobuf = LazyModule("a2a_proxy.wire.protobuf")

STATUS_DETAILS = "grpc-status-details-bin"
_HIGH_BYTES = bytes(range(32, 256))


class GrpcCodec(Codec):
    has_url = False
    states_version = False
    keeps_key_order = False
    ends_with_status = True
    unauthenticated = 16

    def locate(self, listed: Iterable[Interface], call: Call, path: str) -> Interface | None:
        return next(
            (i for i in listed if i.binding is Binding.GRPC and i.version in ("", call.version)), None
        )

    def read_request(self, call: Call, max_depth: int, max_values: int, extensions: Container[str]) -> None:
        method = call.request.path
        call.operation, call.version = BY_GRPC_METHOD[method]
        call.params = protobuf.read_request(method, call.request.body, max_depth, max_values)

    def parsed_size(self, body: bytes, max_values: int) -> int:
        """Estimates the memory of a parsed message.

        It is held as protobuf and as JSON values. Each short value has a low byte for its size.
        """
        return 3 * len(body) + VALUE_SIZE * min(len(body.translate(None, _HIGH_BYTES)), max_values)

    def proof_target(self, request: Request) -> str:
        return request.path

    def patched_body(self, request: Request, patch: Patch) -> bytes:
        return protobuf.edit_request(request.path, request.body, patch)

    def stated_tenant(self, call: Call) -> str:
        return "" if is_proxys_tenant(Binding.GRPC, call.tenant) else call.tenant

    def succeeded(self, status: int) -> bool:
        return status == 0

    def failed(self, status: int) -> bool:
        return status != 0

    def read_answer(self, call: Call, body: bytes, exact: bool) -> Any:
        try:
            read = protobuf.read_response if exact else protobuf.read_outline
            return read(call.request.path, body)
        except (ValueError, RecursionError):
            raise ValueError("its answer cannot be parsed") from None

    def write_answer(self, call: Call, result: Any) -> bytes:
        return protobuf.write_response(call.request.path, result)

    def success(self, call: Call, result: Any) -> Reply:
        body = self.write_answer(call, result)
        return Reply(0, source=Replayed(Event(body, body))) if call.streams else Reply(0, body=body)

    def error(self, call: Call, refusal: Refusal) -> Reply:
        code, message = status.in_a2a(refusal).grpc, str(refusal)
        details = protobuf.write_status(code, message, status.details(refusal))
        return Reply(code, body=details, phrase=message, trailers=((STATUS_DETAILS, details),))

    def error_events(self, call: Call, refusal: Refusal) -> list[Event]:
        return []  # The stream's final status says it.

    def strip_unsealed(self, event: Event) -> None:
        """Does nothing, since a gRPC message is all data."""

    def must_carry_seal(self, event: Event, outcome: Outcome) -> bool:
        return False

    def awaits_last_seal(self, outcome: Outcome, count: int) -> bool:
        """Tells whether to hold an event until the seal.

        Only an event after which the stream ends can wait for the trailer.
        """
        return outcome.state in TERMINAL or (outcome.is_message and count == 1)
