"""Reads and compares URLs. They keep their escapes, since a server may route by those or sign them."""

import re
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import quote, urljoin

from yarl import URL

MAX_URL = 8192  # Several caches keep thousands of URLs.

_LOCAL_NAMES = (".internal", ".local", ".localhost", ".svc")
_LOOPBACK = re.compile(r"(https?://)(?:127\.0\.0\.1|\[::1\])(:[0-9]+)")
_HOST_AND_PORT = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9._-]+):[0-9]+([/?].*)?", re.IGNORECASE)
_ESCAPE = re.compile(r"%(?=[0-9a-f]{2})", re.IGNORECASE)
_HIDDEN_ESCAPE = re.compile(r"%25(?=[0-9a-f]{2})", re.IGNORECASE)
_DOT_SEGMENT = re.compile(r"(?<=/)(\.|%2e){1,2}(?=/|$)", re.IGNORECASE)
_PARTS = re.compile(r"([^/?#]*//[^/?#]*)([^?#]*)(.*)", re.DOTALL)


def as_written(text: str) -> URL:
    """Returns the URL with what must be escaped escaped, and with no dot segment. Raises ValueError.

    yarl would undo each escape that it finds needless, so those are hidden from it as escaped escapes.
    """
    if "%" not in text or not (parts := _PARTS.fullmatch(text)):
        return URL(text)
    path = _DOT_SEGMENT.sub(lambda dots: dots[0].lower().replace("%2e", "."), parts[2])
    origin, hidden = str(URL(parts[1])), str(URL(parts[1] + _ESCAPE.sub("%25", path + parts[3])))
    return URL(origin + _HIDDEN_ESCAPE.sub("%", hidden.removeprefix(origin)), encoded=True)


def usual_path(url: URL) -> str:
    """Returns the path without needless escapes, as paths are compared, and served under the proxy."""
    return URL("http://host" + url.raw_path).raw_path if "%" in url.raw_path else url.raw_path


def web_url(text: object) -> URL | None:
    """Parses an absolute HTTP URL, or returns None."""
    try:
        is_text = isinstance(text, str) and len(text) <= MAX_URL and text.isprintable()
        url = as_written(str(text)) if is_text else URL()
        return url if url.scheme in ("http", "https") and url.host and url.port else None
    except (ValueError, IndexError):
        return None


def joined(base: URL, reference: str) -> URL | None:
    """Resolves a reference against `base`. Returns None unless the result is an HTTP URL."""
    try:
        is_text = len(reference) <= MAX_URL and reference.isprintable()
        return web_url(urljoin(str(base), reference.strip())) if is_text else None
    except (ValueError, IndexError):
        return None


def absolute(text: str, base: URL) -> URL | None:
    """Reads a URL of a card. A relative one is under `base`, the agent's own, and an empty one is that."""
    if "://" in text.partition("?")[0] or " " in text:
        return web_url(text)
    if _HOST_AND_PORT.fullmatch(text):
        return web_url(f"{base.scheme}://{text}")
    folder = base.with_path(base.raw_path.rstrip("/") + "/", encoded=True)
    return joined(folder if text.partition("?")[0] else base, text)


def below(path: str, prefix: str) -> str | None:
    """Returns what follows `prefix`, or None unless the path is that prefix or lies under it."""
    return path[len(prefix) :] if path == prefix or path.startswith(prefix + "/") else None


def segment(text: str) -> str:
    """Encodes text as one path segment. A DID keeps its colons."""
    return quote(text, safe=":" if text.startswith("did:") else "")


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def is_at(hosts: Collection[str], url: URL | None) -> bool:
    return url is not None and str(url.host_port_subcomponent).lower() in hosts


def is_internal(url: URL) -> bool:
    host = url.host or ""
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_LOCAL_NAMES)


def is_this_machine(url: URL) -> bool:
    try:
        address = ip_address(url.host or "")
    except ValueError:
        return url.host == "localhost"
    return address.is_loopback or address.is_unspecified


def as_named(public: str, host: str) -> str:
    """Returns a public URL on loopback under the name `localhost`, if that is the `Host` of the request.

    Some clients refuse a card whose URLs have another origin than the card itself.
    """
    address = _LOOPBACK.match(public)
    if address and host.lower() == f"localhost{address[2]}":
        return f"{address[1]}localhost{public[address.start(2) :]}"
    return public
