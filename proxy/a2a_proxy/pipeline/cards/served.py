"""Builds the card that the inbound listener serves. It points at the proxy, describes it, and is signed."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from yarl import URL

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto.cards import signed
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.directory.cards import PeerCardKey, ResolvedCard
from a2a_proxy.pipeline.cards import security
from a2a_proxy.pipeline.cards.relocation import Mount, relocate, with_scopes
from a2a_proxy.policy import webhooks
from a2a_proxy.wire import card_rewriting, card_security, cards, interfaces, offers, urls
from a2a_proxy.wire.bases import Base
from a2a_proxy.wire.card_form import SCHEMES, requirement
from a2a_proxy.wire.cards import Card, Listed
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import Reply, Request, json_reply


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
    of_replicas: Sequence[Card | None],
) -> Card:
    """Returns the card as `agent` offers it, signed with its key. `schemes` is by method. Raises Refusal."""
    card = security.without_supplied(source, relocate(source, original, mount))
    card = _without_own_hosts(source, card, cards.interfaces(original), mount)
    others = [extension for extension in cards.extensions(card) if extension.get("uri") != cards.EXTENSION]
    params: dict[str, Any] = {"did": agent.did, **_noted_forms(source, card, mount)}
    if agent.webhooks.relay:
        params[cards.SIGNS_PUSH] = True
    if not _needs_envelope(agent, source, mount, of_replicas):
        params[cards.NEEDS_NO_ENVELOPE] = True
    ours = {"uri": cards.EXTENSION, "description": "Signs its answers.", "params": params}
    card["capabilities"] = {**card.get("capabilities", {}), "extensions": [*others, ours]}
    if not webhooks.offered(agent):
        for name in cards.PUSH_FIELDS:
            card["capabilities"].pop(name, None)
    # A2A 1.0 has no such field, so a card of that version alone gets it only where it is needed.
    if "url" in card or "aletheiaExtensions" in card or "aletheia" in agent.callers.accept or agent.owner:
        owner = {"owner": agent.owner} if agent.owner else {}
        card["aletheiaExtensions"] = {
            **cards.members(card.get("aletheiaExtensions")),
            "did": agent.did,
            **owner,
        }
    if declared := [scheme for of_method in schemes.values() for scheme in of_method]:
        _declare(card, declared, optional=not all(schemes.values()))
    try:
        return signed(with_scopes(card, mount), agent.identity)
    except ValueError:
        advice = "the agent's card has a value that cannot be signed, such as a huge number; correct it"
        raise Refusal(Reason.INVALID_AGENT_RESPONSE, advice) from None


def reply(request: Request, card: Card) -> Reply:
    written = json_reply(json.dumps(card, separators=(",", ":")).encode())
    tag = f'"{digest(written.body)}"'
    vary = "A2A-Version" + (", User-Agent" if b'"securityRequirements"' in written.body else "")
    written.headers.update({"Vary": vary, "ETag": tag, "Cache-Control": "max-age=0, must-revalidate"})
    if tag in request.headers.get("If-None-Match", ""):
        written.status, written.body = 304, b""
    return written


def _needs_envelope(
    agent: Agent, source: ResolvedCard, mount: Mount, of_replicas: Sequence[Card | None]
) -> bool:
    """Tells whether a message may fare worse with only a proof than with an envelope beside it.

    A gateway passes no proof on, so an envelope is all that its peers can verify. Only a peer's own proxy is
    known to have no use for one: it refuses an envelope that has lost its proof.
    """
    callers = agent.callers
    if callers.needs_envelope or ("aletheia" in callers.accept and "proof" not in callers.accept):
        return True
    if agent.gateway:
        return mount.generic or not source.signs
    return any(card is None or cards.may_check_envelopes(card) for card in (source.card, *of_replicas))


def _noted_forms(source: ResolvedCard, card: Card, mount: Mount) -> dict[str, list[str]]:
    """Tells a caller's proxy, which may translate too, what the agent itself speaks."""
    noted = {}
    if mount.translates or cards.noted_forms(source.card, cards.TRANSLATED):
        noted[cards.TRANSLATED] = offers.not_first_hand(card, source.card, source.spoken)
    if not mount.translates:
        noted[cards.DOUBTFUL] = sorted({i.form for i in source.doubtful} - {i.form for i in source.spoken})
    return {name: forms for name, forms in noted.items() if forms}


def _without_own_hosts(source: ResolvedCard, card: Card, listed: list[Listed], mount: Mount) -> Card:
    """Leaves no URL on the agent's own host. Those that only this very agent can answer go by its DID."""
    hosts, url = interfaces.own_hosts(URL(source.url), listed), mount.url
    if mount.generic and isinstance(source.key, PeerCardKey):
        url = mount.peers_url + Base("did", source.key.did).path
    card = security.with_logins_under(source, card, url)
    aletheia = cards.members(card.get("aletheiaExtensions"))
    ping = aletheia.get("livenessPingUrl")
    if isinstance(ping, str) and urls.is_at(hosts, urls.absolute(ping, URL(source.url))):
        card = card | {
            "aletheiaExtensions": aletheia | {"livenessPingUrl": mount.url + interfaces.HEALTH_PATH}
        }
    logins = {login for _, login in card_security.login_urls(card)}
    return card_rewriting.without_hosts(card, hosts, mount.url, kept=logins)


def _declare(card: Card, schemes: Sequence[SecurityScheme], optional: bool) -> None:
    """Adds the schemes to what the agent itself asks for, in each version that the card is written in."""
    old, new = "url" in card, "supportedInterfaces" in card
    card["securitySchemes"] = cards.members(card.get("securitySchemes")) | {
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
            {"schemes": cards.members(each.get("schemes")) | requirement(way)["schemes"]}
            for way in ways
            for each in own
        ] + own * optional


def _as_new(scheme: dict[str, Any]) -> dict[str, Any]:
    members = {
        "location" if name == "in" else name: value for name, value in scheme.items() if name != "type"
    }
    return {SCHEMES[scheme["type"]][0]: members}
