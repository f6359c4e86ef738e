"""What a transport knows of the call that it carries, and what it tells the pipeline."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from a2a_proxy.pipeline.limits.memory import Share
from a2a_proxy.wire.refusal import Refusal

if TYPE_CHECKING:
    from a2a_proxy.telemetry.spans import Spans


class Flight:
    __slots__ = ("is_abandoned", "is_sent", "linger", "memory", "on_overdue", "spans")

    def __init__(self, memory: Share) -> None:
        self.memory = memory
        self.linger = 0.0  # The answer is awaited for this many seconds after the caller has stopped waiting.
        self.is_sent = False  # A byte of the present attempt has left, so the agent may have acted.
        self.is_abandoned = False  # The caller has left, or was told that the agent timed out.
        self.on_overdue: Callable[[Refusal], None] | None = None
        self.spans: Spans | None = None  # A call has them only with `traces`.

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
