"""Passes each call's Trust-Context on to the calls that an agent makes for it."""

from contextvars import ContextVar

import httpx

handle = ContextVar("handle", default="")


def remember(app):
    async def remembering(scope, receive, send):
        handle.set(dict(scope.get("headers", ())).get(b"trust-context", b"").decode())
        await app(scope, receive, send)

    return remembering


async def attach(request):
    if handle.get():
        request.headers["Trust-Context"] = handle.get()


client = httpx.AsyncClient(event_hooks={"request": [attach]}, timeout=300)
