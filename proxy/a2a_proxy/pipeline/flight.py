"""The state of a call in flight, which the pipeline and the transport share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from a2a_proxy.pipeline.limits.memory import Share
from a2a_proxy.wire.refusal import Refusal

if TYPE_CHECKING:
    from a2a_proxy.telemetry.spans import Spans


class Flight(Struct, eq=False):
    memory: Share
    linger: float = 0  # The answer is awaited for this many seconds after the caller has stopped waiting.
    is_sent: bool = False  # A byte of the present attempt has left, so the agent may have acted.
    is_abandoned: bool = False  # The caller has left, or was told that the agent timed out.
    on_overdue: Callable[[Refusal], None] | None = None
    spans: "Spans | None" = None  # A call has them only with `traces`.

    def sending(self, copied: int) -> None:
        """Notes that the request leaves now, and that the transport keeps a copy of this many bytes."""
        self.is_sent = True
        if copied:
            self.memory.set_request(self.memory.request + copied)
        self.memory.set_reserved(0)

    def overdue(self, timeout: Refusal) -> None:
        """Raises the refusal, unless the call lingers. Then the transport waits on, until it is cancelled."""
        if not (self.linger and self.on_overdue):
            raise timeout
        self.on_overdue(timeout)
