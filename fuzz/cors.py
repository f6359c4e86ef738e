"""Preflights. An input is their header lines, and is also tried as an origin in a config.

Only a listed origin may send cookies, an answer repeats only names, and no credential reaches the agent.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from a2a_proxy.config.origins import origin
from a2a_proxy.wire import cors, preflight
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Headers, Request
from fuzz.headers import header_pairs, header_value

LISTED = "https://app.example"
_NAMES = re.compile(r"[\w!#$%&'*+.^`|~-]+(, [\w!#$%&'*+.^`|~-]+)*", re.ASCII)


def seeds() -> Iterator[bytes]:
    asks = b"Access-Control-Request-Method: POST\nAccess-Control-Request-Headers: a,B , c d\nCookie: e"
    yield from (b"Origin: %b\n%b" % (page, asks) for page in (LISTED.encode(), b"null", b"*"))
    yield from (b"HTTPS://App.Example:443/", b"http://[::1]:3000", "https://bücher.example".encode())


def check(data: bytes) -> None:
    with suppress(ValueError):
        read = origin(header_value(data))
        assert read.isascii() and read.isprintable() and origin(read) == read
    request = Request("OPTIONS", "", "", Headers(header_pairs(data)), {}, b"")
    if not cors.is_preflight(request):
        return
    try:
        asked = cors.asked_for(request)
    except Refusal as refusal:
        assert refusal.status == 400
        return
    page = request.headers[cors.ORIGIN]
    answer = cors.consent(request, asked, cors.grant([LISTED, "*"], page)).headers
    assert (cors.ALLOW_CREDENTIALS in answer) == (page == LISTED)
    assert answer.pop(cors.ALLOW_ORIGIN) == (page if page == LISTED else "*")
    assert all(map(_NAMES.fullmatch, answer.values()))
    onward = preflight.asking(request, "", "", *asked)
    assert cors.listed(onward.headers, cors.REQUEST_HEADERS) == asked.header_names
    assert all(re.match(r"(?i)origin|user-agent|access-control-request-", name) for name in onward.headers)
