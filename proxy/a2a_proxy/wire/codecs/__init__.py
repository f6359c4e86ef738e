"""One codec for each binding. All that differs between bindings is in them."""

from a2a_proxy.wire.codecs.base import Codec
from a2a_proxy.wire.codecs.grpc import GrpcCodec
from a2a_proxy.wire.codecs.jsonrpc import JsonRpcCodec
from a2a_proxy.wire.codecs.plain_http import PlainHttpCodec
from a2a_proxy.wire.codecs.rest import RestCodec
from a2a_proxy.wire.traffic import Binding

__all__ = ["CODECS", "Codec"]

CODECS: dict[Binding, Codec] = {
    Binding.JSONRPC: JsonRpcCodec(),
    Binding.REST: RestCodec(),
    Binding.GRPC: GrpcCodec(),
    Binding.HTTP: PlainHttpCodec(),
}
