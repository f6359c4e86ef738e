"""Handles CORS for an agent, by its `cors.origins` or else by the agent's own CORS policy.

The proxy writes some answers for the agent: its documents, and refusals. For those it asks the agent.
"""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from msgspec.structs import replace

from a2a_proxy.lazy import LazyModule
from a2a_proxy.pipeline import cleanup
from a2a_proxy.pipeline.context import Context, WebPage
from a2a_proxy.pipeline.inbound import authn
from a2a_proxy.wire import cors
from a2a_proxy.wire.refusal import Reason, Refusal, quoted
from a2a_proxy.wire.traffic import Reply, Request

if TYPE_CHECKING:
    from a2a_proxy.pipeline.inbound import preflight
else:
    preflight = LazyModule("a2a_proxy.pipeline.inbound.preflight")

PREFLIGHT = "preflight"
MAX_PLACE = 1024  # What an agent said is not kept for a longer origin and base URL.


def notice_page(ctx: Context) -> None:
    """Runs before anything can refuse the request, and before its path is changed."""
    request = ctx.call.request
    if cors.ORIGIN not in request.headers or not ctx.codec.has_url:
        return
    if cors.is_preflight(request):
        ctx.record.document = PREFLIGHT
    if found := ctx.runtime.agent_at(ctx.host, request.path):
        agent, path = found
        base = "/".join(path.split("/")[:3]) if agent.gateway else ""
        origin = request.headers[cors.ORIGIN]
        place = f"{agent.name}{base} {origin}"
        ctx.page = WebPage(origin, agent, path, place, ctx.runtime.services.allowed_pages.get(place, ""))


def public_document(ctx: Context, find: Callable[[Context], Reply | None]) -> Reply | None:
    """Returns a document that only the proxy has, or the answer to its preflight.

    The agent cannot be asked about it, so without `cors.origins` any page may read it.
    """
    request, is_preflight = ctx.call.request, ctx.record.document == PREFLIGHT
    reading = (
        replace(ctx, call=replace(ctx.call, request=replace(request, method="GET"))) if is_preflight else ctx
    )
    document = find(reading)
    if not (document and (agent := ctx.record.agent) and cors.ORIGIN in request.headers):
        return document
    ctx.page = page = WebPage(request.headers[cors.ORIGIN], agent, "", "", "*")
    if not is_preflight:
        return document
    ctx.record.document = PREFLIGHT
    return _consent(request, page, agent.cors.origins if agent.cors else ["*"])


async def prepare(ctx: Context, page: WebPage) -> Reply | None:
    """Returns the answer to a preflight. For any other request it learns what `add_headers` will need."""
    if ctx.record.document == PREFLIGHT:
        return await _answer_preflight(ctx, page)
    if not page.agent.cors:
        try:
            await _learn(ctx, page)
        except Refusal as refusal:  # The request itself will meet the same trouble.
            cleanup.forget_frames(refusal)
    return None


def add_headers(ctx: Context, reply: Reply) -> None:
    """Adds the CORS headers. This must run last, since it lists the other headers for the page."""
    page, headers, is_preflight = ctx.page, reply.headers, ctx.record.document == PREFLIGHT
    agent = page.agent if page else ctx.record.agent
    if agent and agent.cors and ctx.codec.has_url:
        if not is_preflight:
            cors.remove(headers)
        granted = cors.grant(agent.cors.origins, page.origin if page else "")
    else:
        headers.popall(cors.ALLOW_CREDENTIALS, None)
        is_document = ctx.record.document and ctx.call.request.is_read_only
        # A gRPC agent's answer says nothing of pages either.
        if not (page and (is_preflight or is_document or ctx.record.refusal or not ctx.sent_codec.has_url)):
            return
        granted = {cors.ALLOW_ORIGIN: page.allowed_as} if page.allowed_as and not is_preflight else {}
    cors.add_names(headers, "Vary", cors.PREFLIGHT_VARIES if is_preflight else [cors.ORIGIN])
    headers.update(granted)
    if granted and not is_preflight:
        cors.expose_all(reply)


async def _answer_preflight(ctx: Context, page: WebPage) -> Reply:
    request = ctx.call.request
    if settings := page.agent.cors:
        return _consent(request, page, settings.origins)

    timeout, (method, names) = ctx.runtime.config.limits.card, cors.asked_for(request)
    question = await preflight.question(ctx, page, method)
    reply = await question.ask(ctx, names, timeout)
    ours = [name for name in names if authn.reads_header(page.agent, name)]
    if ours and not _is_success(reply):  # The agent need not know the headers that only the proxy asks for.
        others = [name for name in names if not authn.reads_header(page.agent, name)]
        reply = await question.ask(ctx, others, timeout)
    allowed_as = _allowed_as(reply, page)
    if allowed_as and _is_success(reply):
        cors.add_names(reply.headers, cors.ALLOW_HEADERS, ours)
        if question.method != method:  # The call will be translated.
            cors.add_names(reply.headers, cors.ALLOW_METHODS, [method])
    if question.is_for_call:
        _remember(ctx, page, allowed_as)
    return reply


def _consent(request: Request, page: WebPage, origins: Collection[str]) -> Reply:
    asked = cors.asked_for(request)
    if not (granted := cors.grant(origins, page.origin)):
        advice = f"pages of {quoted(page.origin)} may not call this agent; add that to its cors.origins"
        raise Refusal(Reason.CALLER_DENIED, advice)
    return cors.consent(request, asked, granted)


async def _learn(ctx: Context, page: WebPage) -> None:
    """Asks the agent whether it allows the page.

    A browser's call may come with no preflight, or after one that another replica answered.
    """
    request, timeout = ctx.call.request, ctx.runtime.config.limits.connect
    if preflight.is_for_document(ctx, page, request.method):
        question = await preflight.question(ctx, page, request.method)
        reply = await question.get(ctx, timeout)
        if reply.status >= 400 and cors.ALLOW_ORIGIN not in reply.headers:  # Its card may be locked.
            reply = await question.ask(ctx, [], timeout)
        page.allowed_as = _allowed_as(reply, page)
    elif cors.is_from_browser(request) and page.place not in ctx.runtime.services.allowed_pages:
        question = await preflight.question(ctx, page, request.method)
        if question.is_for_call:
            _remember(ctx, page, "")  # An agent that does not answer is not waited for again.
            _remember(ctx, page, _allowed_as(await question.ask(ctx, [], timeout), page))


def _remember(ctx: Context, page: WebPage, allowed_as: str) -> None:
    page.allowed_as = allowed_as
    if len(page.place) <= MAX_PLACE:
        ctx.runtime.services.allowed_pages[page.place] = allowed_as


def _allowed_as(reply: Reply, page: WebPage) -> str:
    allowed = reply.headers.get(cors.ALLOW_ORIGIN, "")
    return allowed if allowed in (page.origin, "*") else ""


def _is_success(reply: Reply) -> bool:
    return 200 <= reply.status < 300
