"""The state of one translated call, which converts its answer or stream back to the caller's form."""

from typing import Any, Self

from msgspec.structs import replace

from a2a_proxy.wire import answers
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.operations import V03
from a2a_proxy.wire.traffic import Binding, Event, Replayed, Reply
from a2a_proxy.wire.translation import cards, dialects, headers, requests, results
from a2a_proxy.wire.translation.bindings import WRAPPINGS
from a2a_proxy.wire.translation.bindings.base import PING, Party
from a2a_proxy.wire.translation.crossing import Crossing
from a2a_proxy.wire.translation.failure import Failure
from a2a_proxy.wire.translation.forms import Form


class Translation:
    """Lasts as long as its call, and so holds nothing of the request but its ids."""

    def __init__(self, call: Call, sent: Call, wishes: requests.Wishes) -> None:
        self.caller = Form(call.binding, call.version)
        self.agent = Form(sent.binding, sent.version)
        self._operation = call.operation
        self._task = call.task
        self._wishes = wishes
        self._caller_party = Party(call.operation, call.version, wishes.rpc_id)
        self._agent_party = Party(sent.operation, sent.version)
        # A gRPC caller's stream ends with this. An error may be large, so only what is written of it is kept.
        self._failed_ending: Reply | None = None

    @classmethod
    def of(cls, call: Call, binding: Binding, version: str) -> tuple[Self, Call]:
        """Returns the translation of a decoded call, and the call to send. Raises Refusal.

        This reads the call's request and not its `params`, in which numbers are rounded. The call to
        send has no tenant, since that is the interface's.
        """
        sent, wishes = requests.converted(call, Form(binding, version))
        return cls(call, sent, wishes), sent

    def reply(self, reply: Reply) -> Reply:
        """Converts a whole reply, and takes its body. Raises INVALID_AGENT_RESPONSE."""
        codec, wrapping = CODECS[self.agent.binding], WRAPPINGS[self.agent.binding]
        if codec.failed(reply.status):
            return self._failed(reply, wrapping.read_failure(self._agent_party, reply))
        if not codec.succeeded(reply.status):
            raise answers.invalid(f"it answered {reply.status}, and a translated call cannot be redirected")
        is_rpc = self.caller.binding is self.agent.binding is Binding.JSONRPC
        if is_rpc and not reply.body and self._wishes.rpc_id is None:
            return reply  # A notification needs no answer.
        crossing = self._crossing_back()
        result = wrapping.read_answer(self._agent_party, reply.take_body(), crossing)
        if self._agent_party.operation is not self._operation and not isinstance(result, Failure):
            result = results.default_hook(result, self._task)
        if isinstance(result, Failure):
            return self._failed(reply, result)
        if self._operation.gives == "card":
            if not isinstance(result, dict):
                raise answers.invalid("its extended card is not a JSON object")
            return self.card_reply(reply, cards.in_version(result, self.caller.version))
        result = results.converted(crossing, self._operation, result, self._wishes.no_history)
        return self._succeeded(reply, self._written(result, crossing))

    def card_reply(self, reply: Reply, card: Card) -> Reply:
        """Gives the caller this extended card, as it is unless on gRPC. Raises INVALID_AGENT_RESPONSE."""
        if self.caller.is_grpc:
            card = cards.in_protobuf(card, self.caller.version)
        return self._succeeded(reply, self._written(card, self._crossing_back()))

    def opening(self, reply: Reply) -> Reply:
        """Converts the head of a stream. Its source is still the agent's."""
        head = self._head(reply, 0 if self.caller.is_grpc else 200)
        head.source = reply.source
        if not self.caller.is_grpc:
            head.headers["Content-Type"] = "text/event-stream"
            head.headers.setdefault("Cache-Control", "no-store")
        return head

    def refusal(self, reply: Reply, first: Event) -> Reply | None:
        """Returns the whole reply for a stream whose first event is an error. Raises Refusal."""
        if self.agent.is_grpc or not (b"error" in first.raw or b'"code"' in first.raw):
            return None
        found = WRAPPINGS[self.agent.binding].read_event(self._agent_party, first, self._crossing_back())
        return self._failed(reply, found) if isinstance(found, Failure) else None

    def event(self, event: Event) -> list[Event]:
        """Raises INVALID_AGENT_RESPONSE."""
        wrapping = WRAPPINGS[self.caller.binding]
        if self._failed_ending:
            return []
        crossing = self._crossing_back()
        result = WRAPPINGS[self.agent.binding].read_event(self._agent_party, event, crossing)
        if result is PING:
            return wrapping.pings(event)
        if isinstance(result, Failure):
            return self._error_events(result, event)
        result = results.converted(crossing, self._operation, result, self._wishes.no_history)
        return [wrapping.event(self._written(result, crossing), event)]

    def ending(self, ending: Reply) -> tuple[list[Event], Reply]:
        """Returns the last events of a stream, and its gRPC status and trailers."""
        if self.agent.is_grpc and ending.status:
            failure = WRAPPINGS[Binding.GRPC].read_failure(self._agent_party, ending)
            if self.caller.is_grpc:
                return [], self._failed(ending, failure)
            return self._error_events(failure), Reply(0, trust=ending.trust)
        if self._failed_ending:
            return [], replace(self._failed_ending, trust=ending.trust)
        return [], self._head(ending, 0) if self.caller.is_grpc else Reply(0, trust=ending.trust)

    def _crossing_back(self) -> Crossing:
        crossing = dialects.crossing(self.agent, self.caller, self._task, is_answer=True)
        crossing.writes_bare_bytes |= self._wishes.bare_bytes
        return crossing

    def _written(self, result: Any, crossing: Crossing) -> bytes:
        return WRAPPINGS[self.caller.binding].write_answer(self._caller_party, result, crossing)

    def _head(self, reply: Reply, status: int) -> Reply:
        head, trailers = headers.of_reply(reply, self.agent, self.caller)
        return Reply(status, head, trust=reply.trust, trailers=trailers)

    def _succeeded(self, reply: Reply, body: bytes) -> Reply:
        """An agent may answer a call for a stream with one result, and clients expect events."""
        if self._operation.streams:
            return replace(self.opening(reply), source=Replayed(WRAPPINGS[self.caller.binding].event(body)))
        new = self._head(reply, 0 if self.caller.is_grpc else 200)
        new.body = body
        if not self.caller.is_grpc:
            new.headers["Content-Type"] = "application/json"
        return new

    def _failed(self, reply: Reply, failure: Failure) -> Reply:
        if failure.is_foreign and not self.caller.is_grpc:
            return reply
        written = WRAPPINGS[self.caller.binding].write_failure(self._caller_party, failure)
        if self.caller.binding is self.agent.binding is Binding.JSONRPC:
            written.status = reply.status
        if written.status == 200 and self.caller.version == V03:  # Its clients read a stream or nothing.
            return self._succeeded(reply, written.body)
        head = self._head(reply, written.status)
        head.headers.extend(written.headers)
        phrase = written.phrase if self.caller.is_grpc else None
        if failure.refusal and written.status >= 400:
            phrase = failure.refusal.value
        return replace(head, body=written.body, phrase=phrase, trailers=written.trailers + head.trailers)

    def _error_events(self, failure: Failure, source: Event | None = None) -> list[Event]:
        if self.caller.is_grpc:
            self._failed_ending = self._failed(Reply(0), failure)
            return []
        wrapping = WRAPPINGS[self.caller.binding]
        return [
            wrapping.event(wrapping.write_failure(self._caller_party, failure).body, source, is_error=True)
        ]
