"""The forms of a card that a signature may cover."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from a2a_proxy.wire import card_form, cards
from a2a_proxy.wire.card_security import login_urls
from a2a_proxy.wire.cards import Card, Listed
from a2a_proxy.wire.operations import V03

# By the name of their holder, these are the fields that A2A requires or marks `optional`.
_PRESENT = {
    "": "name description version supportedInterfaces defaultInputModes defaultOutputModes skills "
    "documentationUrl iconUrl",
    "capabilities": "streaming pushNotifications extendedAgentCard",
    "provider": "url organization",
    "skills": "id name description tags",
    "supportedInterfaces": "url protocolBinding protocolVersion",
    **dict.fromkeys(("authorizationCode", "clientCredentials", "deviceCode"), "scopes"),
}
_MAPS = ("securitySchemes", "schemes", "scopes")
_OLD_FIELDS = (*cards.OLD_LISTING, "security", "supportsAuthenticatedExtendedCard")


def signed_forms(card: Card) -> Iterator[Card]:
    """Yields the card, and each shorter form that has every place to which it leads a call or a login."""
    yield card
    seen = [card]
    with suppress(TypeError, AttributeError, ValueError):
        tidy = cards.tidied(card)
        for form in _shorter_forms(card, tidy):
            if form not in seen and _covers(cards.tidied(form), tidy):
                seen.append(form)
                yield form


def _shorter_forms(card: Card, tidy: Card) -> Iterator[Card]:
    """Yields the card without its default values, in each known way.

    Section 8.4 of A2A has a signer remove default values, and SDKs differ in which those are.
    """
    yield (by_the_book := _without_defaults(card))
    yield card_form.without_empties(by_the_book)
    # A proxy always signs its card as served, so the weakest form never counts for one.
    if cards.proof_did(tidy) is None and tidy.keys() <= {*card_form.FIELDS, *_OLD_FIELDS}:
        yield card_form.as_parsed(tidy)


def _covers(form: Card, card: Card) -> bool:
    """Tells whether a signed form has all the card's interfaces and login URLs.

    A server of both versions signs the interfaces of 1.0, and then repeats them for 0.3.
    """
    signed = cards.interfaces(form)
    covered = {*signed, *(Listed(each.binding, V03, each.url) for each in signed)}
    return covered >= set(cards.interfaces(card)) and set(login_urls(form)) >= set(login_urls(card))


def _without_defaults(value: Any, holder: str = "") -> Any:
    if isinstance(value, list):
        return [_without_defaults(item, holder) for item in value]
    if not isinstance(value, dict) or holder in ("params", "scopes"):
        return value
    present = _PRESENT.get(holder, "").split()
    return {
        name: _without_defaults(member, name)
        for name, member in value.items()
        if member is not None and (name in present or not _is_default(name, member))
    }


def _is_default(name: str, value: Any) -> bool:
    """Tells whether protobuf would omit a value.

    An empty message is still there, where an empty map is not.
    """
    return value is False or value in ("", []) or (value == {} and name in _MAPS)
