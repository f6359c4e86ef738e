"""Keeps the agents that share the consent page's host away from its cookies and from its origin."""

from a2a_proxy.wire import places
from a2a_proxy.wire.traffic import Headers, Request

SESSION_COOKIE = "a2a_proxy_session"
BROWSER_COOKIE = "a2a_proxy_browser"

_COOKIES = (SESSION_COOKIE, BROWSER_COOKIE)


def drop_cookies(request: Request) -> None:
    """Removes the consent page's cookies from a request.

    A browser sends them only under the page's path, but a client or a balancer may do otherwise.
    """
    if "Cookie" in request.headers:
        for name in _COOKIES:
            places.take(request, "cookie", name)


def protect_from(headers: Headers, shares_origin: bool) -> None:
    """Takes the headers of an agent's answer, which a browser might be led to show as a document."""
    for cookie in headers.popall("Set-Cookie", ()):
        if not any(name in cookie for name in _COOKIES):
            headers.add("Set-Cookie", cookie)
    if shares_origin:
        headers.add("Content-Security-Policy", "sandbox")  # The document gets an origin of its own.
        headers["X-Content-Type-Options"] = "nosniff"
