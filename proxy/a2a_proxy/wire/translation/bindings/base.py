"""The interface that each binding implements for translation."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import Operation
from a2a_proxy.wire.traffic import Event, Reply
from a2a_proxy.wire.translation.crossing import Crossing
from a2a_proxy.wire.translation.failure import Failure
from a2a_proxy.wire.translation.model import Members

PING = object()  # An event that only keeps its stream alive is read as this.


@dataclass(slots=True)
class Parcel:
    """A request without its binding's wrapping."""

    params: Members
    query: str = ""  # the parameters that are not A2A's, as they were spelled
    config: str = ""  # the id of a push config, where the path had it
    envelope: Members = field(default_factory=lambda: {"id": 1})  # what JSON-RPC has beside the call


class Wrapped(NamedTuple):
    method: str
    path: str
    query: str
    body: bytes


class Party(NamedTuple):
    """What an answer's wrapping depends on."""

    operation: Operation
    version: str
    rpc_id: Any = None


class Wrapping(ABC):
    """A wrapping holds no state. Each of its methods may raise Refusal."""

    @abstractmethod
    def read_request(self, call: Call, crossing: Crossing) -> Parcel: ...

    @abstractmethod
    def write_request(self, operation: Operation, parcel: Parcel, crossing: Crossing) -> Wrapped: ...

    @abstractmethod
    def read_answer(self, party: Party, data: bytes, crossing: Crossing) -> Any:
        """Returns the result in a success, or else the Failure."""

    def read_event(self, party: Party, event: Event, crossing: Crossing) -> Any:
        """Returns the result in an event, or else the Failure, or PING."""
        return PING if event.data is None else self.read_answer(party, event.data, crossing)

    @abstractmethod
    def read_failure(self, party: Party, reply: Reply) -> Failure:
        """Reads a reply whose status is that of an error."""

    @abstractmethod
    def write_answer(self, party: Party, result: Any, crossing: Crossing) -> bytes: ...

    @abstractmethod
    def write_failure(self, party: Party, failure: Failure) -> Reply: ...

    @abstractmethod
    def event(self, data: bytes, source: Event | None = None, *, is_error: bool = False) -> Event:
        """Writes an event, with what else its `source` says if the binding has a place for that."""

    def pings(self, event: Event) -> list[Event]:
        """Returns what is passed on of an event that was read as PING."""
        return []
