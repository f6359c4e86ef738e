"""The interface that each binding's codec implements."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from typing import Any

from msgspec.structs import replace

from a2a_proxy.wire import query
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.outcome import Outcome
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.splice import Patch, literal
from a2a_proxy.wire.traffic import Event, Reply, Request

VALUE_SIZE = 100  # A parsed value takes about this many bytes, besides its text.


class Codec(ABC):
    """Reads and writes one binding. A codec holds no state and does no I/O."""

    is_a2a = True  # Its requests are A2A operations, which the rules can read.
    has_url = True  # A request names its agent by host and path.
    states_version = True  # An agent may read a request by its `A2A-Version`, and none means 0.3.
    keeps_key_order = True  # A sender envelope's digest of the parts survives it.
    has_request_id = False  # An answer repeats an id from the request's body.
    has_errors_in_body = False  # An error may come under the status of a success.
    ends_with_status = False  # A stream ends with a status, which its last seal covers.
    unauthenticated: int  # This status asks for a better credential.

    # Requests

    @abstractmethod
    def locate(self, listed: Iterable[Interface], call: Call, path: str) -> Interface | None:
        """Finds the interface that a request belongs to, given the path under its agent's base URL."""

    def choices(self, listed: Iterable[Interface], call: Call) -> list[Interface]:
        """Returns the interfaces that can take a call which came to none of their URLs, the best first."""
        return [each for each in listed if each.binding is call.binding and each.version == call.version]

    @abstractmethod
    def read_request(self, call: Call, max_depth: int, max_values: int, extensions: Container[str]) -> None:
        """Fills in the call's operation, version and parameters. Raises Refusal.

        `extensions` are the methods outside A2A that may pass, where the binding has such.
        """

    @abstractmethod
    def parsed_size(self, body: bytes, max_values: int) -> int:
        """Estimates the most memory that reading a request takes, besides its body."""

    @abstractmethod
    def proof_target(self, request: Request) -> str:
        """Returns the `target` claim of the request's proof."""

    def may_hold_secret(self, request: Request, api_key_place: str | None) -> bool:
        """Tells whether the query may hold what no receipt must keep, given where API keys travel."""
        if not request.query:
            return False
        return api_key_place == "query" or not (self.is_a2a and query.is_only_a2a(request.query))

    @abstractmethod
    def patched_body(self, request: Request, patch: Patch) -> bytes:
        """Applies a patch of the parameters, and keeps all that the patch does not name."""

    def stated_tenant(self, call: Call) -> str:
        """Returns the tenant that the caller means for the agent to see."""
        return call.tenant

    def with_tenant(self, call: Call, tenant: str) -> Request:
        """Returns the request with this tenant, or with none for "". A2A 0.3 has no tenants."""
        if call.tenant == tenant or call.version != V10:
            return call.request
        patch: Patch = {"tenant": literal(tenant) if tenant else None}
        return replace(call.request, body=self.patched_body(call.request, patch))

    # Answers

    @abstractmethod
    def succeeded(self, status: int) -> bool: ...

    @abstractmethod
    def failed(self, status: int) -> bool:
        """Tells whether a client takes the status for an error. A redirect neither succeeds nor fails."""

    def may_be_empty(self, call: Call) -> bool:
        """Tells whether a success that usually names tasks may come with no body."""
        return False

    @abstractmethod
    def read_answer(self, call: Call, body: bytes, exact: bool) -> Any:
        """Parses an answer or an event. Raises ValueError with the cause.

        Unless it is to be `exact`, numbers may be rounded, and what no outcome depends on may be missing.
        """

    def result_of(self, answer: Any) -> Any:
        """Takes a parsed answer's result out of its wrapping."""
        return answer

    @abstractmethod
    def write_answer(self, call: Call, result: Any) -> bytes: ...

    @abstractmethod
    def success(self, call: Call, result: Any) -> Reply:
        """Writes an answer that the proxy gives in the agent's place."""

    @abstractmethod
    def error(self, call: Call, refusal: Refusal) -> Reply:
        """Writes a refusal as a whole reply, which is also how a broken stream ends."""

    # Streams and their seals

    @abstractmethod
    def error_events(self, call: Call, refusal: Refusal) -> list[Event]:
        """Returns the events that tell a client that its open stream is broken."""

    @abstractmethod
    def strip_unsealed(self, event: Event) -> None:
        """Drops whatever a client could take for data, and a seal does not cover."""

    @abstractmethod
    def must_carry_seal(self, event: Event, outcome: Outcome) -> bool:
        """Tells whether a signing peer's event has to bring a valid seal with it."""

    @abstractmethod
    def awaits_last_seal(self, outcome: Outcome, count: int) -> bool:
        """Tells whether a signing peer's event, the `count`th, is held until its stream has ended."""
