"""The card that the inbound listener serves: it points at the proxy, is true of the proxy, and is signed."""

import json
from collections.abc import Iterable, Mapping, Sequence
from ipaddress import ip_address
from typing import Any, NamedTuple

from yarl import URL

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto.cards import signed
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.directory.cards import ResolvedCard
from a2a_proxy.pipeline.cards.relocation import Mount, relocate
from a2a_proxy.policy import webhooks
from a2a_proxy.wire import cards
from a2a_proxy.wire.card_form import SCHEMES, requirement
from a2a_proxy.wire.cards import Card, Listed
from a2a_proxy.wire.interfaces import web_url
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Reply, Request, json_reply

_LOCAL_NAMES = (".internal", ".local", ".localhost", ".svc")


class SecurityScheme(NamedTuple):
    """One way to authenticate to the proxy that a card can declare."""

    name: str
    definition: dict[str, Any]  # as A2A 0.3 writes it
    scopes: tuple[str, ...] = ()


def as_agent(
    agent: Agent,
    source: ResolvedCard,
    original: Card,
    mount: Mount,
    schemes: Mapping[str, list[SecurityScheme]],
) -> Card:
    """Returns the card as `agent` offers it, signed with its key. `schemes` is by method. Raises Refusal."""
    internal = _internal_hosts(source.url, cards.interfaces(original))
    card = cards.without_hosts(relocate(source, original, mount), internal, mount.url)
    others = [extension for extension in cards.extensions(card) if extension.get("uri") != cards.EXTENSION]
    ours = {"uri": cards.EXTENSION, "description": "Signs its answers.", "params": {"did": agent.did}}
    card["capabilities"] = {**card.get("capabilities", {}), "extensions": [*others, ours]}
    if not webhooks.offered(agent):
        for name in cards.PUSH_FIELDS:
            card["capabilities"].pop(name, None)
    # A2A 1.0 has no such field, so a card of that version alone gets it only where it is needed.
    if "url" in card or "aletheiaExtensions" in card or "aletheia" in agent.callers.accept:
        card["aletheiaExtensions"] = {**_members(card.get("aletheiaExtensions")), "did": agent.did}
    if declared := [scheme for of_method in schemes.values() for scheme in of_method]:
        _declare(card, declared, optional=not all(map(schemes.get, agent.callers.accept)))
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


def _declare(card: Card, schemes: Sequence[SecurityScheme], optional: bool) -> None:
    """Adds the schemes to what the agent itself asks for, in each version that the card is written in."""
    old, new = "url" in card, "supportedInterfaces" in card
    card["securitySchemes"] = _members(card.get("securitySchemes")) | {
        name: (definition if old else {}) | (_as_new(definition) if new else {})
        for name, definition, _ in schemes
    }
    ways = [{name: list(scopes)} for name, _, scopes in schemes]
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
