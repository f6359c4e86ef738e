"""Tracks open streams and WebSockets, so that one can be ended if its caller would now be refused."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from a2a_proxy.config.models import Agent
from a2a_proxy.policy.facts import Facts
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.registry import Record

CUT_SECONDS = 0.5  # A stream that is ended has this long to take its last bytes.


@dataclass(slots=True, eq=False)
class OpenStream:
    agent: Agent  # as it was configured when it admitted the call
    facts: Facts
    call: Call  # Its message is gone.
    peer: str
    end: Callable[[Refusal], Awaitable[None]]
    asked: tuple[str, ...] = ()  # The HTTP registry's word on these names decides whether it may go on.
    records: dict[str, Record | None] = field(default_factory=dict)  # It has given these since the opening.

    @property
    def parties(self) -> tuple[str, ...]:
        return *self.facts.parties, self.peer


class OpenStreams:
    def __init__(self) -> None:
        self.all: set[OpenStream] = set()
        self.due: set[OpenStream] = set()  # These have opened, or have a new record, since the last review.

    def add(self, stream: OpenStream) -> None:
        self.all.add(stream)
        self.due.add(stream)

    def discard(self, stream: OpenStream) -> None:
        self.all.discard(stream)
        self.due.discard(stream)

    def note(self, stream: OpenStream, name: str, record: Record | None) -> None:
        """Takes the HTTP registry's answer, which is None for a name that it does not know."""
        if stream.records.get(name, False) is not record and stream in self.all:
            stream.records[name] = record
            self.due.add(stream)
