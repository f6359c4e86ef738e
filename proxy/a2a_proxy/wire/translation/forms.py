"""The forms of a call. A form is one version of A2A on one binding."""

from typing import NamedTuple

from a2a_proxy.wire.traffic import Binding


class Form(NamedTuple):
    binding: Binding
    version: str

    def __str__(self) -> str:
        names = {Binding.JSONRPC: "JSON-RPC", Binding.GRPC: "gRPC"}
        return f"A2A {self.version} on {names.get(self.binding, self.binding)}"

    @property
    def is_grpc(self) -> bool:
        return self.binding is Binding.GRPC
