"""One request and its reply, as they pass through the proxy."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from random import getrandbits
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.receipts.model import ANSWERED
from a2a_proxy.wire import decode
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import V03, version_of
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Binding, Event, Reply, Request

if TYPE_CHECKING:
    from a2a_proxy.pipeline.witness import Witness

T = TypeVar("T")
Side = Literal["inbound", "outbound"]

REQUEST_ID = "X-Request-Id"
HEAVY = 256 * 1024  # bytes from which work on a body leaves the event loop

# More threads would only take turns at the interpreter, each with its own copies of a body.
_worker = ThreadPoolExecutor(1, thread_name_prefix="bodies")
_TAME_ID = re.compile(r"[A-Za-z0-9._:-]{8,64}")


class Sink(Protocol):
    """The caller's end of a stream."""

    async def open(self, reply: Reply) -> None: ...

    async def write(self, events: list[Event]) -> None:
        """Raises ConnectionError if the caller has left or stopped reading."""


class Exchange:
    __slots__ = (
        *("agent", "call", "decoded", "decorate", "document", "host", "id", "notes", "opened", "outcome"),
        *("refusal", "runtime", "side", "sink", "started", "witness"),
    )

    def __init__(
        self, runtime: Runtime, side: Side, request: Request, binding: Binding, sink: Sink, host: str = ""
    ) -> None:
        """`binding` is a guess until the request is routed, and serves to write an early refusal."""
        self.runtime = runtime
        self.side = side
        self.call = Call(request, binding, version_of(decode.stated_version(request)) or V03)
        self.sink = sink
        self.host = host
        given = request.headers.get(REQUEST_ID)
        self.id = given if given and _TAME_ID.fullmatch(given) else f"{getrandbits(96):024x}"
        self.started = perf_counter()
        self.opened = 0.0  # when its stream opened
        self.decoded = False
        self.document = ""  # what was asked for, if it is no call
        self.agent: Agent | None = None  # the local one
        self.notes: dict[str, Any] = {}  # fields of the log line and of the receipts
        self.witness: Witness | None = None  # once there is somebody to keep receipts of
        self.decorate: Callable[[Reply], None] | None = None
        self.refusal: Refusal | None = None
        self.outcome = ANSWERED

    async def decode(self, binding: Binding, path: str) -> Call:
        """`path` is what follows the interface's URL."""
        call, limits = self.call, self.runtime.config.limits
        if not self.decoded:
            self.decoded = True
            call.binding, call.request.path = binding, path
            await work(len(call.request.body), decode.decode, call, limits.depth, limits.values)
            self.note(
                operation=call.operation.name,
                binding=binding.value,
                version=binding is not Binding.HTTP and call.version,
                task=call.task,
                context=call.context,
                message=call.message and call.message.id,
            )
        return call

    def note(self, **fields: Any) -> None:
        """Leaves out what is empty."""
        for name, value in fields.items():
            if value:
                self.notes[name] = value

    def stamp(self, reply: Reply) -> None:
        reply.headers[REQUEST_ID] = self.id
        if self.call.binding is not Binding.GRPC:
            reply.headers.setdefault("Server", "a2a-trust-proxy")  # else aiohttp gives its version
        if self.decorate:
            self.decorate(reply)


async def work(size: int, function: Callable[..., T], *arguments: Any) -> T:
    """Runs a function whose cost grows with a body's size."""
    if size < HEAVY:
        return function(*arguments)
    return await asyncio.get_running_loop().run_in_executor(_worker, function, *arguments)
