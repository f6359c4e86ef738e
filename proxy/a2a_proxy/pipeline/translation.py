"""Translates a call into its upstream's version and binding, and the answer back into the caller's.

The conversion itself is in `wire/translation`. Here it is kept off the event loop, and within the budget.
"""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from a2a_proxy.crypto import envelope
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.limits.memory import SMALL_BODY, TINY_BODY
from a2a_proxy.pipeline.limits.spool import Unsent
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.wire import edit
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Event, Reply, Source
from a2a_proxy.wire.translation import Translation

T = TypeVar("T")

COPIES = 5  # While a body is translated, it is held up to this many more times.
EFFORT = 8  # Translating a body may take about this many times as long as parsing it.


class Translator:
    """Takes one translated call's answer back to its caller. Its methods raise INVALID_AGENT_RESPONSE."""

    __slots__ = ("_ctx", "_translation")

    def __init__(self, ctx: Context, translation: Translation) -> None:
        self._ctx = ctx
        self._translation = translation

    async def whole(self, reply: Reply) -> Reply:
        """Translates a reply that came as one body.

        The result may be a stream of one event, if the caller asked for a stream.
        """
        return await self._counted(len(reply.body), self._translation.reply, reply)

    def card(self, reply: Reply, card: dict[str, Any]) -> Reply:
        return self._translation.card_reply(reply, card)

    def opening(self, reply: Reply, source: Source) -> Reply:
        """Returns the head of a stream, whose events are still the upstream's."""
        ctx, opening = self._ctx, self._translation.opening(reply)
        needs_pings = ctx.codec.has_url and not ctx.sent_codec.has_url
        opening.source = _KeptAlive(source, ctx.runtime.config.limits.keepalive) if needs_pings else source
        return opening

    async def stream(self, reply: Reply, source: Source) -> Reply:
        """Returns a stream that translates each event as it is read, or the error that it starts with."""
        ctx, ahead = self._ctx, None
        expects_whole_error = ctx.call.version == V10 or not ctx.codec.has_errors_in_body
        try:
            if ctx.sent_codec.has_errors_in_body and expects_whole_error:
                ahead = await source.read()  # A silent agent's first event is a keep-alive.
                first = next((each for each in ahead if each.data is not None), None)
                size = len(first.data or b"") if first else 0
                if first and (error := await self._counted(size, self._translation.refusal, reply, first)):
                    source.close()
                    return error
            opening = self.opening(reply, source)
            opening.source = translated = _Translated(self, opening.source or source, ahead)
            # On gRPC, a stream that fails before its first message is a whole reply, and is signed as one.
            if ctx.codec.ends_with_status and not await translated.has_events() and translated.ending.status:
                source.close()
                return replace(translated.ending, headers=opening.headers, trust=opening.trust)
        except BaseException:
            source.close()
            raise
        return opening

    async def event(self, event: Event) -> list[Event]:
        """Translates one event of a stream.

        A gRPC message arrives whole even if the memory budget is used up, so a large one waits for room here.
        """
        memory = self._ctx.permit.memory
        if self._ctx.sent_codec.has_url or len(event.raw) <= SMALL_BODY:
            return await self._replaced(event)
        with Unsent(event.raw, memory) as waiting:
            event.raw, event.data = b"", None
            if not memory.budget.reading.admits(memory):
                await waiting.make_way()
                await memory.budget.reading.wait(memory)
            event.raw = event.data = await waiting.read(waiting.size)
            return await self._replaced(event)

    async def _replaced(self, event: Event) -> list[Event]:
        """Empties an event that it replaces, since a slow caller must not keep both in memory."""
        events = await self._counted(len(event.data or b""), self._translation.event, event)
        if not any(each is event for each in events):
            event.raw, event.data = b"", None
        return events

    def end(self, ending: Reply) -> list[Event]:
        """Turns how the upstream's stream ended into how the caller's ends, and returns its last events."""
        events, translated = self._translation.ending(ending)
        for name, value in asdict(translated).items():
            setattr(ending, name, value)
        return events

    async def _counted(self, size: int, function: Callable[..., T], *arguments: Any) -> T:
        if size <= SMALL_BODY:
            return function(*arguments)
        memory = self._ctx.permit.memory
        before = memory.answer
        memory.set_answer(before + COPIES * size)
        try:
            return await offload(EFFORT * size, function, *arguments)
        finally:
            memory.set_answer(before)


async def translate(ctx: Context, to: Interface) -> Translator:
    """Makes `ctx.sent` the call as the interface takes it. Raises Refusal for what that cannot express."""
    call, size = ctx.call, len(ctx.call.request.body)
    ctx.record.takes_form(call, Call(call.request, to.binding, to.version))
    # Outbound, the envelope is made afresh or dropped when the call is signed.
    has_envelope = ctx.record.side == "inbound" and call.message and envelope.KEY in call.message.metadata
    signed_parts = await _parts_digest(await ctx.parsed()) if has_envelope else ""
    if size > TINY_BODY:
        ctx.forget_parsed(call)
        ctx.permit.memory.set_reserved(COPIES * size)
    translation, sent = await offload(EFFORT * size, Translation.of, call, to.binding, to.version)
    ctx.translated = sent
    keeps_order = ctx.codec.keeps_key_order and ctx.sent_codec.keeps_key_order
    if has_envelope and not (keeps_order and signed_parts == await _parts_digest(sent)):
        sent.request = await offload(size, edit.with_message, sent, {}, {envelope.KEY: None})
        if sent.message:
            del sent.message.metadata[envelope.KEY]
    return Translator(ctx, translation)


async def _parts_digest(call: Call) -> str:
    return await offload(len(call.request.body), envelope.parts_digest, call.message and call.message.parts)


class _Translated:
    """The events of a source, in the caller's form."""

    def __init__(self, translator: Translator, source: Source, ahead: list[Event] | None) -> None:
        self._translator = translator
        self._source = source
        self._ahead = ahead  # These were read already.
        self._failure: Refusal | None = None  # It is raised once the events before it have been taken.
        self._has_ended = False
        self._ready: list[Event] = []  # These are translated already.
        self.ending = source.ending

    async def has_events(self) -> bool:
        """Waits for the next events, and leaves them to be read."""
        self._ready = await self.read()
        return bool(self._ready)

    async def read(self) -> list[Event]:
        translated, self._ready = self._ready, []
        while not (translated or self._has_ended):
            if self._failure:
                raise self._failure.again()
            events, self._ahead = await self._source.read() if self._ahead is None else self._ahead, None
            if not events:
                self._has_ended, self.ending = True, replace(self._source.ending)
                return self._translator.end(self.ending)
            try:
                for event in events:
                    translated += await self._translator.event(event)
            except Refusal as refusal:
                self._failure = refusal.again()
        return translated

    def close(self) -> None:
        self._source.close()


class _KeptAlive:
    """gRPC has no comments, so a quiet stream gets them here for a caller on HTTP."""

    def __init__(self, source: Source, seconds: float) -> None:
        self._source = source
        self._seconds = seconds
        self._reading: asyncio.Task[list[Event]] | None = None
        self.ending = source.ending

    async def read(self) -> list[Event]:
        self._reading = self._reading or asyncio.create_task(self._source.read())
        await asyncio.wait([self._reading], timeout=self._seconds)
        if not self._reading.done():
            return [Event(b": keep-alive\n\n", None)]
        try:
            return self._reading.result()
        finally:
            self._reading, self.ending = None, self._source.ending

    def close(self) -> None:
        if reading := self._reading:
            self._reading = None
            reading.cancel()
            reading.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._source.close()
