"""Converts a card to the other A2A version, or to both. Fields that neither version knows are kept.

Interfaces are left alone, since the proxy lists its own.
"""

from typing import Any

from a2a_proxy.wire import card_form
from a2a_proxy.wire.cards import Card, members, objects
from a2a_proxy.wire.operations import V03, V10
from a2a_proxy.wire.translation import model

# Clients of 0.3 refuse a card that lacks one of these, and protobuf leaves out those that are empty.
_REQUIRED: dict[str, dict[str, Any]] = {
    "card": {
        **dict.fromkeys(("name", "description", "version"), ""),
        **{name: [] for name in ("defaultInputModes", "defaultOutputModes", "skills")},
    },
    "skill": {"id": "", "name": "", "description": "", "tags": []},
    "provider": {"organization": "", "url": ""},
    "authorizationCode": {"authorizationUrl": "", "tokenUrl": "", "scopes": {}},
    "clientCredentials": {"tokenUrl": "", "scopes": {}},
    "implicit": {"authorizationUrl": "", "scopes": {}},
    "password": {"tokenUrl": "", "scopes": {}},
}
_TYPES = {old.lower(): old for old in card_form.SCHEMES}
_WRAPPERS = {each: old for old, (new, _) in card_form.SCHEMES.items() for each in model.spellings(new)}
_FLOWS = {each: name for name in card_form.SCHEMES["oauth2"][1]["flows"] for each in model.spellings(name)}
_OLD_FLAG = "supportsAuthenticatedExtendedCard"
_BY_SNAKE_CASE = {
    model.spellings(name)[1]: name
    for name in (
        *(_OLD_FLAG, "extendedAgentCard", "securitySchemes", "securityRequirements", "defaultInputModes"),
        *("defaultOutputModes", "authorizationUrl", "tokenUrl", "openIdConnectUrl"),
    )
}


def in_both(card: Card) -> Card:
    """Returns the card as clients of both versions read it."""
    return _card(card, (V10, V03))


def in_version(card: Card, version: str) -> Card:
    return _card(card, (version,))


def in_protobuf(card: Card, version: str) -> Card:
    """The protobuf of 0.3 has the schemes and requirements of 1.0, under the names of 0.3."""
    new = in_version(card, V10)
    if version == V10:
        return new

    def renamed(holder: Card) -> Card:
        return {"security" if key == "securityRequirements" else key: value for key, value in holder.items()}

    flag = new["capabilities"].get("extendedAgentCard", False)
    return renamed(new) | {"skills": list(map(renamed, new["skills"])), _OLD_FLAG: flag}


def _card(card: Card, versions: tuple[str, ...]) -> Card:
    new = _completed(_with_requirements(card, versions), "card")
    new["skills"] = [_completed(_with_requirements(s, versions), "skill") for s in objects(new["skills"])]
    if isinstance(new.get("provider"), dict):
        new["provider"] = _completed(new["provider"], "provider")
    if schemes := members(new.get("securitySchemes")):
        new["securitySchemes"] = {name: _scheme(scheme, versions) for name, scheme in schemes.items()}
    new["capabilities"] = capabilities = _camel(members(new.get("capabilities")))
    flags = [capabilities.pop("extendedAgentCard", None), new.pop(_OLD_FLAG, None)]
    if flags != [None, None]:
        if V10 in versions:
            capabilities["extendedAgentCard"] = any(flags)
        if V03 in versions:
            new[_OLD_FLAG] = any(flags)
    return new


def _with_requirements(holder: Card, versions: tuple[str, ...]) -> Card:
    new = _camel(holder)
    given = [
        new.pop(name) for name in ("securityRequirements", "security") if isinstance(new.get(name), list)
    ]
    if ways := [_scopes_by_scheme(way) for way in next(filter(None, map(objects, given)), [])]:
        if V10 in versions:
            new["securityRequirements"] = list(map(card_form.requirement, ways))
        if V03 in versions:
            new["security"] = ways
    return new


def _scopes_by_scheme(way: Card) -> dict[str, list[str]]:
    schemes = way["schemes"] if isinstance(way.get("schemes"), dict) else way
    return {name: (s.get("list") if isinstance(s, dict) else s) or [] for name, s in schemes.items()}


def _scheme(given: Any, versions: tuple[str, ...]) -> Any:
    """A card for both versions has the two spellings in one object, as a2a-sdk writes it."""
    outer = members(given)
    kind = _TYPES.get(str(outer.get("type")).lower())
    fields = _camel({key: value for key, value in outer.items() if key != "type" and key not in _WRAPPERS})
    for key in outer.keys() & _WRAPPERS.keys():
        if isinstance(outer[key], dict):
            kind, fields = _WRAPPERS[key], _camel(outer[key]) | fields
    if kind is None:
        return given
    new: Card = {}
    if V10 in versions:
        new[card_form.SCHEMES[kind][0]] = _fields_in_10(fields)
    if V03 in versions:
        new |= {"type": kind, **_fields_in_03(kind, fields)}
    return new


def _fields_in_10(fields: Card) -> Card:
    """A scheme of 1.0 has one flow, and it is the first of these that a2a-sdk would keep."""
    new = {"location" if key == "in" else key: value for key, value in fields.items()}
    if first := next(iter(_flows(fields).items()), None):
        new["flows"] = dict([first])
    return new


def _fields_in_03(kind: str, fields: Card) -> Card:
    new = {"in" if key == "location" else key: value for key, value in fields.items()}
    if isinstance(new.get("in"), str):
        new["in"] = new["in"].lower()
    if kind == "oauth2":
        new["flows"] = {name: _completed(flow, name) for name, flow in _flows(fields).items()}
    return new


def _flows(fields: Card) -> Card:
    given = members(fields.get("flows"))
    return {name: _camel(given[key]) for key, name in _FLOWS.items() if isinstance(given.get(key), dict)}


def _completed(holder: Card, what: str) -> Card:
    return holder | {k: empty for k, empty in _REQUIRED.get(what, {}).items() if holder.get(k) is None}


def _camel(given: Card) -> Card:
    """Returns the object without nulls, and with the fields that are converted here in camelCase."""
    return {_BY_SNAKE_CASE.get(key, key): value for key, value in given.items() if value is not None}
