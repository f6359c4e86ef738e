"""Reads and edits a card's security schemes, in the forms of A2A 0.3 and 1.0."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from a2a_proxy.wire.card_form import SCHEMES
from a2a_proxy.wire.cards import Card, members, objects

TOKEN_URLS = ("tokenUrl", "refreshUrl", "deviceAuthorizationUrl")  # A client posts a form to these.
LOGIN_URLS = (*TOKEN_URLS, "authorizationUrl", "openIdConnectUrl", "oauth2MetadataUrl")

_DEMANDS = ("security", "securityRequirements", "security_requirements")
_TYPES = {new: old for old, (new, _) in SCHEMES.items()}


class Slot(NamedTuple):
    """Where in a request a credential goes."""

    place: str  # `header`, `query`, `cookie` or `tls`
    name: str = ""


BEARER = Slot("bearer")
AUTHORIZATION = Slot("header", "authorization")
CERTIFICATE = Slot("tls")


def slot(place: str, name: str) -> Slot:
    return Slot(place, name.lower() if place == "header" else name)


def filled_by(card: Card, slots: Collection[Slot]) -> set[str]:
    """Returns the names of the schemes that credentials in these slots satisfy."""
    schemes = members(card.get("securitySchemes"))
    return {name for name, scheme in schemes.items() if any(each in slots for each in _slots(scheme))}


def demanded(card: Card) -> list[str]:
    """Returns the schemes that the card's own requirements name."""
    ways = [_schemes(field, way) for field in _DEMANDS for way in objects(card.get(field))]
    return list(dict.fromkeys(name for way in ways for name in way))


def without(card: Card, met: Collection[str], needless: Collection[str] = ()) -> Card:
    """Returns the card without the demands for the `met` schemes, in its skills too.

    A requirement lists alternatives, so nothing is left of it once one of them is met. An alternative
    that has a `needless` scheme goes too, if there is another. So do the schemes that no longer serve.
    """
    if not (met or needless):
        return card
    new = _without_demands(card, met, needless)
    if isinstance(card.get("skills"), list):
        new["skills"] = [
            _without_demands(skill, met, needless) if isinstance(skill, dict) else skill
            for skill in card["skills"]
        ]
    gone = (_named(card) | set(met)) - _named(new)
    schemes = members(new.pop("securitySchemes", None))
    if kept := {name: scheme for name, scheme in schemes.items() if name not in gone}:
        new["securitySchemes"] = kept
    return new


def with_plain_scopes(card: Card) -> Card:
    """Returns the card with each 1.0 requirement's scopes as a bare list, in place of `{"list": ...}`."""
    return _with_scopes(card, lambda scopes: scopes.get("list") or [] if isinstance(scopes, dict) else scopes)


def with_wrapped_scopes(card: Card) -> Card:
    """Returns the card with each 1.0 requirement's scopes as A2A writes them."""
    return _with_scopes(card, lambda scopes: scopes if isinstance(scopes, dict) else {"list": scopes or []})


def login_urls(card: Card) -> list[tuple[str, str]]:
    """Returns the URLs in the card's security schemes, each with its field's name in camelCase."""
    found: list[tuple[str, str]] = []

    def note(name: str, url: str) -> str:
        found.append((name, url))
        return url

    with_login_urls(card, note)
    return found


def with_login_urls(card: Card, move: Callable[[str, str], str]) -> Card:
    """Returns the card with each URL in its security schemes as `move` gives it, by field and value."""
    names = {name.lower(): name for name in LOGIN_URLS}

    def moved(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {each: moved(each, member) for each, member in value.items()}
        name = names.get(key.replace("_", "").lower())
        return move(name, value) if name and value and isinstance(value, str) else value

    return (
        {**card, "securitySchemes": moved("", card["securitySchemes"])} if "securitySchemes" in card else card
    )


def _slots(scheme: Any) -> Iterator[Slot]:
    """Yields each slot that would satisfy the scheme."""
    fields = members(scheme)
    kind = str(fields.get("type", "")).lower()
    for key, inner in members(scheme).items():
        for new, old in _TYPES.items():
            if key.replace("_", "").lower() == new.lower():
                kind, fields = old.lower(), members(inner)
    if kind == "mutualtls":
        yield CERTIFICATE
    elif kind == "apikey":
        yield (
            key_slot := slot(str(fields.get("in") or fields.get("location")).lower(), str(fields.get("name")))
        )
        if key_slot == AUTHORIZATION:
            yield BEARER
    elif kind in ("http", "oauth2", "openidconnect"):
        yield AUTHORIZATION
        if kind != "http" or str(fields.get("scheme")).lower() == "bearer":
            yield BEARER


def _schemes(field: str, way: Card) -> Card:
    return way if field == "security" else members(way.get("schemes"))


def _named(card: Card) -> set[str]:
    return {name for holder in (card, *objects(card.get("skills"))) for name in demanded(holder)}


def _without_demands(holder: Card, met: Collection[str], needless: Collection[str]) -> Card:
    new = dict(holder)
    for field in _DEMANDS:
        ways = [_schemes(field, way) for way in objects(holder.get(field))]
        left = [way for way in ways if not any(name in needless for name in way)] or ways
        left = [{name: scopes for name, scopes in way.items() if name not in met} for way in left]
        if left == ways:
            continue
        if all(left):
            new[field] = [way if field == "security" else {"schemes": way} for way in left]
        else:
            del new[field]
    return new


def _with_scopes(card: Card, write: Callable[[Any], Any]) -> Card:
    def rewritten(holder: Any) -> Any:
        if not (ways := objects(members(holder).get("securityRequirements"))):
            return holder
        return holder | {
            "securityRequirements": [
                way | {"schemes": {name: write(each) for name, each in way["schemes"].items()}}
                if isinstance(way.get("schemes"), dict)
                else way
                for way in ways
            ]
        }

    skills = {"skills": list(map(rewritten, card["skills"]))} if isinstance(card.get("skills"), list) else {}
    return {**rewritten(card), **skills}
