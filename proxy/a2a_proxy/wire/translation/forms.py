"""The forms in which a call can travel."""

from typing import NamedTuple

from a2a_proxy.wire.operations import EXTENSION_METHOD, V03, Operation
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


def can_carry(operation: Operation, version: str) -> bool:
    """Tells whether a call can be translated to a form of that version.

    An extension's shapes are not known here, and 0.3 defines no way to list tasks that its agents have.
    """
    return operation is not EXTENSION_METHOD and not (operation.gives == "tasks" and version == V03)
