"""One call in another form, and its answer in the caller's."""

from dataclasses import replace
from typing import Any, Self

from a2a_proxy.wire import answers, fields
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.operations import BY_JSONRPC_METHOD, V03, V10, Operation
from a2a_proxy.wire.refusal import METHOD_NOT_FOUND, malformed, quoted
from a2a_proxy.wire.traffic import Binding, Event, Replayed, Reply, Request
from a2a_proxy.wire.translation import cards, dialects, headers, model, parameters, results
from a2a_proxy.wire.translation.bindings import WRAPPINGS
from a2a_proxy.wire.translation.bindings.base import PING, Party
from a2a_proxy.wire.translation.crossing import Crossing
from a2a_proxy.wire.translation.failure import Failure
from a2a_proxy.wire.translation.forms import Form, can_carry

UNSUPPORTED_OPERATION = -32004

_JAVASCRIPT = ("node", "grpc-node")  # Its user agents start so.
_GET_HOOK = BY_JSONRPC_METHOD["GetTaskPushNotificationConfig"][0]
_LIST_HOOKS = BY_JSONRPC_METHOD["ListTaskPushNotificationConfigs"][0]


class Translation:
    """Lasts as long as its call, and so holds nothing of the request but its ids."""

    def __init__(self, operation: Operation, caller: Form, agent: Form, task: str) -> None:
        self.caller = caller
        self.agent = agent
        self._operation = operation
        self._asked = operation  # of the agent
        self._task = task
        self._takes_bare_bytes = False
        self._rpc_id: Any = None
        self._drops_history = False
        self._failure: Failure | None = None

    @classmethod
    def of(cls, call: Call, binding: Binding, version: str, tenant: str = "") -> tuple[Self, Call]:
        """Returns the translation of a decoded call, and the call to send. Raises Refusal.

        This reads the call's request and not its `params`, in which numbers are rounded. `tenant` is that
        of the agent's interface.
        """
        agent = Form(binding, version)
        if not can_carry(call.operation, binding, version):
            raise malformed(
                f"the agent needs this call translated to {agent}, and {quoted(call.name)} cannot be; "
                "call it in a version and binding that the agent itself speaks",
                METHOD_NOT_FOUND if call.method else UNSUPPORTED_OPERATION,
            )
        translation = cls(call.operation, Form(call.binding, call.version), agent, call.task)
        return translation, translation._request(call, tenant if version == V10 else "")

    @property
    def has_failed(self) -> bool:
        """Tells whether an event of the stream was an error."""
        return self._failure is not None

    def reply(self, reply: Reply) -> Reply:
        """Converts a whole reply, and takes its body. Raises INVALID_AGENT_RESPONSE."""
        codec, wrapping = CODECS[self.agent.binding], WRAPPINGS[self.agent.binding]
        if codec.failed(reply.status):
            return self._failed(reply, wrapping.read_failure(self._agent_party, reply))
        if not codec.succeeded(reply.status):
            raise answers.invalid(f"it answered {reply.status}, and a translated call cannot be redirected")
        if (
            not reply.body
            and self._rpc_id is None
            and self.caller.binding is self.agent.binding is Binding.JSONRPC
        ):
            return reply  # A notification needs no answer.
        crossing = self._crossing_back()
        result = wrapping.read_answer(self._agent_party, reply.take_body(), crossing)
        if self._asked is not self._operation and not isinstance(result, Failure):
            result = results.default_hook(result, self._task)
        if isinstance(result, Failure):
            return self._failed(reply, result)
        if self._operation.gives == "card":
            if not isinstance(result, dict):
                raise answers.invalid("its extended card is not a JSON object")
            return self.card_reply(reply, cards.in_version(result, self.caller.version))
        result = results.converted(crossing, self._operation, result, self._drops_history)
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
        if self._failure and self.caller.is_grpc:
            return []
        crossing = self._crossing_back()
        result = WRAPPINGS[self.agent.binding].read_event(self._agent_party, event, crossing)
        if result is PING:
            return wrapping.pings(event)
        if isinstance(result, Failure):
            self._failure = result
            return self._error_events(result, event)
        result = results.converted(crossing, self._operation, result, self._drops_history)
        return [wrapping.event(self._written(result, crossing), event)]

    def ending(self, ending: Reply) -> tuple[list[Event], Reply]:
        """Returns the last events of a stream, and its gRPC status and trailers."""
        events = []
        if self.agent.is_grpc and ending.status:
            self._failure = WRAPPINGS[Binding.GRPC].read_failure(self._agent_party, ending)
            events = self._error_events(self._failure)
        if not self.caller.is_grpc:
            return events, Reply(0, trust=ending.trust)
        return events, self._failed(ending, self._failure) if self._failure else self._head(ending, 0)

    def _request(self, call: Call, tenant: str) -> Call:
        operation, request = call.operation, call.request
        crossing = self._crossing(self.caller, self.agent, is_answer=False)
        if self.agent.binding is Binding.REST and "POST" not in operation.routes:
            crossing.carries_unknown = False  # There is no body to carry it in.
        crossing.reads_bare_bytes |= request.headers.get("User-Agent", "").startswith(_JAVASCRIPT)
        parcel = WRAPPINGS[call.binding].read_request(call, crossing)
        self._rpc_id = parcel.envelope.get("id") if call.binding is Binding.JSONRPC else None
        given = parameters.in_model(call, parcel.params, parcel.config)
        if operation is _GET_HOOK and self.caller.version != self.agent.version == V10 and "id" not in given:
            self._asked = operation = _LIST_HOOKS  # Only 0.3 can get a task's push config without its id.
        parcel.params = params = crossing.whole(given, model.request_of(operation))
        del given
        self._takes_bare_bytes = crossing.reads_bare_bytes
        if self.agent.version == V03:  # Its agents may take a length of 0 for no limit.
            asked = params["configuration"] if operation.takes == "message" else params
            self._drops_history = asked.get("historyLength") == 0
        if tenant and self.agent.binding is not Binding.REST:
            params["tenant"] = tenant
        method, path, query, body = WRAPPINGS[self.agent.binding].write_request(operation, parcel, crossing)
        head = headers.of_request(request, self.caller, self.agent, operation.streams)
        if body and not self.agent.is_grpc:
            head["Content-Type"] = "application/json"
        written = Request(method, path, query, head, request.trust, body, request.timeout, request.key_pair)
        sent = Call(written, *self.agent, operation, params=params, is_read=True)
        if self.agent.binding is Binding.JSONRPC:
            sent.rpc_id = parcel.envelope.get("id")
        elif self.agent.binding is Binding.REST:
            sent.request, sent.tenant = CODECS[Binding.REST].with_tenant(sent, tenant), tenant
        fields.read(sent)
        _check_same(call, sent, tenant, crossing)
        return sent

    @property
    def _agent_party(self) -> Party:
        return Party(self._asked, self.agent.version)

    @property
    def _caller_party(self) -> Party:
        return Party(self._operation, self.caller.version, self._rpc_id)

    def _crossing(self, source: Form, target: Form, is_answer: bool) -> Crossing:
        return Crossing(
            source, target, dialects.of(source), dialects.of(target), self._task, is_answer=is_answer
        )

    def _crossing_back(self) -> Crossing:
        crossing = self._crossing(self.agent, self.caller, is_answer=True)
        crossing.writes_bare_bytes |= self._takes_bare_bytes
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
            return []  # The stream's final status says it.
        wrapping = WRAPPINGS[self.caller.binding]
        return [
            wrapping.event(wrapping.write_failure(self._caller_party, failure).body, source, is_error=True)
        ]


def _check_same(seen: Call, sent: Call, tenant: str, crossing: Crossing) -> None:
    """The rules judged the caller's form, so the agent's must name nothing else."""
    agreements = {
        "tenant": sent.tenant == tenant,
        "taskId": sent.task == seen.task,
        "contextId": sent.context == seen.context,
        "referenceTaskIds": set(sent.references) == set(seen.references),
        "url": set(sent.webhooks) == set(seen.webhooks),
    }
    for name, agrees in agreements.items():
        if not agrees:
            raise crossing.refusal((None, name), "is given in a way that the agent would read differently")
