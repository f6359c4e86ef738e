"""A decoded request, in one form for every binding and version."""

from typing import Any

from msgspec import Struct

from a2a_proxy.wire.operations import EXTENSION_METHOD, UNKNOWN, V03, Operation
from a2a_proxy.wire.traffic import Binding, Request


class Message(Struct):
    id: str
    parts: Any  # They are in the form that a sender envelope covers.
    metadata: dict[str, Any]
    skill: str
    key: str  # This is the message's name among the parameters.


class Call(Struct):
    """A decoded request. It is filled in step by step, so that a refusal can use what was decoded so far."""

    request: Request
    binding: Binding
    version: str = V03  # This is the version that its method or path belongs to.
    operation: Operation = UNKNOWN
    method: str = ""  # Only an extension method sets this.
    other_version: str = ""  # `A2A-Version` disagrees with `version`, so an agent may use this one.
    rpc_id: str | float | None = None
    params: dict[str, Any] = {}  # They are spelled as the caller wrote them.
    tenant: str = ""
    task: str = ""
    context: str = ""
    references: tuple[str, ...] = ()  # These are all the other tasks that it names.
    webhooks: tuple[str, ...] = ()
    message: Message | None = None
    is_read: bool = False  # Decoding has been tried.

    @property
    def name(self) -> str:
        """Returns the operation's name. An extension's is the caller's text, so never use it as a label."""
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
        """Returns the size of the JSON-RPC id, which is kept throughout and may be as large as a body."""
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
