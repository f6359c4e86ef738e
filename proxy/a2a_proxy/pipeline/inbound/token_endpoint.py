"""Passes an OAuth2 token request to an endpoint that the agent's card lists on the agent's own host.

It is no call. It has no caller yet, and gets neither `Trust-` headers nor the proxy's credential.
"""

import re

from msgspec.structs import replace

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline import cleanup
from a2a_proxy.pipeline.cards import security
from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.inbound import authn
from a2a_proxy.pipeline.routing.route import Route
from a2a_proxy.wire import answers, forwarding, locations
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.refusal import INVALID_REQUEST, Reason, Refusal, malformed
from a2a_proxy.wire.traffic import Headers, Reply, Request

MAX_FORM = 64 * 1024

_FORM = "application/x-www-form-urlencoded"
# No server can take this for JSON, so no A2A call can hide in it, whatever the agent routes to that path.
_FIELDS = re.compile(rb'[A-Za-z_][\w.%-]*+=[^{}"]*')
_PASSED = frozenset({"content-type", "accept", "authorization", "dpop", "user-agent", "origin"})


def is_form(request: Request) -> bool:
    return request.method == "POST" and request.headers.get("Content-Type", "").lower().startswith(_FORM)


async def find(route: Route, path: str) -> Interface | None:
    """Returns the token endpoint at `path`, which follows the base URL, if there is one."""
    if route.chooses_peer:
        return None
    try:
        card = await route.card()
    except Refusal as refusal:
        if refusal.reason is not Reason.AGENT_NOT_FOUND:
            raise
        cleanup.forget_frames(refusal)  # A peer that is not A2A has no card, and takes a form as a call.
        return None
    return next((each for each in security.token_endpoints(card) if each.suffix == path), None)


async def forward(ctx: Context, route: Route, path: str) -> Reply | None:
    """Returns the endpoint's answer, or None unless `path` is that of one."""
    if not ((agent := ctx.record.agent) and (endpoint := await find(route, path))):
        return None
    ctx.record.document, request = "token", ctx.call.request
    if len(request.body) > MAX_FORM or not _FIELDS.fullmatch(request.body):
        advice = "a token request needs a form of at most 64 KiB as its body; percent-encode its values"
        raise malformed(advice, INVALID_REQUEST)
    headers = Headers([pair for pair in request.headers.items() if _passes(agent, *pair)])
    sent = replace(request, path="", query=endpoint.query, headers=headers, trust={})
    reply = await ctx.runtime.transport.send(endpoint, sent, {}, ctx.runtime.config.limits.card, ctx.flight)
    if reply.source:
        reply.source.close()
    if reply.source or 300 <= reply.status < 400:
        raise answers.invalid("its token endpoint gave a redirect or a stream")
    reply.trust = {}
    locations.rewrite(reply.headers, lambda *_: None)
    # Any site can post a form here, and a browser then shows the answer at the proxy's origin.
    reply.headers["Content-Security-Policy"] = "sandbox"
    return reply


def _passes(agent: Agent, name: str, value: str) -> bool:
    """Tells whether a request header may go to the token endpoint.

    The client's `Basic` secret may. Its credential for the proxy, which it may add to every request, may not.
    """
    if name.lower() == "authorization" and value.lower().startswith("basic "):
        return True
    return (name.lower() in _PASSED or forwarding.is_forwarding(name)) and not authn.reads_header(agent, name)
