"""Maps a URL in an agent's answer to the matching URL at the proxy."""

import re
from collections.abc import Callable, Iterable
from urllib.parse import unquote

from yarl import URL

from a2a_proxy.wire import query
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.traffic import Binding, Headers
from a2a_proxy.wire.urls import below, is_internal, same_origin, usual_path, web_url

# These find the URLs in each header that has some.
_URLS = {
    "Location": re.compile(r"()(.+)"),
    "Content-Location": re.compile(r"()(.+)"),
    "Link": re.compile(r"(<)([^<>]+)(?=>)"),
    "Refresh": re.compile(r"""(url\s*=\s*["']?)([^"']+)""", re.IGNORECASE),
}
# This is a parameter of a challenge that is a URL, with the comma before the next parameter.
_URL_PARAMETER = re.compile(r"""(?<![\w-])[\w-]+="(https?://[^"]*)"(?:\s*,\s*(?=[\w-]+=))?""")


def has_urls(headers: Headers) -> bool:
    return "Location" in headers or "Link" in headers or "Content-Location" in headers or "Refresh" in headers


def rewrite(headers: Headers, move: Callable[[str, str], str | None]) -> None:
    """Replaces each URL with what `move` gives for its header and itself. None drops that header's line."""
    for name, pattern in _URLS.items():
        for line in headers.popall(name, ()):
            moved = {found[2]: move(name, found[2]) for found in pattern.finditer(line)}
            if None not in moved.values():
                headers.add(name, _replaced(pattern, line, moved))


def without_internal_urls(challenge: str, agent: URL) -> str:
    """Drops parameters such as `resource_metadata` that show the agent's internal address."""

    def kept(parameter: re.Match[str]) -> str:
        url = web_url(parameter[1])
        return "" if url and same_origin(url, agent) and is_internal(url) else parameter[0]

    return _URL_PARAMETER.sub(kept, challenge).rstrip(", ")


def without_key(url: str, name: str, key: str) -> str | None:
    """Removes an API key from a redirect's query. Returns None if the key is elsewhere in the URL too."""
    address, mark, fragment = url.partition("#")
    path, _, parameters = address.partition("?")
    kept = query.edited(parameters, {name: None})
    url = path + (kept and f"?{kept}") + mark + fragment
    return None if any(key in form for form in (url, unquote(url), unquote(unquote(url)))) else url


def sent_to(interface: Interface, path: str) -> URL:
    """Returns the URL that a request went to, given what follows the interface's own."""
    url = interface.upstream
    return url.with_path(url.raw_path.rstrip("/") + path, encoded=True) if path else url


def is_at_rpc_path(interface: Interface, target: URL) -> bool:
    """Tells whether the target's path is that of a JSON-RPC interface, but perhaps for its last slash."""
    path = usual_path(interface.upstream).removesuffix("/")
    return interface.binding is Binding.JSONRPC and usual_path(target).removesuffix("/") == path


def suffix_at(listed: Iterable[Interface], target: URL) -> str | None:
    """Returns what follows the proxy's base URL for a target at one of these interfaces, or else None."""
    fitting = [each for each in listed if each.binding is not Binding.GRPC]
    # Where interfaces on two ports share a path, the target's own origin decides.
    for each in sorted(fitting, key=lambda each: not same_origin(each.upstream, target)):
        rest = below(usual_path(target), usual_path(each.upstream).rstrip("/"))
        if rest is not None and (each.binding is not Binding.JSONRPC or is_at_rpc_path(each, target)):
            return each.suffix.rstrip("/") + rest
    return None


def _replaced(pattern: re.Pattern[str], line: str, moved: dict[str, str | None]) -> str:
    return pattern.sub(lambda found: f"{found[1]}{moved[found[2]]}", line)
