"""W3C baggage. An input is the value of a caller's header.

No handle of the caller's passes, other members do, and OpenTelemetry's propagator reads the proxy's handle.
"""

import logging
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from opentelemetry.baggage import get_all
from opentelemetry.baggage.propagation import W3CBaggagePropagator

from a2a_proxy.wire import baggage
from a2a_proxy.wire.traffic import sort_headers
from fuzz.headers import header_value

HANDLE = "tc1_" + "h" * 43

logging.getLogger("opentelemetry.baggage.propagation").disabled = True  # It warns of each bad member.


def seeds() -> Iterator[bytes]:
    yield b"a=1, trust-context=tc1_x;p=1 ,b=%20"
    yield b"Trust%2DContext = x,+trust-context=y"
    yield b",".join(b"k%d=v" % number for number in range(180))


def check(data: bytes) -> None:
    written = header_value(data)
    headers, _ = sort_headers([(baggage.HEADER, written)])
    passed = _read(headers.get(baggage.HEADER, ""))
    assert baggage.MEMBER not in map(str.lower, passed)
    assert passed.keys() >= {name for name in _read(written) if baggage.MEMBER not in unquote(name).lower()}

    baggage.put(headers, HANDLE)
    line = headers[baggage.HEADER]
    assert len(line.encode(errors="replace")) <= baggage.MAX_BYTES and line.count(",") < baggage.MAX_MEMBERS
    assert _read(line)[baggage.MEMBER] == HANDLE


def _read(line: str) -> Mapping[str, object]:
    return get_all(W3CBaggagePropagator().extract({baggage.HEADER: line.encode(errors="replace").decode()}))
