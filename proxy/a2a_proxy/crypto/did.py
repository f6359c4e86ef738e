"""did:key, did:web and DID documents. Functions here raise ValueError with the cause."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import base58

from a2a_proxy.crypto.encoding import unb64

MAX_LENGTH = 512
MAX_KEYS = 8  # each costs a verification before the caller has proved anything

_ED25519 = b"\xed\x01"
_DID = re.compile(r"did:[a-z0-9]+(?::(?:[A-Za-z0-9._-]++|%[0-9A-Fa-f]{2})++)+")
_MULTIBASE = re.compile(r"z[1-9A-HJ-NP-Za-km-z]{47}")
_WEB = re.compile(
    r"did:web:([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?)(?:%3[Aa](\d{1,5}))?((?::[\w-][\w.-]*)*)", re.ASCII
)


def is_did(text: object) -> bool:
    return isinstance(text, str) and len(text) <= MAX_LENGTH and _DID.fullmatch(text) is not None


def has_keys(did: str) -> bool:
    """Other methods are only names in a registry: they can be called, and cannot sign."""
    return did.startswith(("did:key:", "did:web:"))


def multibase(public: bytes) -> str:
    return "z" + base58.b58encode(_ED25519 + public).decode()


def from_key(public: bytes) -> str:
    return "did:key:" + multibase(public)


@lru_cache(maxsize=4096)
def key_of(did: str) -> bytes:
    """The public key that a did:key spells out."""
    if not did.startswith("did:key:"):
        raise ValueError("not a did:key")
    return _from_multibase(did.removeprefix("did:key:"))


def web_url(did: str) -> str:
    """Where a did:web's document is published."""
    match = _WEB.fullmatch(did)
    if not match or int(match[2] or 0) > 65535:
        raise ValueError("not a well-formed did:web with a lower-case host")
    host, port, path = match.groups()
    return f"https://{host}{f':{port}' if port else ''}{path.replace(':', '/') or '/.well-known'}/did.json"


def document(did: str, public: bytes, endpoint: str) -> dict[str, Any]:
    kid = f"{did}#{multibase(public)}"
    return {
        "@context": ["https://www.w3.org/ns/did/v1", "https://w3id.org/security/multikey/v1"],
        "id": did,
        "controller": did,
        "service": [{"id": f"{did}#agent", "type": "AgentService", "serviceEndpoint": endpoint}],
        "verificationMethod": [
            {"id": kid, "type": "Multikey", "controller": did, "publicKeyMultibase": multibase(public)}
        ],
        "authentication": [kid],
        "assertionMethod": [kid],
    }


def document_keys(did: str, doc: Any) -> tuple[bytes, ...]:
    """The Ed25519 keys that may authenticate as `did`."""
    if not isinstance(doc, dict) or doc.get("id") != did:
        raise ValueError("its document has another id")
    methods, listed = doc.get("verificationMethod", []), doc.get("authentication")
    if not isinstance(methods, list) or not isinstance(listed, list | None):
        raise ValueError("its document is malformed")
    if listed is not None:
        names = {entry.removeprefix(did) for entry in listed if isinstance(entry, str)}
        methods = [m for m in methods if _method_id(m).removeprefix(did) in names]
        methods += [entry for entry in listed if isinstance(entry, dict)]
    keys = []
    for method in methods:
        with suppress(ValueError, TypeError, KeyError):  # keys of other types may sit beside ours
            keys.append(_method_key(method))
    if not keys:
        raise ValueError("its document lists no Ed25519 authentication key")
    return tuple(keys[:MAX_KEYS])


def _method_id(method: Any) -> str:
    return name if isinstance(method, dict) and isinstance(name := method.get("id"), str) else "(none)"


def _method_key(method: Any) -> bytes:
    if "publicKeyMultibase" in method:
        return _from_multibase(method["publicKeyMultibase"])
    jwk = method["publicKeyJwk"]
    if (jwk["kty"], jwk["crv"]) != ("OKP", "Ed25519") or len(public := unb64(jwk["x"])) != 32:
        raise ValueError("not an Ed25519 key")
    return public


def _from_multibase(text: str) -> bytes:
    raw = base58.b58decode(text[1:]) if _MULTIBASE.fullmatch(text) else b""
    if len(raw) != 34 or not raw.startswith(_ED25519):
        raise ValueError("not an Ed25519 key")
    return raw[2:]
