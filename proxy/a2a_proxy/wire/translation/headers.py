"""Converts the headers of requests and answers, and gRPC metadata."""

import base64
import re

from a2a_proxy.wire.codecs.grpc import STATUS_DETAILS
from a2a_proxy.wire.operations import V03, V10
from a2a_proxy.wire.refusal import malformed, quoted
from a2a_proxy.wire.text import header_text
from a2a_proxy.wire.traffic import Headers, Reply, Request
from a2a_proxy.wire.translation.forms import Form

Trailers = tuple[tuple[str, str | bytes], ...]

_EXTENSIONS = {V10: "A2A-Extensions", V03: "X-A2A-Extensions"}
# These describe bytes that translation replaces.
_STALE = (
    *("content-type", "content-encoding", "content-location", "content-range", "accept-ranges"),
    *("content-digest", "repr-digest", "digest", "content-md5", "etag", "last-modified"),
    *("a2a-version", "a2a-extensions", "x-a2a-extensions", STATUS_DETAILS),
)
_OF_AN_ANSWER = frozenset(_STALE)
_OF_A_REQUEST = _OF_AN_ANSWER | {
    *("accept", "range", "if-range", "if-match", "if-none-match", "if-modified-since", "if-unmodified-since"),
    *("x-http-method-override", "x-http-method", "x-method-override"),
}
# A gRPC client shows only the trailers of a call that failed, and those of 0.3 list extensions there.
_IN_TRAILERS = frozenset({"www-authenticate", "retry-after", "a2a-extensions", "x-a2a-extensions"})
_METADATA_NAME = re.compile(r"[0-9a-zA-Z_.-]+")


def of_request(request: Request, source: Form, target: Form, streams: bool) -> Headers:
    """Raises MALFORMED_REQUEST for a header that gRPC cannot carry."""
    headers = _converted(request.headers, source, target, _OF_A_REQUEST, is_answer=False)
    headers["A2A-Version"] = target.version
    if not target.is_grpc:
        headers["Accept"] = "text/event-stream" if streams else "application/json"
    return headers


def of_reply(reply: Reply, source: Form, target: Form) -> tuple[Headers, Trailers]:
    """HTTP has no trailers here, so those of gRPC join its headers."""
    given = reply.headers
    trailers = Headers((n, v.decode("latin-1") if isinstance(v, bytes) else v) for n, v in reply.trailers)
    if trailers and not target.is_grpc:
        given = Headers([*given.items(), *(pair for pair in trailers.items() if pair not in given.items())])
    headers = _converted(given, source, target, _OF_AN_ANSWER, is_answer=True)
    if "A2A-Version" in given:
        headers["A2A-Version"] = target.version
    if not target.is_grpc:
        return headers, ()
    if source.is_grpc:
        last = list(_converted(trailers, source, target, _OF_AN_ANSWER, is_answer=True).items())
    else:
        last = [pair for pair in headers.items() if pair[0].lower() in _IN_TRAILERS]
    return headers, tuple((n.lower(), v.encode("latin-1") if n.endswith("-bin") else v) for n, v in last)


def _converted(given: Headers, source: Form, target: Form, stale: frozenset[str], is_answer: bool) -> Headers:
    pairs = [pair for pair in given.items() if pair[0].lower() not in stale]
    if listed := [*given.getall("A2A-Extensions", ()), *given.getall("X-A2A-Extensions", ())]:
        uris = dict.fromkeys(uri.strip() for line in listed for uri in line.split(","))
        pairs.append((_EXTENSIONS[target.version], ",".join(filter(None, uris))))
    if source.is_grpc == target.is_grpc:
        return Headers(pairs)
    pairs = [pair for pair in pairs if not pair[0].lower().startswith("grpc-")]
    if source.is_grpc:
        return Headers((name, _as_header(name, value)) for name, value in pairs)
    return Headers(pair for name, value in pairs if (pair := _as_metadata(name.lower(), value, is_answer)))


def _as_header(name: str, value: str) -> str:
    if name.endswith("-bin"):
        return base64.b64encode(value.encode("latin-1")).decode()
    return value if value.isprintable() else header_text(value)


def _as_metadata(name: str, value: str, is_answer: bool) -> tuple[str, str] | None:
    try:
        if not _METADATA_NAME.fullmatch(name):
            raise ValueError("its name has more than letters, digits, dots, dashes and underscores")
        return name, _binary(value) if name.endswith("-bin") else _printable(value, is_answer)
    except ValueError as error:
        if is_answer:
            return None
        raise malformed(
            f"this call must be translated to gRPC, which cannot carry the header {quoted(name)}: {error}; "
            "change it or leave it out"
        ) from None


def _binary(value: str) -> str:
    try:
        return base64.b64decode(value + "=" * (-len(value) % 4), validate=True).decode("latin-1")
    except ValueError:
        raise ValueError("a name that ends in -bin needs a value in base64") from None


def _printable(value: str, is_answer: bool) -> str:
    if value.isascii() and value.isprintable():
        return value
    if not is_answer:
        raise ValueError("its value is not printable ASCII")
    return header_text(value)
