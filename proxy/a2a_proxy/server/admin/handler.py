"""The admin listener: health, metrics, the console, and the guard on its API."""

import hmac
import logging
from base64 import b64decode
from contextlib import suppress
from functools import cache
from importlib.resources import files
from os.path import splitext
from secrets import token_hex

import orjson
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from a2a_proxy.pipeline import origin
from a2a_proxy.server.admin import api
from a2a_proxy.server.state import ServerState
from a2a_proxy.server.turns import in_turns
from a2a_proxy.telemetry import logs
from a2a_proxy.wire import errors
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Binding, Headers, Reply, Request, json_reply

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


async def handle(state: ServerState, incoming: web.BaseRequest) -> web.StreamResponse:
    path, request_id = incoming.raw_path.partition("?")[0], token_hex(12)
    try:
        reply = await _route(state, incoming, path)
    except Refusal as refusal:
        request = Request(incoming.method, path, "", Headers(), {}, b"")
        reply = errors.reply(Call(request, Binding.REST, V10), refusal)
        if refusal.status == 401:
            reply.headers["WWW-Authenticate"] = 'Basic realm="a2a-proxy: any name, and the admin token"'
    level = (
        logging.DEBUG
        if incoming.method in ("GET", "HEAD") and reply.status not in (401, 403)
        else logging.INFO
    )
    logs.log(
        level, "admin", method=incoming.method, path=path[:200], status=reply.status, request_id=request_id
    )
    reply.headers.update(_HEADERS | reply.trust | {"X-Request-Id": request_id})
    return web.Response(body=reply.body, status=reply.status, reason=reply.phrase, headers=reply.headers)


async def _route(state: ServerState, incoming: web.BaseRequest, path: str) -> Reply:
    runtime = state.runtime
    if path == "/healthz":
        return json_reply(b'{"status":"ok"}')
    if path == "/readyz":
        if state.draining:
            return json_reply(b'{"status":"draining"}', 503)
        await runtime.store.ping()
        counts = {a.name: runtime.services.replicas.of(a).counts() for a in runtime.replicated}
        return json_reply(orjson.dumps({"status": "ready"} | ({"replicas": counts} if counts else {})))
    if path == "/metrics":
        text = await in_turns(lambda turns: runtime.services.metrics.exposition(turns.paced))
        return Reply(200, Headers({"Content-Type": CONTENT_TYPE_LATEST}), text)
    _guard(state, incoming, path)
    if incoming.method in ("GET", "HEAD") and (body := _console().get(name := path[1:] or "index.html")):
        return Reply(200, Headers({"Content-Type": f"{_TYPES[splitext(name)[1]]}; charset=utf-8"}), body)
    return await api.answer(runtime, incoming, path)


def _guard(state: ServerState, incoming: web.BaseRequest, path: str) -> None:
    settings = state.runtime.config.admin
    assert settings
    headers = Headers() if path == "/" else Headers(incoming.headers)  # any site may link to the empty page
    origin.check(incoming.headers.get("Host", ""), headers, settings.listen, settings.public_url)
    if settings.token_file:
        if not hmac.compare_digest(_token(incoming), settings.token_file.text.encode()):
            raise Refusal(Reason.CREDENTIAL_INVALID, "send the content of admin.token_file as a bearer token")
    elif not settings.listen.loopback:
        raise Refusal(
            Reason.CALLER_DENIED, "off loopback this serves only health and metrics; set admin.token_file"
        )


def _token(incoming: web.BaseRequest) -> bytes:
    """A browser sends it as the password of Basic authentication."""
    scheme, _, value = incoming.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    given = value.strip() if scheme.lower() == "bearer" else incoming.headers.get("Trust-Token", "")
    return given.encode(errors="replace")


@cache
def _console() -> dict[str, bytes]:
    folder = files("a2a_proxy.server.admin") / "console"
    return {file.name: file.read_bytes() for file in folder.iterdir() if splitext(file.name)[1] in _TYPES}
