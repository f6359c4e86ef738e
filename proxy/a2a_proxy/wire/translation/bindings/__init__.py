"""How each binding wraps a request, an answer and an error."""

from a2a_proxy.wire.traffic import Binding
from a2a_proxy.wire.translation.bindings.base import Wrapping
from a2a_proxy.wire.translation.bindings.grpc import GrpcWrapping
from a2a_proxy.wire.translation.bindings.jsonrpc import JsonRpcWrapping
from a2a_proxy.wire.translation.bindings.rest import RestWrapping

WRAPPINGS: dict[Binding, Wrapping] = {
    Binding.JSONRPC: JsonRpcWrapping(),
    Binding.REST: RestWrapping(),
    Binding.GRPC: GrpcWrapping(),
}
