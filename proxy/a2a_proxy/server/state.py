"""What the listeners permit: the running config, and the limits on work under way."""

from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.wire.refusal import Reason, Refusal

# A body up to this size is never refused for want of buffer, so large ones cannot crowd out all calls.
SMALL_BODY = 32 * 1024


class ServerState:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.calls = 0
        self.buffered = 0
        self.draining = False


class Permit:
    """One request's part of `limits.calls` and `limits.buffered`. Past either, it raises Refusal."""

    __slots__ = ("_bytes", "_is_call", "_state")

    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._bytes = 0
        self._is_call = False

    def acquire_bytes(self, size: int) -> None:
        """Bytes count as they arrive, so that a slow sender holds no more than it has sent."""
        state, limits = self._state, self._state.runtime.config.limits
        self._bytes += size
        state.buffered += size
        check_size(self._bytes, limits.body)
        if state.buffered > limits.buffered and self._bytes > SMALL_BODY:
            raise Refusal(Reason.OVERLOADED, "limits.buffered is reached. Nothing was sent; retry shortly")

    def acquire_call(self) -> None:
        state = self._state
        if state.calls >= state.runtime.config.limits.calls:
            raise Refusal(Reason.OVERLOADED, "limits.calls is reached. Nothing was sent; retry shortly")
        state.calls += 1
        self._is_call = True

    def release(self) -> None:
        self._state.calls -= self._is_call
        self._state.buffered -= self._bytes


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(Reason.TOO_LARGE, f"the body is larger than limits.body, {limit} bytes; send less")


def too_slow(seconds: float) -> Refusal:
    return Refusal(
        Reason.REQUEST_TIMEOUT, f"the body took longer than limits.request, {seconds:g} s; send it at once"
    )
