"""Routes the requests under `/trust/`, and adds security headers to every response."""

import logging
from functools import cache
from importlib.resources import files
from os.path import splitext

from a2a_proxy.config.users import CONSENT_PATH
from a2a_proxy.pipeline import cleanup
from a2a_proxy.pipeline.runtime import Runtime
from a2a_proxy.server import web
from a2a_proxy.server.consent import deciding, overview, pages, sign_in, wallets
from a2a_proxy.server.consent.visit import PageError, Visit
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Headers, Reply

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # With `no-referrer`, a browser would hide a form's `Origin` too.
    "Cache-Control": "no-store",
}


async def reply(runtime: Runtime, incoming: web.BaseRequest, path: str) -> Reply:
    route = path.removeprefix(CONSENT_PATH)
    if incoming.method in ("GET", "HEAD") and (body := _static().get(route)):
        content_type = f"{_TYPES[splitext(route)[1]]}; charset=utf-8"
        return Reply(200, Headers({"Content-Type": content_type, **_HEADERS}), body)
    visit = Visit(runtime, incoming)
    try:
        await visit.load_secrets()
        answer = await _route(visit, incoming.method, route)
    except PageError as error:
        answer = pages.problem(visit, error)
    except Refusal as refusal:
        cleanup.forget_frames(refusal)
        cause = {"reason": refusal.reason.value, "detail": refusal.advice, "address": refusal.address or None}
        logs.log(logging.WARNING if refusal.status >= 500 else logging.INFO, "consent failed", **cause)
        answer = pages.problem(visit, PageError.of(refusal))
    answer.headers.extend([*_HEADERS.items(), *(("Set-Cookie", each) for each in visit.new_cookies)])
    return answer


async def _route(visit: Visit, method: str, route: str) -> Reply:
    """Only a POST changes anything, and `read_form` admits one only from the page itself."""
    if method == "POST":
        await visit.read_form()
    match "GET" if method == "HEAD" else method, route.split("/"):
        case "GET", [""]:
            return await overview.show(visit)
        case "GET", ["", _]:  # The path lacks its last slash.
            return visit.redirect("")
        case "GET", ["login", agent]:
            return await sign_in.begin(visit, visit.agent(agent), visit.next, "again" in visit.query)
        case "GET", ["callback"]:
            return await sign_in.finish(visit)
        case "POST", ["wallet"]:
            return await wallets.sign_in(visit)
        case "POST", ["logout"]:
            visit.sign_out()
            return visit.redirect("")
        case "GET", ["requests", agent, token]:
            return await deciding.show(visit, visit.agent(agent), token)
        case "POST", ["requests", agent, token]:
            return await deciding.decide(visit, visit.agent(agent), token)
        case "POST", ["revoke", agent]:
            return await overview.revoke(visit, visit.agent(agent))
    raise PageError.not_found()


@cache
def _static() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
