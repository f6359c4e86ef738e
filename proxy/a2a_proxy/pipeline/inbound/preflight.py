"""Asks an agent, or a gateway's peer, whether its CORS policy allows an origin. Nothing else is sent."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from a2a_proxy.pipeline import cleanup
from a2a_proxy.pipeline.context import Context, WebPage
from a2a_proxy.pipeline.flight import Flight
from a2a_proxy.pipeline.inbound import token_endpoint
from a2a_proxy.pipeline.inbound.routes import find_route
from a2a_proxy.pipeline.routing.route import Route
from a2a_proxy.wire import cards, cors, interfaces, preflight
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V03, V10
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Headers, Reply, Request


class CorsQuestion(NamedTuple):
    """Where a page's request would go. Replies hold only a status and `Access-Control-` headers."""

    interface: Interface
    path: str
    method: str
    is_for_call: bool = False

    async def ask(self, ctx: Context, names: Sequence[str], timeout: float) -> Reply:
        """Sends a preflight for the headers of these names."""
        request = preflight.asking(ctx.call.request, self.path, self.interface.query, self.method, names)
        return await self._send(ctx, request, timeout)

    async def get(self, ctx: Context, timeout: float) -> Reply:
        return await self._send(
            ctx, preflight.bare(ctx.call.request, "GET", self.path, self.interface.query), timeout
        )

    async def _send(self, ctx: Context, request: Request, timeout: float) -> Reply:
        reply = await ctx.runtime.transport.send(
            self.interface, request, {}, timeout, Flight(ctx.permit.memory)
        )
        if reply.source:
            reply.source.close()
        return Reply(reply.status, cors.only_cors(reply.headers))


def is_for_document(ctx: Context, page: WebPage, method: str) -> bool:
    rest = _route(ctx, page)[1]
    is_card = method in ("GET", "HEAD") and rest.removesuffix("/") in cards.PATHS
    return page.agent.protocol == "a2a" and (is_card or interfaces.is_public(method, rest))


async def question(ctx: Context, page: WebPage, method: str) -> CorsQuestion:
    """Raises the Refusal that the page's request would get for its path, or for its peer."""
    if is_for_document(ctx, page, method):
        return await _for_card(ctx, page, method)
    for version in (V10, V03):  # A preflight does not say which the call will have.
        try:
            return await _for_call(ctx, page, method, version)
        except Refusal as refusal:
            if refusal.reason is not Reason.AGENT_NOT_FOUND:
                raise
            advice = refusal.advice
            cleanup.forget_frames(refusal)
    if method == "POST" and (found := await _for_token(ctx, page)):
        return found
    raise Refusal(Reason.AGENT_NOT_FOUND, advice)


async def _for_card(ctx: Context, page: WebPage, method: str) -> CorsQuestion:
    """Returns the CORS question for the agent's card, whose answer applies to all its documents."""
    route, _ = _route(_expecting(ctx, method, ctx.call.version), page)
    card = await route.card()
    assert card.source, "a route gives only a card that was fetched"
    return CorsQuestion(card.source, "", method)


async def _for_token(ctx: Context, page: WebPage) -> CorsQuestion | None:
    endpoint = await token_endpoint.find(*_route(_expecting(ctx, "POST", ctx.call.version), page))
    return CorsQuestion(endpoint, "", "POST") if endpoint else None


async def _for_call(ctx: Context, page: WebPage, method: str, version: str) -> CorsQuestion:
    route, rest = _route(_expecting(ctx, method, version), page)
    routed = await route.decode(rest)
    path = interfaces.remainder(routed.interface, rest)
    preflight.read_path(routed.call, routed.interface.binding, path)
    upstream = await route.select(routed)
    if not upstream.is_translated:
        return CorsQuestion(upstream.interface, path, method, is_for_call=True)
    # The agent is asked about a message in its own form. One that speaks gRPC is asked about its card.
    if (path_there := preflight.message_path(upstream.interface)) is not None:
        return CorsQuestion(upstream.interface, path_there, "POST", is_for_call=True)
    assert upstream.card.source, "a route gives only a card that was fetched"
    return CorsQuestion(upstream.card.source, "", "GET", is_for_call=True)


def _expecting(ctx: Context, method: str, version: str) -> Context:
    """Returns the context of the call that is yet to come, which has nothing to decode."""
    call = Call(Request(method, "", "", Headers(), {}, b""), ctx.call.binding, version, is_read=True)
    return replace(ctx, call=call, record=replace(ctx.record))


def _route(ctx: Context, page: WebPage) -> tuple[Route, str]:
    if page.agent.gateway and not page.path.startswith(("/did/", "/url/", "/capability/")):
        advice = "no peer answers for this path of a gateway; list the page's origin in its cors.origins"
        raise Refusal(Reason.AGENT_NOT_FOUND, advice)
    return find_route(ctx, page.agent, page.path)
