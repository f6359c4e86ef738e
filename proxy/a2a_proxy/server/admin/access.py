"""Authenticates requests to the admin listener, by its token or by a session cookie.

A session is its expiry, signed with the token. So every replica that has the token knows it without a store,
and it ends when the token changes.
"""

import hmac
import time
from base64 import b64decode
from contextlib import suppress

import orjson

from a2a_proxy.config.models import Admin
from a2a_proxy.crypto.encoding import b64
from a2a_proxy.pipeline import origin
from a2a_proxy.server import web
from a2a_proxy.server.admin import parameters
from a2a_proxy.wire.refusal import Reason, Refusal, malformed
from a2a_proxy.wire.traffic import Headers, Reply, json_reply

SESSION_SECONDS = 12 * 3600
FROM_SCRIPT = "X-Requested-With"  # No form can send this header, and no page of another origin.

_FORMAT = "1"


def check_origin(settings: Admin, incoming: web.BaseRequest, path: str) -> None:
    headers = Headers() if path == "/" else Headers(incoming.headers)  # any site may link to the empty page
    origin.check(incoming.headers.get("Host", ""), headers, settings.listen, settings.public_url)
    if not (settings.token_file or settings.listen.loopback):
        advice = "off loopback this serves only health and metrics; set admin.token_file"
        raise Refusal(Reason.CALLER_DENIED, advice)


def check_token(settings: Admin, incoming: web.BaseRequest) -> None:
    if not _is_signed_in(settings, incoming):
        raise Refusal(Reason.CREDENTIAL_INVALID, "send the content of admin.token_file as a bearer token")


def challenge(incoming: web.BaseRequest) -> str:
    """A browser would answer `Basic` with a prompt of its own, on top of the console's."""
    if FROM_SCRIPT in incoming.headers or incoming.path == "/api/session":
        return 'Bearer realm="a2a-proxy"'
    return 'Basic realm="a2a-proxy: any name, and the admin token"'


async def session(settings: Admin, incoming: web.BaseRequest) -> Reply:
    """Tells whether the browser is signed in, after signing it in for a POST and out for a DELETE."""
    token, cookie = _token(settings), ""
    if token and incoming.method == "POST":
        given = await parameters.body(incoming)
        if not (isinstance(given, dict) and isinstance(typed := given.get("token"), str)):
            raise malformed('the body must be {"token": TOKEN}')
        if not hmac.compare_digest(typed.strip().lstrip("\ufeff").encode(errors="replace"), token):
            raise Refusal(Reason.CREDENTIAL_INVALID, "that is not the content of admin.token_file")
        value = _session_until(token, str(int(time.time()) + SESSION_SECONDS))
        is_signed_in, cookie = True, _cookie(incoming, token, value, SESSION_SECONDS)
    elif token and incoming.method == "DELETE":
        is_signed_in = False
        if _cookie_name(token) in incoming.cookies:  # With the name, a stranger could test guesses offline.
            cookie = _cookie(incoming, token, "", 0)
    else:
        is_signed_in = _is_signed_in(settings, incoming)
    reply = json_reply(orjson.dumps({"required": bool(token), "signedIn": is_signed_in}))
    if cookie:
        reply.headers["Set-Cookie"] = cookie
    return reply


def _token(settings: Admin) -> bytes:
    return settings.token_file.text.encode() if settings.token_file else b""


def _is_signed_in(settings: Admin, incoming: web.BaseRequest) -> bool:
    token = _token(settings)
    return not token or hmac.compare_digest(_shown_token(incoming), token) or _has_session(token, incoming)


def _shown_token(incoming: web.BaseRequest) -> bytes:
    """A browser sends it as the password of Basic authentication."""
    scheme, _, value = incoming.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    given = value.strip() if scheme.lower() == "bearer" else incoming.headers.get("Trust-Token", "")
    return given.encode(errors="replace")


def _has_session(token: bytes, incoming: web.BaseRequest) -> bool:
    """A browser adds a cookie to any request, so it counts for a change only beside a script's header."""
    if incoming.method not in ("GET", "HEAD") and FROM_SCRIPT not in incoming.headers:
        return False
    value = incoming.cookies.get(_cookie_name(token), "")
    until = value.removeprefix(f"{_FORMAT}.").partition(".")[0]
    is_ours = value.isascii() and hmac.compare_digest(value, _session_until(token, until))
    return is_ours and time.time() < int(until)


def _session_until(token: bytes, until: str) -> str:
    return f"{_FORMAT}.{until}.{_signature(token, f'session {_FORMAT} {until}')}"


def _cookie(incoming: web.BaseRequest, token: bytes, value: str, seconds: int) -> str:
    """With no `Path`, it goes only to `/api`, under whatever prefix a balancer has put before that."""
    is_secure = incoming.secure or incoming.headers.get("Origin", "").startswith("https:")
    attributes = f"Max-Age={seconds}; HttpOnly; SameSite=Strict{'; Secure' * is_secure}"
    return f"{_cookie_name(token)}={value}; {attributes}"


def _cookie_name(token: bytes) -> str:
    """Cookies know no ports, so two proxies on one host would otherwise sign each other out."""
    return f"a2a-proxy-{_signature(token, 'cookie name')[:8]}"


def _signature(token: bytes, text: str) -> str:
    return b64(hmac.digest(token, f"a2a-proxy console {text}".encode(), "sha256"))
