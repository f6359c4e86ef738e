"""The streams and WebSockets that are open, so that one can be ended when its caller would now be refused."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from a2a_proxy.config.models import Agent
from a2a_proxy.policy.facts import Facts
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import Refusal

CUT_SECONDS = 0.5  # A stream that is ended has this long to take its last bytes.


@dataclass(slots=True, eq=False)
class OpenStream:
    agent: Agent  # as it was configured when it admitted the call
    facts: Facts
    call: Call  # Its message is gone.
    peer: str
    end: Callable[[Refusal], Awaitable[None]]
    asked: tuple[str, ...] = ()  # The HTTP registry's word on these names decides whether it may go on.

    @property
    def parties(self) -> tuple[str, ...]:
        return *self.facts.parties, self.peer


class OpenStreams:
    def __init__(self) -> None:
        self.all: set[OpenStream] = set()
        self.unreviewed: set[OpenStream] = set()  # A reload may have come since these were admitted.

    def add(self, stream: OpenStream) -> None:
        self.all.add(stream)
        self.unreviewed.add(stream)

    def discard(self, stream: OpenStream) -> None:
        self.all.discard(stream)
        self.unreviewed.discard(stream)
