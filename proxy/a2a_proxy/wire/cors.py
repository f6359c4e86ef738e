"""Reads and writes CORS headers."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from a2a_proxy.wire.memo import memoized
from a2a_proxy.wire.refusal import INVALID_REQUEST, malformed
from a2a_proxy.wire.traffic import Headers, Reply, Request

ORIGIN = "Origin"
REQUEST_METHOD = "Access-Control-Request-Method"
REQUEST_HEADERS = "Access-Control-Request-Headers"
REQUEST_PRIVATE_NETWORK = "Access-Control-Request-Private-Network"
ALLOW_ORIGIN = "Access-Control-Allow-Origin"
ALLOW_HEADERS = "Access-Control-Allow-Headers"
ALLOW_METHODS = "Access-Control-Allow-Methods"
ALLOW_CREDENTIALS = "Access-Control-Allow-Credentials"
EXPOSE_HEADERS = "Access-Control-Expose-Headers"
PREFLIGHT_VARIES = (ORIGIN, REQUEST_METHOD, REQUEST_HEADERS)

MAX_AGE = 600  # A browser may keep the proxy's own answer to a preflight for this many seconds.
MAX_ASKED = 8192  # A preflight's method and header names may have this many characters together.

_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


class Asked(NamedTuple):
    """What a preflight says of the call that is yet to come."""

    method: str
    header_names: list[str]


def is_preflight(request: Request) -> bool:
    return request.method == "OPTIONS" and ORIGIN in request.headers and REQUEST_METHOD in request.headers


def asked_for(preflight: Request) -> Asked:
    """Raises MALFORMED_REQUEST for a preflight that no browser would send."""
    headers = preflight.headers
    if preflight.body:
        raise malformed("a preflight has no body; leave it out", INVALID_REQUEST)
    if sum(map(len, [*headers.getall(REQUEST_METHOD), *headers.getall(REQUEST_HEADERS, ())])) > MAX_ASKED:
        raise malformed("a preflight may name at most 8 KiB of headers; send fewer", INVALID_REQUEST)
    if len(methods := listed(headers, REQUEST_METHOD)) != 1:
        raise malformed(f"{REQUEST_METHOD} must name one method", INVALID_REQUEST)
    return Asked(methods[0], listed(headers, REQUEST_HEADERS))


def is_from_browser(request: Request) -> bool:
    """Tells whether a browser says that it sent the request for a page of another origin."""
    return request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")


def listed(headers: Headers, name: str) -> list[str]:
    """Returns the names or methods in a header, without what is neither."""
    items = (item.strip() for line in headers.getall(name, ()) for item in line.split(","))
    return list(filter(_TOKEN.fullmatch, items))


def only_cors(headers: Headers) -> Headers:
    return Headers([pair for pair in headers.items() if _is_cors(pair[0])])


def remove(headers: Headers) -> None:
    for name in list(filter(_is_cors, headers)):
        headers.popall(name, None)


def grant(origins: Collection[str], origin: str) -> dict[str, str]:
    """Returns the headers that a list of origins gives to one. Only a named one may send cookies."""
    if origin != "*" and origin in origins:
        return {ALLOW_ORIGIN: origin, ALLOW_CREDENTIALS: "true"}
    return {ALLOW_ORIGIN: "*"} if "*" in origins else {}


def consent(request: Request, asked: Asked, granted: dict[str, str]) -> Reply:
    """Allows whatever a preflight asks for, since the call itself will meet every rule."""
    headers = Headers(granted | {"Access-Control-Allow-Methods": asked.method})
    add_names(headers, ALLOW_HEADERS, asked.header_names)
    if ALLOW_CREDENTIALS in granted and request.headers.get(REQUEST_PRIVATE_NETWORK) == "true":
        headers["Access-Control-Allow-Private-Network"] = "true"
    headers["Access-Control-Max-Age"] = str(MAX_AGE)
    return Reply(204, headers)


def expose_all(reply: Reply) -> None:
    """Names each header, since `*` means nothing to a page that sends cookies."""
    names = (name for name in (*reply.headers, *reply.trust) if not _is_cors(name))
    add_names(reply.headers, EXPOSE_HEADERS, [name for name in names if name.lower() != "set-cookie"])


def add_names(headers: Headers, name: str, more: Iterable[str]) -> None:
    """Adds to a header that lists names. It stays as it is if it has them all."""
    present = listed(headers, name)
    known = set(map(str.lower, present))
    if missing := {each.lower(): each for each in more if each.lower() not in known}:
        headers[name] = ", ".join([*present, *missing.values()])


@memoized(128)
def _is_cors(name: str) -> bool:
    return name.lower().startswith("access-control-")
