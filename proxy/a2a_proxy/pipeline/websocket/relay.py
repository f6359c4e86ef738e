"""Passes frames between a caller and a service, within the limits, until each has closed.

Close frames pass end to end like messages, so each direction is read to its last message.
"""

import asyncio
from contextlib import suppress
from itertools import count

from a2a_proxy.pipeline import audit, cleanup
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.limits.calls import overloaded
from a2a_proxy.pipeline.limits.memory import SMALL_BODY
from a2a_proxy.pipeline.websocket import endings
from a2a_proxy.pipeline.websocket.chain import MessageChain
from a2a_proxy.pipeline.websocket.endings import Ending
from a2a_proxy.pipeline.websocket.flow import Flow
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.websocket import BadFrame, Frame, Opcode, Socket

KEEPALIVE = b"a2a-trust-proxy keepalive"  # A ping or a pong with this payload belongs to one hop.
GRACE_SECONDS = 5  # The ends have this long to answer a close that a limit or a shutdown caused.
TURN = 128  # After this many reads, other calls get a turn.


class Relay:
    def __init__(
        self, ctx: Context, caller: Socket, service: Socket, of_caller: MessageChain, of_service: MessageChain
    ) -> None:
        is_inbound = ctx.record.side == "inbound"
        self.flows = (
            Flow(caller, service, of_caller, is_from_network=is_inbound),
            Flow(service, caller, of_service, is_from_network=not is_inbound),
        )
        self.ending: Ending | None = None  # This is the first cause, once there is one.
        self._ctx = ctx
        self._limits = ctx.runtime.config.limits
        self._memory = ctx.permit.memory
        self._clock = asyncio.get_running_loop().time
        self._last_frame = self._clock()
        self._closing = asyncio.timeout(None)

    async def run(self) -> None:
        """Returns when both directions have ended, or an end has taken too long to close."""
        pumps = [asyncio.create_task(self._pump(flow)) for flow in self.flows]
        tasks = [*pumps, asyncio.create_task(self._keep_alive())]
        try:
            with suppress(TimeoutError):
                async with self._closing, self._ctx.runtime.services.websockets.holding(self._go_away):
                    await asyncio.wait(pumps)
        finally:
            for task in tasks:
                task.cancel()

    async def _go_away(self) -> None:
        await self._interrupt(endings.SHUTDOWN)

    async def _interrupt(self, ending: Ending) -> None:
        """Closes towards both ends. What they have sent meanwhile is still read, up to their close frames."""
        self.ending = self.ending or ending
        for flow in self.flows:
            await flow.interrupt(ending.frame)
        self._end_within(GRACE_SECONDS if ending.by == "proxy" else self._limits.request)

    def _end_within(self, seconds: float) -> None:
        due, earlier = self._clock() + seconds, self._closing.when()
        if not self._closing.expired() and (earlier is None or due < earlier):
            self._closing.reschedule(due)

    async def _keep_alive(self) -> None:
        limits, ping = self._limits, Frame(Opcode.PING, KEEPALIVE)
        while (left := self._last_frame + limits.stream_idle - self._clock()) > 0:
            await asyncio.sleep(min(left, limits.keepalive))
            if self._clock() - self._last_frame >= limits.keepalive:
                for flow in self.flows:
                    if not (flow.sink.unsent or await flow.sink.send(ping)):
                        self._end_within(limits.request)
        await self._interrupt(endings.idle(limits.stream_idle))

    async def _pump(self, flow: Flow) -> None:
        limits = self._limits
        try:
            await self._forward_all(flow)
            return
        except Exception as error:
            if isinstance(error, ConnectionError):
                ending = endings.cut(flow.sender)
            elif isinstance(error, BadFrame):
                limit = limits.body if flow.sender == "caller" else limits.reply
                ending = endings.unreadable(flow.sender, error, limit)
            elif isinstance(error, TimeoutError):
                ending = endings.too_slow(limits.request)
            elif isinstance(error, Refusal):
                ending = endings.NO_MEMORY
            else:
                ending, _ = endings.FAULT, audit.as_refusal(self._ctx, error)
            cleanup.forget_frames(error)
        await self._interrupt(ending)
        self._count(flow, 2 * flow.sink.unsent)
        await flow.source.discard()
        await flow.sink.drain()

    async def _forward_all(self, flow: Flow) -> None:
        """The next frame is read once the last is written, so a slow reader slows the sender."""
        for reads in count(1):
            frame = await self._receive(flow)
            if frame.payload == KEEPALIVE and frame.opcode in (Opcode.PING, Opcode.PONG):
                if frame.opcode is Opcode.PING and not flow.source.unsent:
                    await flow.source.send(Frame(Opcode.PONG, KEEPALIVE))
            elif frame.opcode is Opcode.CLOSE:
                self.ending = self.ending or Ending(flow.sender, frame.code)
                self._end_within(self._limits.request)
                await flow.forward(frame)
                await flow.sink.drain()
                return
            else:
                self._last_frame, size = self._clock(), len(frame.payload)
                if frame.is_message:
                    flow.message_due = None
                if size > SMALL_BODY:  # The writer makes a copy.
                    self._count(flow, 2 * size)
                if not await flow.forward(frame):
                    self._end_within(self._limits.request)
                del frame
                await (self._drain_large(flow.sink) if size > SMALL_BODY else flow.sink.drain())
            if reads % TURN == 0:
                await asyncio.sleep(0)

    async def _receive(self, flow: Flow) -> Frame:
        """A large message counts in `limits.buffered` as it comes, like a request's body or an answer's.

        A caller's raises Refusal if there is no room, and TimeoutError if it is slow. A service's waits.
        """
        source, memory = flow.source, self._memory
        self._count(flow, source.pending)
        while source.pending <= SMALL_BODY:
            if frame := await source.receive():
                return frame
        if flow.sender == "caller":  # Pings in the middle of a message buy it no time.
            flow.message_due = flow.message_due or self._clock() + self._limits.request
        async with asyncio.timeout_at(flow.message_due):
            while True:
                if flow.sender == "caller":
                    memory.add_received(source.pending - memory.request)
                else:
                    if not memory.budget.reading.admits(memory):
                        await memory.budget.reading.wait(memory)
                    memory.set_answer(source.pending)
                if frame := await source.receive():
                    return frame

    async def _drain_large(self, sink: Socket) -> None:
        """Raises Refusal if the message is not taken in `limits.request`, while others wait for its room."""
        while sink.unsent:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._limits.request):
                    await sink.drain()
            if sink.unsent and not self._memory.budget.reading.is_open:
                raise overloaded("limits.buffered is reached")

    def _count(self, flow: Flow, size: int) -> None:
        memory, counted = self._memory, size if size > SMALL_BODY else 0
        if flow.sender == "caller" and counted != memory.request:
            memory.set_request(counted)
        elif flow.sender == "service" and counted != memory.answer:
            memory.set_answer(counted)
