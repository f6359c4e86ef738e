"""What every phase of a call is given."""

import re
from dataclasses import dataclass
from random import getrandbits
from typing import Protocol

from a2a_proxy.pipeline.offload import offload
from a2a_proxy.pipeline.record import CallRecord, Side
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.wire import decode, headers
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import CODECS, Codec
from a2a_proxy.wire.operations import V03, version_of
from a2a_proxy.wire.traffic import Binding, Event, Reply, Request

REQUEST_ID = "X-Request-Id"

_USABLE_ID = re.compile(r"[A-Za-z0-9._:-]{8,64}")


class Sink(Protocol):
    """The caller's end of a stream."""

    async def open(self, reply: Reply) -> None: ...

    async def write(self, events: list[Event]) -> None:
        """Raises ConnectionError if the caller has left or stopped reading."""


@dataclass(frozen=True, slots=True)
class Context:
    runtime: Runtime
    call: Call  # Until it is decoded, its binding and version are guesses that serve to write a refusal.
    host: str
    sink: Sink
    record: CallRecord

    @property
    def codec(self) -> Codec:
        return CODECS[self.call.binding]

    async def decode(self, binding: Binding, path: str) -> Call:
        """Decodes the call, unless that is done. `path` is what follows the interface's URL."""
        call, limits = self.call, self.runtime.config.limits
        if not call.is_read:
            call.is_read, call.binding, call.request.path = True, binding, path
            await offload(len(call.request.body), decode.decode, call, limits.depth, limits.values)
            self.record.decoded(call, CODECS[binding].is_a2a)
        return call


def new_context(
    runtime: Runtime, side: Side, request: Request, binding: Binding, sink: Sink, client: str, host: str = ""
) -> Context:
    """Starts a call that came from the IP address `client`."""
    headers.add_client_address(request.headers, client)
    given = request.headers.get(REQUEST_ID)
    record = CallRecord(side, given if given and _USABLE_ID.fullmatch(given) else f"{getrandbits(96):024x}")
    call = Call(request, binding, version_of(headers.stated_version(request)) or V03)
    return Context(runtime, call, host, sink, record)
