"""Converts between gRPC metadata and headers. A binary value is held as Latin-1 text."""

from collections.abc import Iterable
from typing import Any

from a2a_proxy.wire.traffic import Headers, Trust, sort_headers

Metadata = tuple[tuple[str, str | bytes], ...]

_OWN = frozenset({"content-type", "grpc-accept-encoding", "grpc-encoding", "grpc-timeout"})


def read(metadata: Iterable[Any] | None) -> tuple[Headers, Trust]:
    return sort_headers(
        (name, value.decode("latin-1") if isinstance(value, bytes) else value)
        for name, value in metadata or ()
        if name not in _OWN
    )


def written(headers: Headers, trust: Trust) -> Metadata:
    """Converts headers to gRPC metadata. The user agent is left out, since grpcio sends its own."""
    pairs = ((name.lower(), value) for name, value in (*headers.items(), *trust.items()))
    return tuple(
        (name, value.encode("latin-1") if name.endswith("-bin") else value)
        for name, value in pairs
        if name != "user-agent"
    )
