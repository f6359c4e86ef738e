"""Makes copies of an agent card that list other interfaces or other URLs."""

import re
from collections.abc import Callable, Collection
from typing import Any

from a2a_proxy.wire.cards import OLD_LISTING, Card, Listed, entries
from a2a_proxy.wire.operations import V03, version_of
from a2a_proxy.wire.traffic import Binding

_VERSION = re.compile(r"[0-9]+\.[0-9]+(\.[0-9]+)?")
_URL = re.compile(r"""\b(?:https?|grpcs?|wss?)://([^\s/?#"'<>]+)[^\s"'<>]*""", re.IGNORECASE)


def relocated(card: Card, move: Callable[[Listed], Listed | None], prefer: tuple[str, ...] = ()) -> Card:
    """Returns an unsigned copy in which each interface is moved, or is dropped if `move` returns None."""
    kept: dict[str, list[tuple[Listed, Card]]] = {
        "url": [],
        "supportedInterfaces": [],
        "additionalInterfaces": [],
    }
    for place, entry, listed in entries(card):
        if listed and (moved := move(listed)) and moved not in (seen for seen, _ in kept[place]):
            tenant = {"tenant": moved.tenant} if moved.tenant != listed.tenant else {}
            kept[place].append((moved, {**_respelled(place, entry, listed), "url": moved.url, **tenant}))
    rank = {binding: index for index, binding in enumerate(prefer)}

    def ordered(*places: str) -> list[Card]:
        pairs = [pair for place in places for pair in kept[place]]
        return [entry for _, entry in sorted(pairs, key=lambda pair: rank.get(pair[0].binding, len(rank)))]

    new = {name: value for name, value in card.items() if name != "signatures"}
    new |= {
        place: ordered(place) for place in ("supportedInterfaces", "additionalInterfaces") if place in card
    }
    if "url" in card and (legacy := ordered("url", "additionalInterfaces")):
        new["url"] = legacy[0]["url"]
        if "preferredTransport" in card:
            new["preferredTransport"] = legacy[0]["transport"]
        if not kept["url"] or legacy[0] is not kept["url"][0][1]:
            new["preferredTransport"] = legacy[0]["transport"]
            new["additionalInterfaces"] = [e for i, e in enumerate(legacy) if e not in legacy[:i]]
    else:
        new.pop("url", None)
    if not isinstance(new.get("protocolVersion", ""), str):
        new["protocolVersion"] = str(new["protocolVersion"])
    return new


def listing(card: Card, listed: list[Listed], prefer: tuple[str, ...] = ()) -> Card:
    """Returns a copy that lists these interfaces for clients of both versions. Some must be of 0.3.

    Many clients of 0.3 read only `url`, and take it for JSON-RPC whatever the card says.
    """
    rank = {binding: index for index, binding in enumerate(prefer)}
    listed = sorted(listed, key=lambda each: rank.get(each.binding, len(rank)))
    given = {each: entry for place, entry, each in entries(card) if place == "supportedInterfaces"}
    old = [each for each in listed if each.version == V03]
    main = min(old, key=lambda each: (rank.get(each.binding, len(rank)), each.binding is not Binding.JSONRPC))
    stated = card.get("protocolVersion")
    return card | {
        "supportedInterfaces": [given.get(each) or _as_entry(each) for each in listed],
        "url": main.url,
        "preferredTransport": main.binding.value,
        "additionalInterfaces": [{"url": each.url, "transport": each.binding.value} for each in old],
        "protocolVersion": stated if stated and version_of(stated) == V03 else "0.3.0",
    }


def without_old_listing(card: Card) -> Card:
    """Returns a copy that lists its interfaces only in `supportedInterfaces`."""
    return {name: value for name, value in card.items() if name not in OLD_LISTING}


def without_hosts(card: Card, hosts: Collection[str], public: str, kept: Collection[str] = ()) -> Card:
    """Points every other URL on the given `host[:port]`s at `public`, or drops it where it may be absent.

    A value that is one of the `kept` stays.
    """

    def internal(url: re.Match[str]) -> bool:
        return url[1].rpartition("@")[2].lower() in hosts and not url[0].startswith(public)

    def clean(text: str) -> str:
        return text if text in kept else _URL.sub(lambda url: public if internal(url) else url[0], text)

    links = {name: _URL.match(str(card.get(name))) for name in ("documentationUrl", "iconUrl")}
    left = {name: value for name, value in card.items() if not ((url := links.get(name)) and internal(url))}
    return with_texts(left, clean)


def with_texts(card: Card, edit: Callable[[str], str]) -> Card:
    """Returns a copy in which each string value, at any depth, is as `edit` gives it."""

    def edited(value: Any) -> Any:
        if isinstance(value, dict):
            return with_texts(value, edit)
        if isinstance(value, list):
            return list(map(edited, value))
        return edit(value) if isinstance(value, str) else value

    return {name: edited(value) for name, value in card.items()}


def _as_entry(listed: Listed) -> Card:
    entry = {"url": listed.url, "protocolBinding": listed.binding.value, "protocolVersion": listed.version}
    return entry | ({"tenant": listed.tenant} if listed.tenant else {})


def _respelled(place: str, entry: Card, listed: Listed) -> Card:
    """Spells an entry's binding and version in the standard way, since official clients match exactly."""
    own = "protocolBinding" if place == "supportedInterfaces" else "transport"
    new = entry | {
        name: listed.binding.value for name in ("protocolBinding", "transport") if name in (own, *entry)
    }
    version = entry.get("protocolVersion")
    if place == "supportedInterfaces" and not (isinstance(version, str) and _VERSION.fullmatch(version)):
        new["protocolVersion"] = listed.version
    return new
