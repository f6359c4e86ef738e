"""The card that the inbound listener serves: it points at the proxy, is true of the proxy, and is signed."""

import json
from collections.abc import Callable, Iterable
from ipaddress import ip_address
from typing import Any

from yarl import URL

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto.cards import signed
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.directory.issuers import discovery_url
from a2a_proxy.wire import cards
from a2a_proxy.wire.card_form import SCHEMES, requirement
from a2a_proxy.wire.cards import Card, Listed
from a2a_proxy.wire.interfaces import web_url
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Reply, Request, json_reply

_LOCAL_NAMES = (".internal", ".local", ".localhost", ".svc")


def relocated(card: Card, move: Callable[[Listed], Listed | None], prefer: tuple[str, ...] = ()) -> Card:
    moved = cards.relocated(card, move, prefer)
    if cards.interfaces(card) and not cards.interfaces(moved):
        raise Refusal(
            Reason.AGENT_NOT_FOUND, "the agent speaks only gRPC, which needs a gRPC client and a grpc_listen"
        )
    return moved


def served(moved: Card, original: Card, agent: Agent, upstream: str, public: str) -> Card:
    """`moved` is the `original` with its interfaces relocated, and `upstream` is where that came from."""
    card = cards.without_hosts(moved, _internal_hosts(upstream, cards.interfaces(original)), public)
    others = [extension for extension in cards.extensions(card) if extension.get("uri") != cards.EXTENSION]
    ours = {"uri": cards.EXTENSION, "description": "Signs its answers.", "params": {"did": agent.did}}
    card["capabilities"] = {**card.get("capabilities", {}), "extensions": [*others, ours]}
    if agent.mode == "enforce" and not agent.webhooks.allow.patterns:
        card["capabilities"].pop("pushNotifications", None)
        card["capabilities"].pop("push_notifications", None)
    if "url" in card or "aletheiaExtensions" in card or "aletheia" in agent.callers.accept:  # no field of 1.0
        card["aletheiaExtensions"] = {**_members(card.get("aletheiaExtensions")), "did": agent.did}
    _declare_schemes(card, agent)
    try:
        return signed(card, agent.identity)
    except ValueError:
        advice = "the agent's card has a value that cannot be signed, such as a huge number; correct it"
        raise Refusal(Reason.INVALID_AGENT_RESPONSE, advice) from None


def reply(request: Request, card: Card) -> Reply:
    written = json_reply(json.dumps(card, separators=(",", ":")).encode())
    tag = f'"{digest(written.body)}"'
    written.headers.update(
        {"Vary": "A2A-Version", "ETag": tag, "Cache-Control": "max-age=0, must-revalidate"}
    )
    if tag in request.headers.get("If-None-Match", ""):
        written.status, written.body = 304, b""
    return written


def _internal_hosts(upstream: str, listed: Iterable[Listed]) -> set[str]:
    """A public host in a card may also serve its documentation or its OAuth2 endpoints, so it stays."""
    urls = [url for entry in listed if (url := web_url(entry.url)) and _is_internal(url)]
    return {url.raw_authority.rpartition("@")[2].lower() for url in (URL(upstream), *urls)} | {
        str(url.host_port_subcomponent).lower() for url in (URL(upstream), *urls)
    }


def _is_internal(url: URL) -> bool:
    host = url.host or ""
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_LOCAL_NAMES)


def _declare_schemes(card: Card, agent: Agent) -> None:
    """In the form of each version that the card is written in, beside what the agent itself asks for."""
    callers = agent.callers
    schemes: dict[str, dict[str, Any]] = {}
    ways: list[dict[str, list[str]]] = []
    if "jwt" in callers.accept and (jwt := callers.jwt):
        schemes["trustProxyJwt"] = {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}
        ways.append({"trustProxyJwt": list(jwt.scopes)})
        if not jwt.jwks_url:
            schemes["trustProxyOidc"] = {
                "type": "openIdConnect",
                "openIdConnectUrl": discovery_url(jwt.issuer),
            }
            ways.append({"trustProxyOidc": list(jwt.scopes)})
        if jwt.token_url:
            flow = {"tokenUrl": jwt.token_url, "scopes": {scope: scope for scope in jwt.scopes}}
            schemes["trustProxyOAuth2"] = {"type": "oauth2", "flows": {"clientCredentials": flow}}
            ways.append({"trustProxyOAuth2": list(jwt.scopes)})
    if "api_key" in callers.accept and (key := callers.api_key):
        schemes["trustProxyApiKey"] = {"type": "apiKey", "in": key.location, "name": key.name}
        ways.append({"trustProxyApiKey": []})
    if not schemes:
        return
    old, new = "url" in card, "supportedInterfaces" in card
    card["securitySchemes"] = _members(card.get("securitySchemes")) | {
        name: (scheme if old else {}) | (_as_new(scheme) if new else {}) for name, scheme in schemes.items()
    }
    optional = bool(set(callers.accept) - {"jwt", "api_key"})
    if old:
        own = cards.objects(card.get("security")) or [{}]
        card["security"] = [each | way for way in ways for each in own] + own * optional
    if new:
        own = cards.objects(card.get("securityRequirements")) or [{}]
        card["securityRequirements"] = [
            {"schemes": _members(each.get("schemes")) | requirement(way)["schemes"]}
            for way in ways
            for each in own
        ] + own * optional


def _as_new(scheme: dict[str, Any]) -> dict[str, Any]:
    members = {
        "location" if name == "in" else name: value for name, value in scheme.items() if name != "type"
    }
    return {SCHEMES[scheme["type"]][0]: members}


def _members(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
