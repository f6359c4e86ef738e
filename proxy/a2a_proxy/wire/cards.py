"""Agent cards: the interfaces that they list, and the same card pointing somewhere else."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from a2a_proxy.wire.operations import V03, V10, version_of
from a2a_proxy.wire.traffic import Binding

Card = dict[str, Any]

PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
EXTENSION = "urn:a2a-trust-proxy:proof:v1"
PUSH_FIELDS = ("pushNotifications", "push_notifications")
MAX_DEPTH = 100

_BINDINGS = {binding.value: binding for binding in (Binding.JSONRPC, Binding.REST, Binding.GRPC)}
_SNAKE = re.compile(r"(?<=[a-z0-9])_([a-z])")
_URL = re.compile(r"""\b(?:https?|grpcs?|wss?)://([^\s/?#"'<>]+)[^\s"'<>]*""", re.IGNORECASE)


class Listed(NamedTuple):
    """An interface as a card lists it."""

    binding: Binding
    version: str
    url: str
    tenant: str = ""


def tidied(value: Any) -> Card:
    """The card with its own fields in camelCase, since clients honour both. Raises ValueError."""
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        level = [
            m for v in level if isinstance(v, dict | list) for m in (v.values() if isinstance(v, dict) else v)
        ]
    if level:
        raise ValueError(f"it nests deeper than {MAX_DEPTH}")
    card = _camel(value)
    for name in ("supportedInterfaces", "additionalInterfaces"):
        if name in card:
            card[name] = [_camel(entry) for entry in objects(card[name])]
    if not isinstance(card.get("capabilities", {}), dict):
        card["capabilities"] = {}
    return card


def interfaces(card: Card) -> list[Listed]:
    """Those in a binding and version that the proxy speaks, in the card's order."""
    return list(dict.fromkeys(listed for _, _, listed in _entries(card) if listed))


def relocated(card: Card, move: Callable[[Listed], Listed | None], prefer: tuple[str, ...] = ()) -> Card:
    """A copy without signatures, in which each interface is moved or, if `move` gives None, dropped."""
    kept: dict[str, list[tuple[Listed, Card]]] = {
        "url": [],
        "supportedInterfaces": [],
        "additionalInterfaces": [],
    }
    for place, entry, listed in _entries(card):
        if listed and (moved := move(listed)) and moved not in (seen for seen, _ in kept[place]):
            tenant = {"tenant": moved.tenant} if moved.tenant != listed.tenant else {}
            kept[place].append((moved, {**entry, "url": moved.url, **tenant}))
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
        if not kept["url"] or legacy[0] is not kept["url"][0][1]:
            new["preferredTransport"] = legacy[0]["transport"]
            new["additionalInterfaces"] = [e for i, e in enumerate(legacy) if e not in legacy[:i]]
    else:
        new.pop("url", None)
    return new


def without_hosts(card: Card, hosts: Collection[str], public: str) -> Card:
    """Points every other URL on the given `host[:port]`s at `public`, or drops it where it may be absent."""

    def internal(url: re.Match[str]) -> bool:
        return url[1].rpartition("@")[2].lower() in hosts and not url[0].startswith(public)

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(member) for key, member in value.items()}
        if isinstance(value, list):
            return [clean(item) for item in value]
        return (
            _URL.sub(lambda url: public if internal(url) else url[0], value)
            if isinstance(value, str)
            else value
        )

    links = {name: _URL.match(str(card.get(name))) for name in ("documentationUrl", "iconUrl")}
    return {
        name: clean(value) for name, value in card.items() if not ((url := links.get(name)) and internal(url))
    }


def extensions(card: Card) -> list[Card]:
    return objects(card.get("capabilities", {}).get("extensions"))


def offers_push(card: Card) -> bool:
    return any(card.get("capabilities", {}).get(name) for name in PUSH_FIELDS)


def proof_did(card: Card) -> Any:
    """The DID that our extension names, or None if the card does not list it."""
    for extension in extensions(card):
        if extension.get("uri") == EXTENSION:
            return _member(extension.get("params"), "did") or ""
    return None


def named_dids(card: Card) -> list[Any]:
    return [
        did for did in (_member(card.get("aletheiaExtensions"), "did"), proof_did(card)) if did is not None
    ]


def _entries(card: Card) -> Iterator[tuple[str, Card, Listed | None]]:
    for entry in card.get("supportedInterfaces", ()):
        binding = entry.get("protocolBinding") or entry.get("transport")
        version = version_of(str(entry.get("protocolVersion") or V10))
        yield "supportedInterfaces", entry, _listed(entry, binding, version)
    # An agent that has only the old fields speaks the old version, whatever it calls itself.
    main = {"url": card.get("url"), "transport": card.get("preferredTransport") or "JSONRPC"}
    yield "url", main, _listed(main, main["transport"], V03)
    for entry in card.get("additionalInterfaces", ()):
        yield "additionalInterfaces", entry, _listed(entry, entry.get("transport"), V03)


def _listed(entry: Card, binding: Any, version: str | None) -> Listed | None:
    known, url = _BINDINGS.get(str(binding).upper()), entry.get("url")
    if not (known and version and isinstance(url, str) and url):
        return None
    return Listed(known, version, url, str(entry.get("tenant") or ""))


def _camel(members: Card) -> Card:
    renamed = {key: _SNAKE.sub(lambda letter: letter[1].upper(), key) for key in members}
    return {
        (renamed[key] if renamed[key] in _FIELDS else key): value
        for key, value in members.items()
        if renamed[key] == key or renamed[key] not in _FIELDS or renamed[key] not in members
    }


def objects(value: Any) -> list[Card]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _member(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


_FIELDS = frozenset(
    {
        *("supportedInterfaces", "additionalInterfaces", "preferredTransport", "protocolBinding"),
        *("protocolVersion", "documentationUrl", "iconUrl", "securitySchemes", "securityRequirements"),
        *("defaultInputModes", "defaultOutputModes"),
    }
)
