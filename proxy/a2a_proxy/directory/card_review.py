"""Fetches the card of an agent that is being put behind the proxy, and reports its problems."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from yarl import URL

from a2a_proxy.config.models import Credential, Network
from a2a_proxy.directory.card_finder import CardFinder, CardQuery, FoundCard, usual_places
from a2a_proxy.directory.client import Client
from a2a_proxy.directory.oauth import Tokens
from a2a_proxy.wire import card_security, cards, interfaces, urls
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.refusal import quoted
from a2a_proxy.wire.traffic import Binding

CONNECT_SECONDS = 5
CARD_SECONDS = 30

_CARD_PATH = re.compile(
    r"(/\.well-known/.*|/agentCard/[^/]+|/v1/card|/[^/]*\.json|/(agent[-_]?)?card)/?$", re.IGNORECASE
)
_REQUIRED = ("name", "description", "version", "defaultInputModes", "defaultOutputModes", "skills")


class CardFinding(NamedTuple):
    text: str  # This is printable, and a whole sentence.
    key: str = ""  # of the config, if one mends it


class CardReview(NamedTuple):
    card: Card
    url: str  # for the agent's `url`
    card_url: str | None  # for its `card_url`, or None if the proxy finds the card from `url`
    found_at: str
    findings: list[CardFinding]


async def review(
    url: str, credential: Credential | None = None, network: Network | None = None
) -> CardReview:
    """Fetches a card, and lists its problems.

    `url` is an agent's or its card's. Raises Refusal, which is a NoCard if no place had a card.
    """
    client = Client(network or Network(), CONNECT_SECONDS)
    try:
        found, agent, card_url = await locate(client, url, credential, CARD_SECONDS, is_own=True)
    finally:
        await client.close()
    findings = list(_findings(found, agent, credential))
    return CardReview(found.card, str(agent).rstrip("/"), card_url, str(found.source.upstream), findings)


async def locate(
    client: Client, url: str, credential: Credential | None, timeout: float, is_own: bool
) -> tuple[FoundCard, URL, str | None]:
    """Returns the card, and the `url` and `card_url` by which the proxy finds it again. Raises Refusal."""
    given = urls.as_written(url)
    agent = given.with_path(_CARD_PATH.sub("", given.raw_path), encoded=True)
    names_card = bool(given.query_string or _CARD_PATH.search(given.raw_path))
    # The proxy itself does not try `/v1/card`, which is an extended card at most agents that have it.
    places = [given] if names_card else [*usual_places(agent), given, agent / "v1/card"]
    if is_usual := given in usual_places(agent)[:2]:
        places += usual_places(agent)
    query = CardQuery(agent, places, is_own, credential=credential)
    found = await CardFinder(client, Tokens(client, CONNECT_SECONDS), query, timeout).find()
    paths = (each.raw_path for each in interfaces.parsed(cards.interfaces(found.card), agent).values())
    is_beside = names_card and not any(path.startswith(agent.raw_path.rstrip("/")) for path in paths)
    if found.place in usual_places(agent.origin())[:2] or (
        is_beside and found.place == given and not is_usual
    ):
        agent = agent.origin()
    return found, agent, None if found.place in usual_places(agent)[:2] else str(found.place)


def _findings(found: FoundCard, agent: URL, credential: Credential | None) -> Iterator[CardFinding]:
    card = found.card
    for cause in cards.unusable(card):
        yield CardFinding(f"An interface is left out of the served card: {cause}.")
    listed = cards.interfaces(card)
    usable = interfaces.parsed(listed, agent)
    for url in dict.fromkeys(entry.url for entry in listed if entry not in usable):
        yield CardFinding(f"An interface is left out of the served card: {quoted(url)} is not an HTTP URL.")
    if any(entry.binding is Binding.GRPC for entry in listed):
        yield CardFinding("Its gRPC interface is served only on a gRPC listener.", "inbound.grpc_listen")
    if missing := [name for name in _REQUIRED if name not in card]:
        yield CardFinding(f"The card lacks {', '.join(missing)}, so some clients will refuse it.")
    if not credential and (names := card_security.demanded(card)):
        yield CardFinding(
            f"The card asks for a credential ({', '.join(map(quoted, names[:5]))}). "
            "Each caller must send it, unless the proxy does.",
            "credentials",
        )
    if cards.offers_push(card):
        yield CardFinding("Push notifications are off until their hosts are allowed.", "webhooks.allow")
    aletheia = card.get("aletheiaExtensions")
    if isinstance(aletheia, dict) and not aletheia.get("owner"):
        yield CardFinding("The card names no owner, so an Aletheia registry will not take it.", "owner")
    hosts = interfaces.own_hosts(agent, listed)
    for name, url in card_security.login_urls(card):
        if name not in card_security.TOKEN_URLS and urls.is_at(hosts, urls.joined(agent, url)):
            yield CardFinding(f"Its {name} is on the agent's own host, and the proxy does not serve that.")
