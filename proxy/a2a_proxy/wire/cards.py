"""Agent cards: the interfaces that they list, and the same card pointing somewhere else."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from a2a_proxy.wire.operations import V03, V10, version_of
from a2a_proxy.wire.refusal import quoted
from a2a_proxy.wire.traffic import Binding

Card = dict[str, Any]

PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
EXTENSION = "urn:a2a-trust-proxy:proof:v1"
# In its parameters, these list the forms that a proxy translates, and those that its agent may not speak.
TRANSLATED, DOUBTFUL = "translated", "doubtful"
SIGNS_PUSH = "signsPush"  # This parameter is true where a proxy signs its agent's push notifications.
# This one is true where a caller that sends a proof may leave the Aletheia envelope out. It is never false,
# since some signed forms of a card omit false values, and so anybody could add one.
NEEDS_NO_ENVELOPE = "needsNoEnvelope"
PUSH_FIELDS = ("pushNotifications", "push_notifications")
# A card of 0.3 lists its interfaces in these fields.
OLD_LISTING = ("url", "preferredTransport", "additionalInterfaces", "protocolVersion")
MAX_DEPTH = 100
MAX_LISTED = 256  # of interfaces, and of security schemes

# These are the names that cards give, in capitals and without punctuation.
_BINDINGS = {
    **dict.fromkeys(("JSONRPC", "JSONRPC2", "JSONRPC20", "JSONRPCHTTP", "HTTPJSONRPC"), Binding.JSONRPC),
    **dict.fromkeys(("HTTPJSON", "JSONHTTP", "REST", "HTTPREST", "RESTJSON", "HTTPJSONREST"), Binding.REST),
    "GRPC": Binding.GRPC,
}
_NOISE = re.compile(r"^TRANSPORT.?PROTOCOL|[^A-Z0-9]")
_VERSION = re.compile(r"[0-9]+\.[0-9]+(\.[0-9]+)?")
_JS_SDK_VERSION = re.compile(r"0\.3\.[0-9]{2}")
_SNAKE = re.compile(r"(?<=[a-z0-9])_([a-z])")
_URL = re.compile(r"""\b(?:https?|grpcs?|wss?)://([^\s/?#"'<>]+)[^\s"'<>]*""", re.IGNORECASE)


class Listed(NamedTuple):
    """An interface as a card lists it."""

    binding: Binding
    version: str
    url: str
    tenant: str = ""

    @property
    def form(self) -> str:
        return f"{self.version} {self.binding}"


def tidied(value: Any) -> Card:
    """The card with its own fields in camelCase, since clients honour both, and none null.

    Raises ValueError.
    """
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
    for name in ("supportedInterfaces", "additionalInterfaces", "securitySchemes"):
        if isinstance(card.get(name), dict | list) and len(card[name]) > MAX_LISTED:
            raise ValueError(f"its {name} has more than {MAX_LISTED} entries")
    if not isinstance(card.get("capabilities", {}), dict):
        card["capabilities"] = {}
    return card


def interfaces(card: Card) -> list[Listed]:
    """Those in a binding and version that the proxy speaks, in the card's order."""
    return list(dict.fromkeys(listed for _, _, listed in _entries(card) if listed))


def doubtful(card: Card) -> set[Listed]:
    """Returns the interfaces of 0.3 that only repeat one which states no version.

    a2a-sdk 1.x writes these into a card, whether or not the agent takes 0.3. A proxy's card states every
    version, and so names their forms.
    """
    new = [(entry, each) for place, entry, each in _entries(card) if each and place == "supportedInterfaces"]
    unstated = [each for entry, each in new if not entry.get("protocolVersion")]
    repeats = {Listed(each.binding, V03, each.url) for each in unstated} - {each for _, each in new}
    named = noted_forms(card, DOUBTFUL)
    return {each for each in interfaces(card) if each in repeats or each.form in named}


def unusable(card: Card) -> list[str]:
    """Says of each interface that the proxy cannot use why not."""
    causes = []
    for place, entry, listed in _entries(card):
        if listed or (place == "url" and entry["url"] is None):
            continue
        if not _binding(entry):
            causes.append(f"its transport {quoted(_transport(entry))} is not JSONRPC, HTTP+JSON or GRPC")
        elif not _version(place, entry):
            causes.append(f"its protocolVersion {quoted(entry['protocolVersion'])} is not 0.3 or 1.0")
        else:
            causes.append("its url is missing or is not text")
    return list(dict.fromkeys(causes))


def why_none(card: Card) -> str:
    """Says why a card has no `interfaces`."""
    cause = "; ".join(unusable(card)[:3]) or "it has no url and no supportedInterfaces"
    return f"it lists no JSON-RPC, HTTP+JSON or gRPC interface of A2A 0.3 or 1.0: {cause}"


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
    """A copy that lists these interfaces for clients of both versions. Some must be of 0.3.

    Many clients of 0.3 read only `url`, and take it for JSON-RPC whatever the card says.
    """
    rank = {binding: index for index, binding in enumerate(prefer)}
    listed = sorted(listed, key=lambda each: rank.get(each.binding, len(rank)))
    given = {each: entry for place, entry, each in _entries(card) if place == "supportedInterfaces"}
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
    """A copy that lists its interfaces only in `supportedInterfaces`."""
    return {name: value for name, value in card.items() if name not in OLD_LISTING}


def _as_entry(listed: Listed) -> Card:
    entry = {"url": listed.url, "protocolBinding": listed.binding.value, "protocolVersion": listed.version}
    return entry | ({"tenant": listed.tenant} if listed.tenant else {})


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


def extensions(card: Card) -> list[Card]:
    return objects(card.get("capabilities", {}).get("extensions"))


def offers_push(card: Card) -> bool:
    return any(card.get("capabilities", {}).get(name) for name in PUSH_FIELDS)


def proof_did(card: Card) -> Any:
    """The DID that our extension names, or None if the card does not list it."""
    for extension in extensions(card):
        if extension.get("uri") == EXTENSION:
            return members(extension.get("params")).get("did") or ""
    return None


def noted_forms(card: Card, parameter: str) -> list[str]:
    """The forms that a parameter of our extension lists."""
    forms = _our_parameters(card).get(parameter)
    return [each for each in forms[:MAX_LISTED] if isinstance(each, str)] if isinstance(forms, list) else []


def signs_push(card: Card) -> bool:
    return _our_parameters(card).get(SIGNS_PUSH) is True


def needs_no_envelope(card: Card) -> bool:
    return _our_parameters(card).get(NEEDS_NO_ENVELOPE) is True


def may_check_envelopes(card: Card) -> bool:
    """Tells whether an agent's own card has any trace of the Aletheia SDK.

    That SDK writes `aletheiaExtensions` only if it is given some. But as `protocolVersion` it always writes
    the version of the package @a2a-js/sdk, which is 0.3.10 or later, and which A2A itself never had.
    """
    return (
        "aletheiaExtensions" in card
        or bool(_JS_SDK_VERSION.match(str(card.get("protocolVersion"))))
        or any(str(each.get("uri")).startswith("urn:aletheia:") for each in extensions(card))
    )


def _our_parameters(card: Card) -> Card:
    ours = next((each for each in extensions(card) if each.get("uri") == EXTENSION), {})
    return members(ours.get("params"))


def named_dids(card: Card) -> list[Any]:
    named = members(card.get("aletheiaExtensions")).get("did"), proof_did(card)
    return [did for did in named if did is not None]


def _entries(card: Card) -> Iterator[tuple[str, Card, Listed | None]]:
    """An empty `url` is the agent's own, unless it is only an unset field beside those of A2A 1.0."""
    new = card.get("supportedInterfaces", ())
    url = None if new and not card.get("url") else card.get("url")
    places = {
        "supportedInterfaces": new,
        "url": [{"url": url, "transport": card.get("preferredTransport")}],
        "additionalInterfaces": card.get("additionalInterfaces", ()),
    }
    for place, entries in places.items():
        for entry in entries:
            binding, version, url = _binding(entry), _version(place, entry), entry.get("url")
            if binding and version and isinstance(url, str):
                yield place, entry, Listed(binding, version, url.strip(), str(entry.get("tenant") or ""))
            else:
                yield place, entry, None


def _transport(entry: Card) -> Any:
    return entry.get("protocolBinding") or entry.get("transport") or "JSONRPC"


def _binding(entry: Card) -> Binding | None:
    return _BINDINGS.get(_NOISE.sub("", str(_transport(entry)).upper()))


def _version(place: str, entry: Card) -> str | None:
    """An agent that has only the old fields speaks the old version, whatever it calls itself."""
    if place != "supportedInterfaces":
        return V03
    stated = str(entry.get("protocolVersion") or V10)[:32].strip().lower().removeprefix("v").partition("-")[0]
    return version_of(stated) if stated else None


def _respelled(place: str, entry: Card, listed: Listed) -> Card:
    """Official clients match the binding and the version letter for letter."""
    own = "protocolBinding" if place == "supportedInterfaces" else "transport"
    new = entry | {
        name: listed.binding.value for name in ("protocolBinding", "transport") if name in (own, *entry)
    }
    version = entry.get("protocolVersion")
    if place == "supportedInterfaces" and not (isinstance(version, str) and _VERSION.fullmatch(version)):
        new["protocolVersion"] = listed.version
    return new


def _camel(given: Card) -> Card:
    given = {key: value for key, value in given.items() if value is not None}
    renamed = {key: _SNAKE.sub(lambda letter: letter[1].upper(), key) for key in given}
    return {
        (renamed[key] if renamed[key] in _FIELDS else key): value
        for key, value in given.items()
        if renamed[key] == key or renamed[key] not in _FIELDS or renamed[key] not in given
    }


def objects(value: Any) -> list[Card]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def members(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


_FIELDS = frozenset(
    {
        *("supportedInterfaces", "additionalInterfaces", "preferredTransport", "protocolBinding"),
        *("protocolVersion", "documentationUrl", "iconUrl", "securitySchemes", "securityRequirements"),
        *("defaultInputModes", "defaultOutputModes"),
    }
)
