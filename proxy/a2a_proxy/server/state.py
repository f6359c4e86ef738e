"""The state that the listeners share: the running config, and the limits on work under way."""

import asyncio
from functools import cached_property
from secrets import token_hex
from typing import TYPE_CHECKING, NamedTuple

from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline.context import Remote
from a2a_proxy.pipeline.limits.calls import CallLimit
from a2a_proxy.pipeline.limits.memory import Budget, Share
from a2a_proxy.pipeline.limits.permit import Permit
from a2a_proxy.pipeline.record import Side
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.server.clients import Clients
from a2a_proxy.server.health import Health
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Request

if TYPE_CHECKING:
    from a2a_proxy.server import grpc_arrivals
    from a2a_proxy.server.grpc_arrivals import Arrivals
else:
    grpc_arrivals = LazyModule("a2a_proxy.server.grpc_arrivals")


class FailedReload(NamedTuple):
    detail: str
    since: int  # Unix milliseconds


class ServerState:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._calls = CallLimit(runtime.config.limits.calls)
        self._budget = Budget(runtime.config.limits.buffered)
        self.health = Health(runtime.store)
        self.draining = False
        self.instance = token_hex(2)  # This tells the processes of one host apart.
        self.reading_bodies = asyncio.Lock()  # A conversation is held whole, so one is read at a time.
        self.failed_reload: FailedReload | None = None
        self.store_failure: Refusal | None = None
        self._clients = Clients()

    @property
    def runtime(self) -> Runtime:
        return self._runtime

    @runtime.setter
    def runtime(self, runtime: Runtime) -> None:
        self._runtime, limits = runtime, runtime.config.limits
        self._calls.limit, self._budget.limit = limits.calls, limits.buffered

    @cached_property
    def grpc_arrivals(self) -> "Arrivals":
        return grpc_arrivals.Arrivals(self._budget)

    @property
    def calls(self) -> int:
        return self._calls.in_flight

    @property
    def buffered(self) -> int:
        return self._budget.held

    def client(self, side: Side, request: Request, address: str, certificate: bytes | None) -> Remote:
        """Says who sent a request, and leaves in it only the forwarding headers that are believed."""
        inbound = self._runtime.config.inbound if side == "inbound" else None
        return self._clients.identify(inbound, request.headers, address, certificate)

    def permit(self) -> Permit:
        """Returns an empty permit for a new request, which the listener must release."""
        return Permit(self._calls, Share(self._budget))


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(Reason.TOO_LARGE, f"the body is larger than limits.body, {limit} bytes; send less")


def too_slow(seconds: float) -> Refusal:
    return Refusal(
        Reason.REQUEST_TIMEOUT, f"the body took longer than limits.request, {seconds:g} s; send it at once"
    )
