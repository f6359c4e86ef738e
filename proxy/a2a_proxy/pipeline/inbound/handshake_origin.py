"""Keeps other origins' pages from opening a WebSocket with a visitor's credentials.

A browser sends a handshake with no preflight, and lets any page use the socket. So CORS headers cannot do it.
"""

from a2a_proxy.pipeline.context import Context
from a2a_proxy.policy.facts import Caller
from a2a_proxy.wire import cors
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.traffic import PROOF


def check(ctx: Context, caller: Caller) -> None:
    """Raises CALLER_DENIED. Without `cors.origins` the service judges the `Origin`, as it would directly."""
    page, request = ctx.page, ctx.call.request
    if not page or ctx.codec.is_a2a or PROOF in request.trust:  # No page can send one.
        return
    if page.origin.partition("://")[2].lower() == ctx.host.lower():
        return
    settings = page.agent.cors
    granted = cors.grant(settings.origins if settings else (), page.origin)
    if cors.ALLOW_CREDENTIALS in granted:
        return
    if caller.method == "mtls" or (settings and not granted):  # A browser shows its certificate unasked.
        advice = f"pages of {quoted(page.origin)} may not open a WebSocket here; add that to cors.origins"
        raise Refusal(Reason.CALLER_DENIED, advice)
    if settings:  # Only a named origin may send cookies.
        request.headers.popall("Cookie", None)
