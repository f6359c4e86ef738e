"""Passes frames between a caller and a service, within the limits, until each has closed.

Close frames pass end to end like messages, so each direction is read to its last message.
"""

import asyncio
from contextlib import suppress

from a2a_proxy.pipeline import audit, cleanup
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.open_streams import CUT_SECONDS
from a2a_proxy.pipeline.websocket import closures
from a2a_proxy.pipeline.websocket.closures import Closure
from a2a_proxy.pipeline.websocket.flow import Flow
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.websocket import BadFrame, Frame, Opcode, Party

_KEEPALIVE = b"a2a-trust-proxy keepalive"  # A ping or a pong with this payload belongs to one hop.
PING, PONG = Frame(Opcode.PING, _KEEPALIVE), Frame(Opcode.PONG, _KEEPALIVE)

GRACE_SECONDS = 5  # The ends have this long to answer a close that a limit or a shutdown caused.


class Relay:
    def __init__(self, ctx: Context, *flows: Flow) -> None:
        self._ctx = ctx
        self._flows = flows
        self._limits = ctx.runtime.config.limits
        self._clock = asyncio.get_running_loop().time
        self._last_frame = self._clock()
        self._closing = asyncio.timeout(None)
        self._closure: Closure | None = None
        self._gone: Party = "caller"  # This is the one that could not be written to.

    @property
    def closure(self) -> Closure:
        """Returns the first cause of the socket's end."""
        return self._closure or closures.cut(self._gone)

    async def run(self) -> None:
        """Returns when both directions have ended, or an end has taken too long to close."""
        pumps = [asyncio.create_task(self._pump(flow)) for flow in self._flows]
        tasks = [*pumps, asyncio.create_task(self._keep_alive())]
        ctx, sockets = self._ctx, self._ctx.runtime.services.websockets
        try:
            with suppress(TimeoutError):
                async with self._closing, sockets.holding(self._go_away), ctx.under_review(self._refuse):
                    await asyncio.wait(pumps)
        finally:
            for task in tasks:
                task.cancel()

    async def _pump(self, flow: Flow) -> None:
        try:
            while await self._pass_on(flow, frame := await flow.receive()):
                del frame  # A large one may go to disk, and a quiet socket holds none.
                await flow.drain()  # So a slow reader slows the sender.
        except Exception as error:
            closure = self._cause(flow, error)
            cleanup.forget_frames(error)
            await self._interrupt(closure)
            await flow.discard()
        await flow.sink.drain()

    async def _pass_on(self, flow: Flow, frame: Frame) -> bool:
        """Tells whether more frames may follow this one."""
        if frame in (PING, PONG):
            if frame == PING and not flow.source.is_backed_up:
                await flow.source.send(PONG)
            return True
        self._last_frame, is_last = self._clock(), frame.opcode is Opcode.CLOSE
        if is_last:
            self._closure = self._closure or Closure(flow.sender, frame.code)
            self._end_within(self._limits.request)
        if not await flow.forward(frame):
            self._unwritable(flow)
        return not is_last

    async def _keep_alive(self) -> None:
        limits, pinged = self._limits, 0.0
        while (now := self._clock()) < (idle_at := self._last_frame + limits.stream_idle):
            if now < (ping_at := max(self._last_frame, pinged) + limits.keepalive):
                await asyncio.sleep(min(ping_at, idle_at) - now)
                continue
            pinged = now
            for flow in self._flows:
                if not (flow.sink.is_backed_up or await flow.sink.send(PING)):
                    self._unwritable(flow)
        await self._interrupt(closures.idle(limits.stream_idle))

    def _cause(self, flow: Flow, error: Exception) -> Closure:
        match error:
            case ConnectionError():
                return closures.cut(flow.sender)
            case BadFrame():
                return closures.unreadable(flow.sender, error, self._limits)
            case TimeoutError():
                return closures.too_slow(self._limits.request)
            case Refusal():
                return closures.NO_MEMORY
        audit.as_refusal(self._ctx, error)  # This logs the fault.
        return closures.FAULT

    async def _go_away(self) -> None:
        await self._interrupt(closures.SHUTDOWN)

    async def _refuse(self, refusal: Refusal) -> None:
        await self._interrupt(closures.refused(refusal.reason))
        self._end_within(CUT_SECONDS)

    async def _interrupt(self, closure: Closure) -> None:
        """Closes towards both ends. What they have sent meanwhile is still read, up to their close frames."""
        self._closure = self._closure or closure
        for flow in self._flows:
            await flow.interrupt(closure.frame)
        self._end_within(GRACE_SECONDS if closure.by == "proxy" else self._limits.request)

    def _unwritable(self, flow: Flow) -> None:
        """Handles an end that can no longer be written to.

        What that end sent before it went is still delivered, and may end with a close frame.
        """
        self._gone = "service" if flow.sender == "caller" else "caller"
        self._end_within(self._limits.request)

    def _end_within(self, seconds: float) -> None:
        due, earlier = self._clock() + seconds, self._closing.when()
        if not self._closing.expired() and (earlier is None or due < earlier):
            self._closing.reschedule(due)
