"""Rewrites a served card's security schemes.

Requirements that the proxy meets itself are removed, and login URLs are made to work through the proxy.
"""

from functools import partial
from urllib.parse import unquote

from yarl import URL

from a2a_proxy.directory.cards import ResolvedCard
from a2a_proxy.wire import card_rewriting, card_security, cards, interfaces, locations, urls
from a2a_proxy.wire.cards import Card
from a2a_proxy.wire.interfaces import Interface

SCHEME_PREFIX = "trustProxy"  # of each scheme that a proxy adds to a card


def without_supplied(source: ResolvedCard, card: Card, signs: bool = False) -> Card:
    """Drops the demands that the agent's credential meets, and its key from any URL that repeats that.

    If the proxy `signs` calls to a peer's proxy, what that takes in place of a signature goes too.
    """
    slots = []
    if credential := source.credential:
        if key := credential.api_key:
            slots.append(card_security.slot(key.location, key.name))
            if key.location == "query":
                card = card_rewriting.with_texts(card, partial(_without_key, key.name, key.file.text))
        if credential.bearer_file or credential.oauth2:
            slots.append(card_security.BEARER)
        if credential.tls:
            slots.append(card_security.CERTIFICATE)
    declared = cards.members(card.get("securitySchemes")) if signs and source.signs else {}
    needless = [name for name in declared if name.startswith(SCHEME_PREFIX)]
    return card_security.without(card, card_security.filled_by(card, slots), needless)


def with_absolute_logins(source: ResolvedCard, card: Card) -> Card:
    """Makes login URLs absolute, since a client would resolve a relative one at the outbound listener."""
    base = urls.as_written(source.url)
    return card_security.with_login_urls(
        card, lambda _, url: url if "://" in url else str(urls.absolute(url, base) or url)
    )


def with_logins_under(source: ResolvedCard, card: Card, base_url: str) -> Card:
    """Moves the login URLs that are on the agent's own host to the proxy, where `token_endpoints` work.

    The others are pages, which the proxy does not serve. They stay unless their address is internal.
    """

    hosts = _own_hosts(source)

    def moved(name: str, url: str) -> str:
        if not (endpoint := _endpoint(source, hosts, url)):
            return url
        if name in card_security.TOKEN_URLS or urls.is_internal(endpoint.upstream):
            return interfaces.public_url(endpoint, base_url)
        return str(endpoint.upstream) + (endpoint.query and f"?{endpoint.query}")

    return card_security.with_login_urls(card, moved)


def token_endpoints(source: ResolvedCard) -> list[Interface]:
    """Returns the OAuth2 endpoints on the agent's own host to which its served card sends clients."""
    hosts, logins = _own_hosts(source), card_security.login_urls(without_supplied(source, source.card))
    found = (_endpoint(source, hosts, url) for name, url in logins if name in card_security.TOKEN_URLS)
    return list(filter(None, found))


def _without_key(name: str, key: str, text: str) -> str:
    """Removes an API key from a URL's query.

    A text that holds the key in another place too is dropped whole.
    """
    return locations.without_key(text, name, key) or "" if f"{name}={key}" in unquote(text) else text


def _own_hosts(source: ResolvedCard) -> set[str]:
    return interfaces.own_hosts(URL(source.url), cards.interfaces(source.card))


def _endpoint(source: ResolvedCard, hosts: set[str], url: str) -> Interface | None:
    """Returns where a URL is behind the proxy, if it is on one of the agent's own `hosts`."""
    is_own = urls.is_at(hosts, urls.absolute(url, URL(source.url)))
    if not (is_own or (source.public_url and url.startswith(source.public_url + "/"))):
        return None
    return next(iter(source.resolve([interfaces.as_listed(url)]).values()), None)
