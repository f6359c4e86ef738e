"""OAuth's protected resource metadata (RFC 9728), by which an MCP client finds an agent's issuers."""

from urllib.parse import quote, urlsplit

import orjson

from a2a_proxy.config.models import Agent
from a2a_proxy.pipeline.context import Context
from a2a_proxy.wire.traffic import Reply, json_reply
from a2a_proxy.wire.urls import below, web_url

PATH = "/.well-known/oauth-protected-resource"
MAX_PATH = 1024  # A longer one is not repeated in a header.


def reply(ctx: Context) -> Reply | None:
    """Returns the metadata of the resource whose path follows `PATH`, or None for any other request."""
    request, inbound = ctx.call.request, ctx.runtime.config.inbound
    if not (inbound and request.is_read_only) or (path := below(request.path, PATH)) is None:
        return None
    found = _agent_at(ctx, path, urlsplit(inbound.public_url).path)
    if not found or not (issuers := _issuers(found[0])):
        return None
    agent, rest = found
    ctx.record.agent, ctx.record.document = agent, "resource metadata"
    scopes = list(dict.fromkeys(scope for each in agent.callers.jwt for scope in each.scopes))
    metadata = {
        "resource": ctx.runtime.public_urls[agent.name] + _escaped(rest, request.query),
        "resource_name": agent.name,
        "authorization_servers": issuers,
        "bearer_methods_supported": ["header"],
    }
    return json_reply(orjson.dumps(metadata | ({"scopes_supported": scopes} if scopes else {})))


def url(ctx: Context, agent: Agent) -> str | None:
    """Returns where the metadata of what a refused call asked for is, if the agent has any.

    Clients hold its `resource` against the very URL that they called, which for A2A is the agent's own.
    It is under the listener's public URL, so that it gets here through a balancer that routes by path.
    """
    if not (_issuers(agent) and (public := ctx.runtime.public_urls.get(agent.name))):
        return None
    request = ctx.call.request
    rest = _escaped(request.path, request.query) if agent.protocol == "http" else ""
    return public.removesuffix(agent.path) + PATH + agent.path + (rest if len(rest) <= MAX_PATH else "")


def _agent_at(ctx: Context, path: str, public_path: str) -> tuple[Agent, str] | None:
    """Finds the agent at a path, with or without the prefix of `public_url`.

    A balancer takes the path of `public_url` off the start of a request's, but not out of its middle.

    So the resource's path may come with that or without. The reading that leaves least unmatched wins.
    """
    readings = (each for each in (below(path, public_path), path) if each is not None)
    matches = filter(None, (ctx.runtime.agent_at(ctx.host, each) for each in readings))
    return min(matches, key=lambda match: len(match[1]), default=None)


def _issuers(agent: Agent) -> list[str]:
    return list(dict.fromkeys(each.issuer for each in agent.callers.jwt if web_url(each.issuer)))


def _escaped(path: str, query: str) -> str:
    return quote(f"{path}?{query}" if query else path, safe="/?%:@!$&'()*+,;=", errors="surrogateescape")
