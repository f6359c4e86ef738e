"""The respond phase: hands an answer or a refusal to its caller. A stream goes event by event."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from time import perf_counter
from typing import TYPE_CHECKING

from msgspec import Struct

from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline import audit, cleanup
from a2a_proxy.pipeline.answer import Answer
from a2a_proxy.pipeline.context import REQUEST_ID, Context, Sink
from a2a_proxy.pipeline.cutoff import Cutoff
from a2a_proxy.pipeline.observe import StreamObserver, observe_answer, observe_stream
from a2a_proxy.pipeline.offload import LARGE_BODY
from a2a_proxy.pipeline.proofs import ResponseProofs
from a2a_proxy.wire import errors
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import SWITCHING, Event, Reply, Source

if TYPE_CHECKING:
    from a2a_proxy.pipeline.websocket import session
    from a2a_proxy.wire import websocket
else:
    session = LazyModule("a2a_proxy.pipeline.websocket.session")
    websocket = LazyModule("a2a_proxy.wire.websocket")

MAX_ADDRESS = 600  # An address may come with what a token endpoint said.


class Direction(Struct, frozen=True):
    """All that differs between the inbound and the outbound listener."""

    handle: Callable[[Context], Awaitable[Answer]]
    refusal_proofs: Callable[[Context], ResponseProofs | None]  # for a refusal by this proxy
    add_headers: Callable[[Context, Reply], None]
    shows_addresses: bool  # Its callers may learn which internal address could not be reached.
    begin: Callable[[Context], None] = lambda ctx: None  # It sees the request's head, and refuses nothing.


class Responder(Struct):
    """Its methods return a whole reply for the listener to write, or how a stream that they wrote ended."""

    _direction: Direction
    _observer: StreamObserver | None = None  # It is set once a stream that has receipts is open.
    _cutoff: Cutoff | None = None

    async def send(self, ctx: Context, answer: Answer) -> Reply:
        """A whole answer must have been observed."""
        reply = answer.reply
        if reply.status == SWITCHING and isinstance(reply.source, websocket.Upgraded):
            await session.carry(ctx, answer, reply.source.socket, self._complete_head)
            return reply
        if reply.source:
            return await self._stream(ctx, answer, reply.source)
        self._complete_head(ctx, reply)
        return reply

    async def refuse(self, ctx: Context, refusal: Refusal) -> Reply:
        """Writes a refusal in the call's own binding. In an open stream it comes as the last event."""
        is_on_record = ctx.record.lane is not None
        ctx.record.refused(refusal, audit.can_be_recorded(refusal))
        if refusal.address and self._direction.shows_addresses:
            refusal.args = (f"{refusal} (tried {ascii(refusal.address[:MAX_ADDRESS])[1:-1]})",)
        if ctx.codec.has_request_id and 0 < len(ctx.call.request.body) < LARGE_BODY:
            try:  # The refusal repeats the id, even of a call that was not read yet.
                await ctx.decode(ctx.call.binding, "")
            except Refusal as unreadable:
                cleanup.forget_frames(unreadable)
        reply = errors.reply(ctx.call, refusal)
        proofs = self._direction.refusal_proofs(ctx) if is_on_record else None
        if not ctx.record.opened:
            await observe_answer(ctx, answer := Answer(reply, proofs))
            return await self.send(ctx, answer)
        ctx.record.final_status = reply.status if ctx.codec.ends_with_status else 0
        last = ctx.codec.error_events(ctx.call, refusal)
        last = await self._observer.abort(last, reply) if self._observer else last
        if self._cutoff and self._cutoff.broke_a_write:
            raise ConnectionAbortedError
        await ctx.sink.write(last)
        return reply

    def caller_left(self, ctx: Context) -> None:
        if self._observer:
            self._observer.caller_left()
        else:
            audit.caller_left(ctx, "answer", {})

    def _complete_head(self, ctx: Context, reply: Reply) -> None:
        ctx.record.status, reply.headers[REQUEST_ID] = reply.status, ctx.record.request_id
        self._direction.add_headers(ctx, reply)

    async def _stream(self, ctx: Context, answer: Answer, source: Source) -> Reply:
        streams = ctx.runtime.services.metrics.streams
        streams.inc()
        try:
            if proofs := answer.proofs:
                self._observer = await observe_stream(ctx, answer, proofs)
            self._complete_head(ctx, answer.reply)
            ctx.record.opened = perf_counter()
            await ctx.sink.open(answer.reply)
            self._cutoff = cutoff = Cutoff()
            is_admitted = not ctx.record.refusal  # The refusal of a stream may be a stream of one event.
            async with cutoff, ctx.under_review(cutoff.end) if is_admitted else nullcontext():
                await self._relay(source, cutoff, ctx.sink)
            ctx.record.final_status = source.ending.status
            return source.ending
        finally:
            source.close()
            streams.dec()

    async def _relay(self, source: Source, cutoff: Cutoff, sink: Sink) -> None:
        """The next events are read once the last are written, so a slow caller slows the agent."""
        observer = self._observer
        while events := await cutoff.read(source):
            released: list[Event] = []
            try:
                for event in events:
                    released += await observer.event(event) if observer else [event]
            except Refusal:
                await sink.write(released)
                raise
            await sink.write(released)
            del events, event, released  # A quiet stream holds no event.
        if observer:
            await sink.write(await observer.finish(source.ending))
