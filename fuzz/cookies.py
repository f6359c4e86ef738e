"""An agent's cookies and the URLs in its headers. An input is the value of such a header.

A cookie keeps all but its path and domain, and its path fits the public URL. A URL that is not moved stays as
it was, and no key is left in one.
"""

from collections.abc import Iterator
from urllib.parse import unquote

from yarl import URL

from a2a_proxy.wire import cookies, locations, urls
from a2a_proxy.wire.traffic import Headers
from fuzz.headers import header_value

AGENT, PUBLIC = URL("http://agent.internal:9000/app/"), URL("https://edge.example/agents/hotels")
KEY = "s3cret"


def seeds() -> Iterator[bytes]:
    yield b"id=1; Path=/app/a; Domain=.agent.internal; HttpOnly; SameSite=Lax"
    yield b'id="a b";path = /other ;domain=edge.example;Secure'
    yield b'<http://agent.internal:9000/app/?key=s3cret&a=%73#b>; rel="next", 5; url="/app/%2e%2e/c"'
    yield b'Bearer realm="a", resource_metadata="http://agent.internal:9000/m", scope="b"'


def check(data: bytes) -> None:
    written = header_value(data)
    moved = cookies.moved(written, AGENT, PUBLIC)
    assert _others(moved) == _others(written)
    for path in _values(moved, "path"):
        fits = urls.below(PUBLIC.path, path.rstrip("/")), urls.below(path, PUBLIC.path)
        assert not path.startswith("/") or fits != (None, None)
    assert AGENT.host not in (domain.lower().removeprefix(".") for domain in _values(moved, "domain"))

    headers = Headers(dict.fromkeys(("Location", "Link", "Refresh"), written))
    locations.rewrite(headers, lambda _, url: url)
    assert list(headers.values()) == [written] * 3
    assert KEY not in unquote(locations.without_key(written, "key", KEY) or "")
    assert len(locations.without_internal_urls(written, AGENT)) <= len(written)
    if target := urls.joined(AGENT, written):
        assert target.scheme in ("http", "https") and str(target).isprintable() and target.host


def _attributes(cookie: str) -> list[tuple[str, str]]:
    pairs = (attribute.partition("=") for attribute in cookie.split(";")[1:])
    return [(name.strip().lower(), value.strip()) for name, _, value in pairs]


def _values(cookie: str, wanted: str) -> list[str]:
    return [value for name, value in _attributes(cookie) if name == wanted]


def _others(cookie: str) -> list[object]:
    return [
        cookie.partition(";")[0],
        *(each for each in _attributes(cookie) if each[0] not in ("path", "domain")),
    ]
