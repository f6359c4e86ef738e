"""A decoded request, in one form for every binding and version."""

from typing import Any

from msgspec import Struct

from a2a_proxy.wire.operations import EXTENSION_METHOD, UNKNOWN, V03, Operation
from a2a_proxy.wire.traffic import Binding, Request


class Message(Struct):
    id: str
    parts: Any  # as a sender envelope covers them
    metadata: dict[str, Any]
    skill: str
    key: str  # its name among the parameters


class Call(Struct):
    """Decoding fills it in step by step, so that a refusal can be written in as much as was understood."""

    request: Request
    binding: Binding
    version: str = V03  # of its method or path
    operation: Operation = UNKNOWN
    method: str = ""  # of an extension
    other_version: str = ""  # under which an agent may read it, since its `A2A-Version` disagrees
    rpc_id: str | float | None = None
    params: dict[str, Any] = {}  # as spelled
    tenant: str = ""
    task: str = ""
    context: str = ""
    references: tuple[str, ...] = ()  # every other task that it names
    webhooks: tuple[str, ...] = ()
    message: Message | None = None
    is_read: bool = False  # Decoding has been tried.

    @property
    def name(self) -> str:
        """An extension's method is the caller's own text, so it must not become a label of a metric."""
        return self.method or self.operation.name

    @property
    def form(self) -> str:
        """Names its version and binding, as in `0.3 JSONRPC`."""
        return f"{self.version} {self.binding}"

    @property
    def tasks(self) -> tuple[str, ...]:
        return (self.task, *self.references) if self.task else self.references

    @property
    def id_size(self) -> int:
        """The id is kept for as long as the call lasts, and may be as long as a body."""
        return len(self.rpc_id) if isinstance(self.rpc_id, str) else 0

    @property
    def streams(self) -> bool:
        if self.operation is UNKNOWN or self.operation is EXTENSION_METHOD:
            return self.request.headers.get("Accept", "").startswith("text/event-stream")
        return self.operation.streams

    def drop_content(self) -> None:
        """Frees the body and all that was parsed from it, but its ids."""
        self.request.body, self.params = b"", {}
        if message := self.message:
            message.parts, message.metadata = None, {}
