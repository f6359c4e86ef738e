"""The request headers that decide how an agent reads a call."""

import re
from urllib.parse import parse_qsl

from a2a_proxy.wire.memo import memoized
from a2a_proxy.wire.refusal import INVALID_REQUEST, malformed
from a2a_proxy.wire.text import is_unicode
from a2a_proxy.wire.traffic import Request

_SINGLE = ("A2A-Version", "Content-Type", "Authorization")
# Some servers let these replace the method that the rules saw. A client means them, so they are not dropped.
_OVERRIDES = frozenset({"x-http-method-override", "x-http-method", "x-method-override"})
_A2A = frozenset({"a2a-version", "a2a-extensions", "x-a2a-extensions"})
# CGI-style servers read `_` as `-`, so such a spelling would get past the proxy's handling of these.
_HANDLED = _OVERRIDES | _A2A
_READ = _HANDLED | {"authorization", "content-type", "content-encoding", "origin", "x-forwarded-client-cert"}
_CREDENTIAL = re.compile(
    r"auth|cookie|token|secret|passw|credential|signature|assertion|jwt|oidc|dpop|apikey|client-cert"
    r"|(?<!idempotency)-key$|^sec-websocket-protocol$"
)


def stated_version(request: Request) -> str:
    """Returns `A2A-Version`, which may also be a query parameter."""
    if request.query and "A2A-Version" not in request.headers:
        return dict(parse_qsl(request.query)).get("A2A-Version", "")
    return request.headers.get("A2A-Version", "")


def extensions(request: Request) -> str:
    headers = request.headers
    return ",".join(headers.getall("A2A-Extensions", ()) or headers.getall("X-A2A-Extensions", ()))


def check(request: Request) -> None:
    """Raises MALFORMED_REQUEST for headers that two servers could read differently."""
    headers = request.headers
    for name in filter(_is_suspect, headers):
        _check_suspect(request, name)
    for name in _SINGLE:
        if len(headers.getall(name, ())) > 1:
            raise malformed(f"duplicate header {name}; send it once", INVALID_REQUEST)
    if (legacy := headers.getall("X-A2A-Extensions", None)) and ",".join(legacy) != extensions(request):
        raise malformed("A2A-Extensions and X-A2A-Extensions differ; send one", INVALID_REQUEST)


def check_text(request: Request) -> None:
    """Other headers pass as the bytes that they are, such as Latin-1. Raises MALFORMED_REQUEST."""
    if "".join(request.headers.values()).isascii():
        return
    for name, value in request.headers.items():
        if name.lower() in _READ and not is_unicode(value):
            raise malformed(f"the header {name} is not UTF-8; encode its value", INVALID_REQUEST)


def _check_suspect(request: Request, name: str) -> None:
    """A method override that repeats the request's own method has one reading."""
    if "_" not in name and all(value == request.method for value in request.headers.getall(name)):
        return
    raise malformed(f"agents read the header {name} differently; leave it out", INVALID_REQUEST)


@memoized(128)
def _is_suspect(name: str) -> bool:
    return name.lower().replace("_", "-") in (_HANDLED if "_" in name else _OVERRIDES)


@memoized(128)
def name_for_rules(written: str) -> str:
    """Returns the name as rules see it, or "" if it says that the header may hold a credential."""
    name = written.lower().replace("_", "-")
    return "" if _CREDENTIAL.search(name) else name
