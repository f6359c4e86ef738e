"""did:key, did:web and DID documents. Functions here raise ValueError with the cause."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

import base58

from a2a_proxy.crypto.encoding import unb64
from a2a_proxy.wire.memo import memoized

MAX_LENGTH = 512
MAX_KEYS = 8  # each costs a verification before the caller has proved anything

_ED25519 = b"\xed\x01"
# These are the multicodec prefixes of secp256k1, BLS12-381 G1 and G2, X25519, P-256, P-384, P-521 and RSA.
_OTHER_TYPES = tuple(map(bytes.fromhex, ("e701", "ea01", "eb01", "ec01", "8024", "8124", "8224", "8524")))
_DID = re.compile(r"did:[a-z0-9]+(?::(?:[A-Za-z0-9._-]++|%[0-9A-Fa-f]{2})++)+")
_BASE58 = re.compile(rf"[1-9A-HJ-NP-Za-km-z]{{1,{MAX_LENGTH}}}")
_WEB = re.compile(r"did:web:([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?)(?:%3[Aa]([0-9]{1,5}))?(:.+)?")
_URL_SYNTAX = re.compile(r"^\.|[/\\?#%;\x00-\x1f\x7f]")
_NEEDLESS_ESCAPE = re.compile(r"%(?:2[DE]|3[0-9]|[46][1-9A-F]|[57][0-9A]|5F)", re.IGNORECASE)


def is_did(text: object) -> bool:
    return isinstance(text, str) and len(text) <= MAX_LENGTH and _has_syntax(text)


@memoized(1024)
def _has_syntax(text: str) -> bool:
    return _DID.fullmatch(text) is not None


def has_keys(did: str) -> bool:
    """Tells whether this is a did:key or a did:web. Any other DID can be called, but cannot sign."""
    return did.startswith(("did:key:", "did:web:"))


def multibase(public: bytes) -> str:
    return "z" + base58.b58encode(_ED25519 + public).decode()


def from_key(public: bytes) -> str:
    return "did:key:" + multibase(public)


@lru_cache(maxsize=4096)
def key_of(did: str) -> bytes:
    """Returns the public key that a did:key encodes."""
    if not did.startswith("did:key:"):
        raise ValueError("not a did:key")
    raw = _from_multibase(did.removeprefix("did:key:"))
    if len(raw) != 34 or not raw.startswith(_ED25519):
        raise ValueError("not an Ed25519 key")
    return raw[2:]


def spelled_keys(did: str) -> tuple[bytes, ...]:
    """Returns a did:key's Ed25519 key, or none if it spells a key of another type."""
    try:
        return (key_of(did),)
    except ValueError:
        raw = _from_multibase(did.removeprefix("did:key:"))
        if len(raw) >= 34 and raw.startswith(_OTHER_TYPES):
            return ()
        raise


def web_url(did: str) -> str:
    """Returns the URL of a did:web's document."""
    match = _WEB.fullmatch(did)
    if not match or not is_did(did) or int(match[2] or 0) > 65535:
        raise ValueError("not a well-formed did:web with a lower-case host")
    host, port, path = match.groups("")
    folder = "/".join(map(_path_segment, path.split(":")[1:])) or ".well-known"
    return f"https://{host}{port and f':{port}'}/{folder}/did.json"


def has_needless_escape(did: str) -> bool:
    """Tells whether a DID has needless percent-encoding.

    Such a DID is a second name for a document, which a `deny` list would not know.
    """
    return _NEEDLESS_ESCAPE.search(did) is not None


def document(did: str, public: bytes, endpoint: str, others: Iterable[bytes] = ()) -> dict[str, Any]:
    methods = [verification_method(did, key) for key in (public, *others)]
    ids = [method["id"] for method in methods]
    return {
        "@context": ["https://www.w3.org/ns/did/v1", "https://w3id.org/security/multikey/v1"],
        "id": did,
        "controller": did,
        "service": [{"id": f"{did}#agent", "type": "AgentService", "serviceEndpoint": endpoint}],
        "verificationMethod": methods,
        "authentication": ids,
        "assertionMethod": ids,
    }


def verification_method(did: str, public: bytes) -> dict[str, str]:
    key = multibase(public)
    return {"id": f"{did}#{key}", "type": "Multikey", "controller": did, "publicKeyMultibase": key}


def document_keys(did: str, doc: Any) -> tuple[bytes, ...]:
    """Returns the Ed25519 keys that may authenticate as `did`, of which there may be none."""
    if not isinstance(doc, dict) or doc.get("id") != did:
        raise ValueError("its document has another id")
    methods, listed = doc.get("verificationMethod") or [], doc.get("authentication")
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
    return tuple(keys[:MAX_KEYS])


def _method_id(method: Any) -> str:
    return name if isinstance(method, dict) and isinstance(name := method.get("id"), str) else "(none)"


def _method_key(method: Any) -> bytes:
    """Returns the Ed25519 key of a verification method.

    Bare bytes do not say which curve they are on, so only the method's `type` makes them a key.
    """
    if "publicKeyJwk" in method and "publicKeyMultibase" not in method:
        jwk = method["publicKeyJwk"]
        raw, is_ed25519 = unb64(jwk["x"]), (jwk["kty"], jwk["crv"]) == ("OKP", "Ed25519")
    else:
        has_multibase = "publicKeyMultibase" in method
        raw = _from_multibase(
            method["publicKeyMultibase"] if has_multibase else "z" + method["publicKeyBase58"]
        )
        if len(raw) == 34 and raw.startswith(_ED25519):
            return raw[2:]
        is_ed25519 = method["type"] in (
            "Ed25519VerificationKey2018",
            "Ed25519VerificationKey2020",
            "Multikey",
        )
    if not is_ed25519 or len(raw) != 32:
        raise ValueError("not an Ed25519 key")
    return raw


def _from_multibase(text: str) -> bytes:
    """Returns no bytes for what is not base58btc."""
    return base58.b58decode(text[1:]) if text[:1] == "z" and _BASE58.fullmatch(text, 1) else b""


def _path_segment(segment: str) -> str:
    decoded = unquote(segment, errors="strict")
    if _URL_SYNTAX.search(decoded):
        raise ValueError("not a well-formed did:web, since a segment of its path holds URL syntax")
    return quote(decoded, safe="!$&'()*+,=:@")
