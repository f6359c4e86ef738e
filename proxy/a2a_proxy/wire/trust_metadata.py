"""The key of a message's metadata that holds the `Trust-` facts, under `users.in_metadata`."""

import json
from collections.abc import Callable
from typing import Any

from a2a_proxy.wire import edit
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.fields import folded
from a2a_proxy.wire.refusal import Refusal, malformed
from a2a_proxy.wire.splice import Patch, literal
from a2a_proxy.wire.traffic import Request, Trust

KEY = "urn:a2a-trust-proxy:trust:v1"

_FOLDED_KEY = folded(KEY)

# These give each header's member, and how its text is read.
_MEMBERS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "Trust-Method": ("method", str),
    "Trust-Caller": ("caller", str),
    "Trust-Score": ("score", json.loads),
    "Trust-Skill": ("skill", str),
    "Trust-User": ("user", str),
    "Trust-User-Scope": ("scope", str),
    "Trust-User-Claims": ("claims", json.loads),
    "Trust-Via": ("via", lambda text: text.split(", ")),
    "Trust-Context": ("context", str),
}


def remove(call: Call) -> None:
    """Drops the key, in any spelling, from a decoded call's own metadata and from its message's.

    Raises MALFORMED_REQUEST where it cannot be dropped: in a part, which a sender envelope covers, and in an
    extension's parameters, whose form is not known.
    """
    message = call.message
    parts = message.parts if message and isinstance(message.parts, list) else ()
    if any(map(_is_in_part, parts)) or (call.method and _is_anywhere(call.params)):
        raise _reserved("take it out of the parts, or of an extension's parameters")
    patch: Patch = {}
    if dropped := _dropped(call.params.get("metadata")):
        patch["metadata"] = dropped
    if message and (dropped := _dropped(message.metadata)):
        patch[message.key] = {"metadata": dropped}
    if patch:
        call.request.body = CODECS[call.binding].patched_body(call.request, patch)


def with_facts(call: Call, trust: Trust) -> Request:
    """Returns the request with these `Trust-` headers in its message, if it has one."""
    facts = {name: read(trust[header]) for header, (name, read) in _MEMBERS.items() if header in trust}
    return edit.with_message(call, {}, {KEY: literal(facts)})


def _dropped(metadata: object) -> Patch:
    """Drops the key from parsed metadata, and returns the patch that does the same to the body."""
    if not isinstance(metadata, dict):
        return {}
    names = list(filter(_is_key, metadata))
    if not all(map(str.isascii, names)):
        raise _reserved("leave out the key that looks like it")
    for name in names:
        del metadata[name]
    return dict.fromkeys(names)


def _is_in_part(part: object) -> bool:
    members = part.items() if isinstance(part, dict) else ()
    return any(
        isinstance(value, dict) and folded(name) == "metadata" and any(map(_is_key, value))
        for name, value in members
    )


def _is_anywhere(value: object) -> bool:
    if isinstance(value, dict):
        return any(_is_key(name) or _is_anywhere(member) for name, member in value.items())
    return isinstance(value, list) and any(map(_is_anywhere, value))


def _is_key(name: str) -> bool:
    return folded(name).strip() == _FOLDED_KEY


def _reserved(remedy: str) -> Refusal:
    return malformed(f"under users.in_metadata only the proxy writes {KEY}; {remedy}")
