"""Reads an agent card: the interfaces that it lists, and what its extensions say."""

import re
from collections.abc import Iterator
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
_JS_SDK_VERSION = re.compile(r"0\.3\.[0-9]{2}")
_SNAKE = re.compile(r"(?<=[a-z0-9])_([a-z])")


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
    """Returns the card without null fields, and with A2A's fields in camelCase, since clients read both.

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
    """Returns the interfaces whose binding and version the proxy speaks, in the card's order."""
    return list(dict.fromkeys(listed for _, _, listed in entries(card) if listed))


def doubtful(card: Card) -> set[Listed]:
    """Returns the interfaces of 0.3 that only repeat one which states no version.

    a2a-sdk 1.x writes these into a card, whether or not the agent takes 0.3. A proxy's card states every
    version, and so names their forms.
    """
    new = [(entry, each) for place, entry, each in entries(card) if each and place == "supportedInterfaces"]
    unstated = [each for entry, each in new if not entry.get("protocolVersion")]
    repeats = {Listed(each.binding, V03, each.url) for each in unstated} - {each for _, each in new}
    named = noted_forms(card, DOUBTFUL)
    return {each for each in interfaces(card) if each in repeats or each.form in named}


def unusable(card: Card) -> list[str]:
    """Returns the reasons why the proxy cannot use some of the card's interfaces."""
    causes = []
    for place, entry, listed in entries(card):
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


def extensions(card: Card) -> list[Card]:
    return objects(card.get("capabilities", {}).get("extensions"))


def offers_push(card: Card) -> bool:
    return any(card.get("capabilities", {}).get(name) for name in PUSH_FIELDS)


def proof_did(card: Card) -> Any:
    """Returns the DID that our extension names, or None if the card does not list the extension."""
    for extension in extensions(card):
        if extension.get("uri") == EXTENSION:
            return members(extension.get("params")).get("did") or ""
    return None


def noted_forms(card: Card, parameter: str) -> list[str]:
    """Returns the forms that a parameter of our extension lists."""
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


def entries(card: Card) -> Iterator[tuple[str, Card, Listed | None]]:
    """Yields each interface's field in the card, its entry, and its reading if the proxy can use it.

    An empty `url` means the agent's own URL, unless the card also lists interfaces of A2A 1.0.
    """
    new = card.get("supportedInterfaces", ())
    url = None if new and not card.get("url") else card.get("url")
    places = {
        "supportedInterfaces": new,
        "url": [{"url": url, "transport": card.get("preferredTransport")}],
        "additionalInterfaces": card.get("additionalInterfaces", ()),
    }
    for place, given in places.items():
        for entry in given:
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
    """Returns an interface's version.

    An agent that has only the old fields speaks the old version, whatever it calls itself.
    """
    if place != "supportedInterfaces":
        return V03
    stated = str(entry.get("protocolVersion") or V10)[:32].strip().lower().removeprefix("v").partition("-")[0]
    return version_of(stated) if stated else None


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
