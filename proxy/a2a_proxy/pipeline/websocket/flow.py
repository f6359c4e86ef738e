"""Copies the frames of one direction of a WebSocket."""

import asyncio
from hashlib import sha256

from a2a_proxy.crypto.message_chain import MessageChain
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.limits.memory import SMALL_BODY
from a2a_proxy.pipeline.offload import offload
from a2a_proxy.receipts.bodies import FRAMES
from a2a_proxy.wire.websocket import Frame, Opcode, Socket

TURN = 16  # After this many frames, other calls get a turn.


class Flow:
    """Reads what one party sends, hashes it and passes it on.

    The chain covers the hop between the two proxies: all that was read from it, or all that was written to
    it. So two honest proxies agree even on messages that came too late to be delivered.

    In `limits.buffered`, the caller's message counts as the call's request, and the service's as its answer.
    """

    def __init__(self, ctx: Context, source: Socket, sink: Socket, chain: MessageChain) -> None:
        self.sender = chain.sender
        self.source = source
        self.sink = sink
        self._chain = chain
        self._tape = ctx.tape
        self._is_callers = chain.sender == "caller"
        self._is_from_network = self._is_callers == (ctx.record.side == "inbound")
        self._memory = ctx.permit.memory
        self._upload_seconds = ctx.runtime.config.limits.request
        self._upload_due: float | None = None  # Pings in the middle of a message buy it no time.
        self._frames = 0

    async def receive(self) -> Frame:
        """Raises what the socket does, and for a caller's large message Refusal or TimeoutError."""
        self._frames += 1
        if self._frames % TURN == 0:
            await asyncio.sleep(0)
        source = self.source
        self._hold(source.pending)
        while source.pending <= SMALL_BODY:
            if frame := await source.receive():
                return frame
        if self._is_callers and not self._upload_due:
            self._upload_due = asyncio.get_running_loop().time() + self._upload_seconds
        async with asyncio.timeout_at(self._upload_due):
            while True:
                await self._make_room(source.pending)
                if frame := await source.receive():
                    return frame

    async def forward(self, frame: Frame) -> bool:
        """Queues a frame of the source's for the sink, and tells whether that still takes any."""
        if not frame.is_message:
            is_sent = await self.sink.send(frame)
            if frame.opcode is Opcode.CLOSE and (is_sent or self._is_from_network):
                self._note_close(frame)
            return is_sent
        self._upload_due = None
        hashed = await offload(len(frame.payload), sha256, frame.payload)
        if not (is_sent := await self.sink.send(frame)):
            self._chain.undelivered += 1
        if is_sent or self._is_from_network:
            self._chain.add(frame.opcode, hashed.digest())
            self._keep(frame)
        if self._is_callers:  # The service's socket counts it from here on.
            self._hold(0)
        return is_sent

    async def drain(self) -> None:
        """Waits for the sink to take what it was given. Raises TimeoutError if half a message waits too."""
        if self.sink.is_backed_up:
            async with asyncio.timeout_at(self._upload_due):
                await self.sink.drain()

    async def interrupt(self, close: Frame) -> None:
        """Sends the sink a close frame of the proxy's own, unless it has had one."""
        if await self.sink.send(close) and not self._is_from_network:
            self._note_close(close)

    async def discard(self) -> None:
        """Gives up the source, of which nothing more can be read."""
        self._hold(0)
        await self.source.discard()

    def _note_close(self, frame: Frame) -> None:
        self._chain.close = frame
        if frame.payload:
            self._keep(frame)

    def _keep(self, frame: Frame) -> None:
        if self._tape:
            self._tape.add(FRAMES[self.sender, frame.opcode], bytes(frame.payload))

    async def _make_room(self, size: int) -> None:
        memory, gate = self._memory, self._memory.budget.reading
        if self._is_callers:
            memory.add_received(size - memory.request)
            return
        if not gate.admits(memory):
            await gate.wait(memory)
        memory.set_answer(size)

    def _hold(self, size: int) -> None:
        memory, counted = self._memory, size if size > SMALL_BODY else 0
        if self._is_callers and counted != memory.request:
            memory.set_request(counted)
        elif not self._is_callers and counted != memory.answer:
            memory.set_answer(counted)
