"""What every phase of a call is given."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Container
from contextlib import asynccontextmanager
from dataclasses import dataclass
from random import getrandbits
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto import delegation, envelope
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.pipeline.flight import Flight
from a2a_proxy.pipeline.limits.memory import TINY_BODY
from a2a_proxy.pipeline.limits.permit import Permit
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.open_streams import OpenStream
from a2a_proxy.pipeline.record import CallRecord, Side
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.policy.facts import Facts
from a2a_proxy.receipts.model import CallEvidence
from a2a_proxy.wire import decode, extension_methods, fields, headers
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import CODECS, Codec
from a2a_proxy.wire.operations import V03, version_of
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Binding, Event, Reply, Request

if TYPE_CHECKING:
    from a2a_proxy.archive.body_writer import Tape
    from a2a_proxy.pipeline.handles.life import Handle
    from a2a_proxy.pipeline.interceptors import AnswerInterceptors

REQUEST_ID = "X-Request-Id"

_USABLE_ID = re.compile(r"[A-Za-z0-9._:-]{8,64}")


class Sink(Protocol):
    """The caller's end of a stream."""

    async def open(self, reply: Reply) -> None: ...

    async def write(self, events: list[Event]) -> None:
        """Writes the events and empties them. Raises ConnectionError if the caller has left or stalled."""


class Remote(Struct, frozen=True):
    """The other end of the connection that a call came on."""

    address: str
    is_trusted_proxy: bool  # The address is one of `inbound.trusted_proxies`.
    certificate: bytes | None  # It is DER, and was verified against `inbound.tls.client_ca_file`.


@dataclass(slots=True)
class WebPage:
    """The web page that a request to the inbound listener came from, and what it asked for."""

    origin: str
    agent: Agent
    path: str  # what follows the agent's own
    place: str  # This names the origin together with the agent, or with a gateway's base URL.
    allowed_as: str  # This is the agent's own `Access-Control-Allow-Origin` for it, if that is known.


class Context(Struct):
    runtime: Runtime
    call: Call  # Until it is decoded, its binding and version are guesses that serve to write a refusal.
    client: Remote
    host: str
    sink: Sink
    record: CallRecord
    permit: Permit
    flight: Flight
    page: WebPage | None = None
    needed_scopes: tuple[str, ...] = ()  # A bearer token was refused for lacking one of these.
    facts: Facts | None = None  # The rules admitted the call on these.
    handle: "Handle | None" = None  # The agent gets this as `Trust-Context`.
    translated: Call | None = None  # The present attempt sends this in place of `call`.
    answer_interceptors: "AnswerInterceptors | None" = None
    tape: "Tape | None" = None  # It keeps the bodies, under `record: bodies`.

    @property
    def codec(self) -> Codec:
        return CODECS[self.call.binding]

    @property
    def sent(self) -> Call:
        """The call in the form that its upstream gets. The rules see only `call`, the caller's own form."""
        return self.translated or self.call

    @property
    def sent_codec(self) -> Codec:
        return CODECS[(self.translated or self.call).binding]

    @property
    def can_carry_envelope(self) -> bool:
        """An envelope signs a message's id, and its parts with their keys in order."""
        message = self.sent.message
        return bool(message and message.id) and self.sent_codec.keeps_key_order

    @property
    def request_size(self) -> int:
        """The bytes that an admitted call holds for its request, until it has been answered."""
        translated = len(self.translated.request.body) if self.translated else 0
        return len(self.call.request.body) + translated + self.call.id_size

    async def decode(self, binding: Binding, path: str) -> Call:
        """Decodes the call, unless that is done. `path` is what follows the interface's URL."""
        call, limits = self.call, self.runtime.config.limits
        if not call.is_read:
            call.is_read, call.binding, call.request.path = True, binding, path
            body, codec = call.request.body, CODECS[binding]
            if len(body) > TINY_BODY:
                self.permit.memory.add_parsed(
                    await offload(len(body), codec.parsed_size, body, limits.values)
                )
            await offload(
                len(body), decode.decode, call, limits.depth, limits.values, self._extension_methods()
            )
            self.record.decoded(call, codec.is_a2a)
        return call

    def _extension_methods(self) -> Container[str]:
        """Outbound, it is for the peer to say which it takes."""
        if not (agent := self.record.agent):
            return ()
        return agent.extension_methods if self.record.side == "inbound" else extension_methods.ANY

    async def note_request(self, evidence: CallEvidence, body: bytes) -> None:
        """Takes the request as it passes between the two sides. A proof's evidence has its hash already."""
        if "request_hash" not in evidence:
            evidence["request_hash"] = await offload(len(body), digest, body)
        if self.tape:
            self.tape.begin_attempt(body)
        else:
            self.tape = self.runtime.services.tape(self.record.agent, "request", body)

    def admit(self) -> None:
        """From here on the call may last for hours, so it lets go of all that sending it does not need.

        That is the other agents, the registry file, and the parsed form of its message. It keeps room for a
        signed copy of its request, and for the transport's.
        """
        self.record.admitted()
        self.runtime, sent = self.runtime.for_admitted_calls, self.translated or self.call
        if sent.message and self.request_size > TINY_BODY:
            self.forget_parsed(sent)
            self.permit.memory.set_reserved(2 * len(sent.request.body))
            self.permit.memory.set_request(self.request_size)

    @asynccontextmanager
    async def under_review(self, end: Callable[[Refusal], Awaitable[None]]) -> AsyncIterator[None]:
        """In this context, `end` is called if the open stream's call would no longer be admitted."""
        record, services = self.record, self.runtime.services
        assert record.agent and self.facts, "only an admitted call opens a stream"
        stream = OpenStream(record.agent, self.facts, self.call, record.peer.did if record.peer else "", end)
        if blocked := services.blocks.known_objection(stream.parties):  # The block came while it waited.
            await end(blocked)
        else:
            services.streams.add(stream)
        try:
            yield
        finally:
            services.streams.discard(stream)

    @staticmethod
    def forget_parsed(call: Call) -> None:
        if call.message:
            fields.keep_only_names(call, call.message, (envelope.KEY, delegation.KEY))

    async def parsed(self) -> Call:
        """Returns the call with its message's parts, which a failover may have to read again."""
        call, limits = self.call, self.runtime.config.limits
        if not call.message or call.message.parts is not None:
            return call
        again = Call(call.request, call.binding, call.version)
        await offload(len(call.request.body), decode.decode, again, limits.depth, limits.values)
        return again

    def drop_request(self) -> None:
        """Frees the request's body, once it will not be sent again. A tape holds it until a receipt."""
        self.call.drop_content()
        if self.translated:
            self.translated.drop_content()
        self.permit.memory.set_request(self.call.id_size + (self.tape.held if self.tape else 0))
        self.permit.memory.set_reserved(0)


def new_context(
    runtime: Runtime,
    side: Side,
    request: Request,
    binding: Binding,
    sink: Sink,
    permit: Permit,
    client: Remote,
    host: str = "",
) -> Context:
    given = request.headers.get(REQUEST_ID)
    record = CallRecord(side, given if given and _USABLE_ID.fullmatch(given) else f"{getrandbits(96):024x}")
    call = Call(request, binding, version_of(headers.stated_version(request)) or V03)
    return Context(runtime, call, client, host, sink, record, permit, Flight(permit.memory))
