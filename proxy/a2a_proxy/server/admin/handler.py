"""The admin listener: health, metrics, the console, and its API."""

import asyncio
import logging
from functools import cache
from importlib.resources import files
from os.path import splitext
from secrets import token_hex
from typing import TYPE_CHECKING

import orjson
from prometheus_client import CONTENT_TYPE_LATEST

from a2a_proxy.lazy import LazyModule
from a2a_proxy.server import web
from a2a_proxy.server.admin import access
from a2a_proxy.server.state import ServerState, too_slow
from a2a_proxy.server.turns import in_turns
from a2a_proxy.telemetry import logs
from a2a_proxy.wire import errors
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Binding, Headers, Reply, Request, json_reply

if TYPE_CHECKING:
    from a2a_proxy.server.admin import api
else:
    api = LazyModule("a2a_proxy.server.admin.api")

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
            reply.headers["WWW-Authenticate"] = access.challenge(incoming)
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
    settings = runtime.config.admin
    assert settings
    access.check_origin(settings, incoming, path)
    if incoming.method in ("GET", "HEAD") and (body := _console().get(name := path[1:] or "index.html")):
        return Reply(200, Headers({"Content-Type": f"{_TYPES[splitext(name)[1]]}; charset=utf-8"}), body)
    if path == "/api/session" and incoming.method in ("GET", "POST", "DELETE"):
        try:
            async with asyncio.timeout(seconds := runtime.config.limits.request):
                return await access.session(settings, incoming)
        except TimeoutError:
            raise too_slow(seconds) from None
    access.check_token(settings, incoming)
    return await api.answer(state, incoming, path)


@cache
def _console() -> dict[str, bytes]:
    folder = files("a2a_proxy.server.admin") / "console"
    return {file.name: file.read_bytes() for file in folder.iterdir() if splitext(file.name)[1] in _TYPES}
