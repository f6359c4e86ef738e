"""One direction of a WebSocket."""

from hashlib import sha256

from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.websocket.chain import MessageChain
from a2a_proxy.wire.websocket import Frame, Opcode, Socket


class Flow:
    """Passes on what one party sends, and hashes it.

    The chain covers the hop between the two proxies: all that was read from it, or all that was written to
    it. So two honest proxies agree even on messages that came too late to be delivered.
    """

    def __init__(self, source: Socket, sink: Socket, chain: MessageChain, is_from_network: bool) -> None:
        self.sender = chain.sender
        self.source = source
        self.sink = sink
        self.message_due: float | None = None  # by when a large message that has begun must be whole
        self._chain = chain
        self._is_from_network = is_from_network

    async def forward(self, frame: Frame) -> bool:
        """Queues a frame of the source's for the sink, and tells whether that still takes any."""
        hashed = await offload(len(frame.payload), sha256, frame.payload) if frame.is_message else None
        is_sent = await self.sink.send(frame)
        if hashed and not is_sent:
            self._chain.undelivered += 1
        if is_sent or self._is_from_network:
            if hashed:
                self._chain.add(frame.opcode, hashed.digest())
            elif frame.opcode is Opcode.CLOSE:
                self._chain.close_code = frame.code
        return is_sent

    async def interrupt(self, close: Frame) -> None:
        """Sends the sink a close frame of the proxy's own, unless it has had one."""
        if await self.sink.send(close) and not self._is_from_network:
            self._chain.close_code = close.code
