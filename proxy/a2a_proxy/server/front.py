"""What the listeners share: the running config, and the caps on work under way."""

from a2a_proxy.pipeline import inbound, outbound
from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Reply

SMALL_BODY = 32 * 1024  # never refused for want of buffer, so that large bodies cannot crowd out all calls


class Front:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.calls = 0
        self.buffered = 0
        self.draining = False


class Share:
    """One request's part of `limits.calls` and `limits.buffered`."""

    __slots__ = ("_bytes", "_counted", "_front")

    def __init__(self, front: Front) -> None:
        self._front = front
        self._bytes = 0
        self._counted = False

    def hold(self, size: int) -> None:
        """Bytes count as they arrive, so that a slow sender holds no more than it has sent."""
        front, limits = self._front, self._front.runtime.config.limits
        self._bytes += size
        front.buffered += size
        check_size(self._bytes, limits.body)
        if front.buffered > limits.buffered and self._bytes > SMALL_BODY:
            raise Refusal(Reason.OVERLOADED, "limits.buffered is reached. Nothing was sent; retry shortly")

    async def handle(self, exchange: Exchange) -> Reply:
        front = self._front
        if front.calls >= front.runtime.config.limits.calls:
            raise Refusal(Reason.OVERLOADED, "limits.calls is reached. Nothing was sent; retry shortly")
        front.calls += 1
        self._counted = True
        return await (inbound.handle if exchange.side == "inbound" else outbound.handle)(exchange)

    def release(self) -> None:
        self._front.calls -= self._counted
        self._front.buffered -= self._bytes


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(Reason.TOO_LARGE, f"the body is larger than limits.body, {limit} bytes; send less")


def too_slow(seconds: float) -> Refusal:
    return Refusal(
        Reason.REQUEST_TIMEOUT, f"the body took longer than limits.request, {seconds:g} s; send it at once"
    )
