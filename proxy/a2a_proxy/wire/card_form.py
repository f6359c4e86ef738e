"""Computes the form of a card that a2a-sdk 1.x checks a signature against."""

import re
from typing import Any

from a2a_proxy.wire.cards import Card

_TEXT = "text"  # or a list or map of text, or free JSON
_FLAG = "flag"  # lost when false
_KEPT = "kept"  # an optional flag, kept when false


def _texts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), _TEXT)


_REQUIREMENT = {"schemes": {"*": {"list": _TEXT}}}
_FLOWS = {  # in the order in which the SDK keeps one of several
    "authorizationCode": {**_texts("authorizationUrl tokenUrl refreshUrl scopes"), "pkceRequired": _FLAG},
    "clientCredentials": _texts("tokenUrl refreshUrl scopes"),
    "implicit": _texts("authorizationUrl refreshUrl scopes"),
    "password": _texts("tokenUrl refreshUrl scopes"),
    "deviceCode": _texts("deviceAuthorizationUrl tokenUrl refreshUrl scopes"),
}
SCHEMES = {  # by their 0.3 type
    "apiKey": ("apiKeySecurityScheme", _texts("description location name")),
    "http": ("httpAuthSecurityScheme", _texts("description scheme bearerFormat")),
    "oauth2": ("oauth2SecurityScheme", {**_texts("description oauth2MetadataUrl"), "flows": _FLOWS}),
    "openIdConnect": ("openIdConnectSecurityScheme", _texts("description openIdConnectUrl")),
    "mutualTLS": ("mtlsSecurityScheme", _texts("description")),
}
FIELDS = {
    **_texts("name description version documentationUrl iconUrl defaultInputModes defaultOutputModes"),
    "supportedInterfaces": _texts("url protocolBinding tenant protocolVersion"),
    "provider": _texts("url organization"),
    "capabilities": {
        **dict.fromkeys(("streaming", "pushNotifications", "extendedAgentCard"), _KEPT),
        "extensions": {**_texts("uri description params"), "required": _FLAG},
    },
    "securitySchemes": {"*": dict(SCHEMES.values())},
    "securityRequirements": _REQUIREMENT,
    "skills": {
        **_texts("id name description tags examples inputModes outputModes"),
        "securityRequirements": _REQUIREMENT,
    },
}


def as_parsed(card: Card) -> Any:
    """Returns the card as a2a-sdk 1.x sees it when it checks a signature: parsed into the A2A 1.0 message.

    Old fields become their successors, and unknown, default and empty ones are lost. Raises TypeError or
    AttributeError for a card that the SDK could not parse either.
    """
    new = _with_requirements(card)
    new["skills"] = [_with_requirements(skill) for skill in card.get("skills", ())]
    new["securitySchemes"] = {name: _scheme(s) for name, s in (card.get("securitySchemes") or {}).items()}
    if card.get("supportsAuthenticatedExtendedCard"):
        new["capabilities"] = {"extendedAgentCard": True, **card.get("capabilities", {})}
    if "supportedInterfaces" not in card and card.get("url"):
        main = {"url": card["url"], "transport": card.get("preferredTransport", "JSONRPC")}
        version = card.get("protocolVersion", "0.3.0")
        new["supportedInterfaces"] = [
            {"url": entry.get("url"), "protocolBinding": entry.get("transport"), "protocolVersion": version}
            for entry in (main, *card.get("additionalInterfaces", ()))
        ]
    return _projected(new, FIELDS)


def without_empties(card: Card) -> Any:
    """Returns the card with all its fields, but for those that are empty at any depth."""
    return _projected(card, _TEXT)


def requirement(scopes_by_scheme: dict[str, list[str]]) -> Card:
    """Converts a security requirement from A2A 0.3 to 1.0."""
    return {"schemes": {name: {"list": scopes} for name, scopes in scopes_by_scheme.items()}}


def _with_requirements(holder: Card) -> Card:
    if holder.get("security") is None or "securityRequirements" in holder:
        return {**holder}
    return {**holder, "securityRequirements": [requirement(old) for old in holder["security"]]}


def _scheme(old: Card) -> Card:
    if old.get("type") not in SCHEMES:
        return old
    new = {**old, "location": old.get("in", old.get("location"))}
    if flows := [name for name in _FLOWS if (old.get("flows") or {}).get(name) is not None]:
        new["flows"] = {flows[0]: old["flows"][flows[0]]}
    return {SCHEMES[old["type"]][0]: new}


def _projected(value: Any, shape: Any) -> Any:
    """Returns what the SDK keeps of a value, or None if it keeps nothing."""
    if isinstance(value, list):
        return [kept for item in value if (kept := _projected(item, shape)) is not None] or None
    if not isinstance(value, dict):
        return None if value == "" or (shape == _FLAG and not value) else value
    members = {}
    for key, member in value.items():
        if isinstance(shape, dict) and "*" not in shape:
            key = re.sub(r"_([a-z])", lambda letter: letter[1].upper(), key)
        inner = shape.get("*", shape.get(key)) if isinstance(shape, dict) else shape
        if inner and (kept := _projected(member, inner)) is not None:
            members[key] = kept
    return members or None
