"""Rewrites `Location` and similar headers to point at the proxy. A call's redirect is never followed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from yarl import URL

from a2a_proxy.pipeline.context import Context
from a2a_proxy.pipeline.routing.route import Route, Upstream
from a2a_proxy.wire import answers, cards, cookies, cors, interfaces, locations, urls
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Reply

REPEAT = (307, 308)  # These say that the agent has not acted, and ask for the same request again.


def relocate(ctx: Context, route: Route, upstream: Upstream, reply: Reply) -> bool:
    """Rewrites the reply's headers, and tells whether it asks for the same call again, through the proxy.

    Raises INVALID_AGENT_RESPONSE for a redirect that no client may be given.
    """
    if not ctx.sent_codec.has_url:
        return False
    if ctx.translated and 300 <= reply.status < 400:
        _repeat_translated(ctx, route, upstream, reply)
        return True
    if "Set-Cookie" in reply.headers:
        agent, public = URL(upstream.card.url), URL(route.base_url)
        _edit(reply, "Set-Cookie", partial(cookies.moved, agent=agent, public=public))
    # A local agent may well reach its peer's address.
    if "WWW-Authenticate" in reply.headers and ctx.record.side == "inbound":
        agent = upstream.interface.upstream
        _edit(reply, "WWW-Authenticate", partial(locations.without_internal_urls, agent=agent))
    if not locations.has_urls(reply.headers):
        return False
    relocation = _Relocation(ctx, route, upstream, 300 <= reply.status < 400)
    given = reply.headers.getall("Location", [])
    locations.rewrite(reply.headers, relocation.moved)
    if relocation.is_redirect and given != reply.headers.getall("Location", []):
        reply.body = b""  # It would repeat the old URL.
        for stale in ("Content-Length", "Content-Type", "Content-Encoding", "ETag"):
            reply.headers.popall(stale, None)
    return reply.status in REPEAT and relocation.stays_on_interface


def _repeat_translated(ctx: Context, route: Route, upstream: Upstream, reply: Reply) -> None:
    """Handles a redirect of a translated call.

    The agent's URL means nothing to this caller. It repeats the call at the same URL, and the proxy sends
    that on to the new one.
    """
    interface = upstream.interface
    target = urls.joined(
        locations.sent_to(interface, ctx.sent.request.path), reply.headers.get("Location", "")
    )
    is_slash = target and locations.is_at_rpc_path(interface, target)
    if not (
        target and is_slash and reply.status in REPEAT and target.raw_path != interface.upstream.raw_path
    ):
        raise answers.invalid("it redirected a translated call, so its card must give the URL that it serves")
    _remember(ctx, route, upstream, target)
    if not ctx.codec.has_url:
        raise answers.invalid("it redirected the call, which gRPC cannot pass on; a repeat will go there")
    query = ctx.call.request.query
    reply.headers = cors.only_cors(reply.headers)
    reply.headers["Location"], reply.body = route.called_url + (query and f"?{query}"), b""


def _remember(ctx: Context, route: Route, upstream: Upstream, target: URL) -> None:
    """Remembers whether the agent wants a trailing slash, which a caller's base URL cannot express."""
    old, redirected = upstream.interface.upstream, ctx.runtime.directory.cards.redirected
    new = old.with_path(target.raw_path, encoded=True)
    for url, wanted in zip(route.alike(upstream, old), route.alike(upstream, new), strict=True):
        redirected.pop(wanted, None)
        redirected[url] = wanted


def _edit(reply: Reply, header: str, edited: Callable[[str], str]) -> None:
    """Edits each value of a header. A header that needs no change keeps its place."""
    given = reply.headers.getall(header)
    if (lines := list(map(edited, given))) != given:
        del reply.headers[header]
        reply.headers.extend([(header, line) for line in lines])


class _Relocation:
    def __init__(self, ctx: Context, route: Route, upstream: Upstream, is_redirect: bool) -> None:
        self._ctx = ctx
        self._route = route
        self._upstream = upstream
        self._sent_to = locations.sent_to(upstream.interface, ctx.sent.request.path)
        listed = cards.interfaces(upstream.card.card)
        self._hosts = interfaces.own_hosts(URL(upstream.card.url), listed)
        self._hosts |= interfaces.own_hosts(self._sent_to, ())
        # An agent may also build its own URL from its card, or from the forwarding headers.
        aliases = [route.base_url, *(each.url for each in listed)]
        aliases.append("http://" + ctx.call.request.headers.get("X-Forwarded-Host", "").partition(",")[0])
        known = filter(None, map(urls.web_url, aliases if ctx.codec.is_a2a else ()))
        self._aliases = {host for url in known for host in interfaces.own_hosts(url, ())}
        self.is_redirect = is_redirect
        self.stays_on_interface = False

    def moved(self, header: str, reference: str) -> str | None:
        """Returns None for a URL that must not be shown. Raises Refusal if a client would follow that."""
        is_followed = header == "Location" and self.is_redirect
        try:
            return self._without_secret(self._moved(reference, is_followed))
        except Refusal:
            if is_followed:
                raise
            return None

    def _moved(self, reference: str, is_followed: bool) -> str:
        base = self._route.base_url
        if not (target := urls.joined(self._sent_to, reference)):
            # A link may be a URN, and a service may send a browser back to an app.
            is_for_a_call = is_followed and (self._ctx.codec.is_a2a or self._upstream.peer)
            if is_for_a_call or any(host in reference.lower() for host in self._hosts):
                raise answers.invalid("it redirected the call to what is not an HTTP URL")
            return reference
        suffix = self._public_suffix(target, is_followed)
        if suffix is None and (suffix := self._suffix(target, is_followed)) is None:
            self._check_foreign(target, is_followed)
            return reference
        tail = "".join(
            mark + part for mark, part in (("?", target.raw_query_string), ("#", target.raw_fragment)) if part
        )
        return base + suffix + tail

    def _public_suffix(self, target: URL, is_followed: bool) -> str | None:
        """Returns what follows the base URL, if an agent that knows its public URL has written that."""
        if self._upstream.peer or locations.is_at_rpc_path(self._upstream.interface, target):
            return None
        public = self._upstream.card.public_url or self._route.base_url
        suffix = urls.below(str(target.with_query(None).with_fragment(None)), public)
        self.stays_on_interface |= suffix is not None and is_followed and self._ctx.codec.is_a2a
        return suffix

    def _suffix(self, target: URL, is_followed: bool) -> str | None:
        """Returns what follows the base URL for a target that is the agent's own, or else None."""
        interface, card, sent_to = self._upstream.interface, self._upstream.card, self._sent_to
        is_own = urls.is_at(self._hosts, target)
        if not (is_own or urls.is_at(self._aliases, target)):
            return None
        is_same_path = urls.usual_path(target) == urls.usual_path(sent_to)
        if is_followed and is_own and is_same_path and target.scheme != sent_to.scheme:
            raise answers.invalid(
                f"it redirected the call to {target.scheme}, which its url and card must name"
            )
        served = [interface, *card.interfaces]
        if self._route.chooses_peer:  # The call may go to another peer next, where these paths will not do.
            served = [replace(each, suffix=interfaces.generic_suffix(each.binding)) for each in served]
        if (suffix := locations.suffix_at(served, target)) is not None:
            self.stays_on_interface |= is_followed and self._ctx.codec.is_a2a
            if is_followed and locations.is_at_rpc_path(interface, target):
                _remember(self._ctx, self._route, self._upstream, target)
                return interfaces.REDIRECTED.suffix if self._route.chooses_peer else suffix
            return suffix
        if not is_own:
            return None
        if not self._ctx.codec.is_a2a:
            raise answers.invalid(
                "it redirected the call out of the path of its url, which is all that is served"
            )
        rest = urls.below(urls.usual_path(target), URL(card.url).raw_path.rstrip("/"))
        return target.raw_path if rest is None else rest

    def _check_foreign(self, target: URL, is_followed: bool) -> None:
        """Raises Refusal for a redirect to another origin that the client must not follow.

        A client that followed a peer's redirect would bypass the proxy, and take its tokens with it.
        """
        if self._upstream.peer and is_followed:
            raise answers.invalid(
                "it redirected the call to another origin, where the client would leave the proxy. "
                "If it has moved, its card or its url in the registry must say so"
            )
        # A service may send a browser back to a program on the user's own machine.
        if self._ctx.codec.is_a2a and urls.is_internal(target):
            raise answers.invalid("it redirected the call to an internal address, which its card must list")

    def _without_secret(self, url: str) -> str:
        key = self._upstream.credential and self._upstream.credential.api_key
        if not key or key.location != "query":
            return url
        if (clean := locations.without_key(url, key.name, key.file.text)) is None:
            raise answers.invalid("its redirect holds the key that the proxy gave it")
        return clean
