"""The stored form of receipts and checkpoints. docs/formats.md specifies it."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from a2a_proxy.crypto import did, jws
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.store.base import Entry, Lane, Position

VERSION = 1
CHECKPOINT = "trust-checkpoint+jwt"

MAX_NUMBER = 2**53
START = Position(0, 0)


class Signer(NamedTuple):
    """A DID and its key. A did:key spells the key out; for a did:web it is only the signer's word."""

    did: str
    key: str  # multibase

    @classmethod
    def of(cls, identity: Identity) -> "Signer":
        return cls(identity.did, identity.key.multibase)

    @property
    def public(self) -> bytes:
        return did.key_of(f"did:key:{self.key}")

    def is_among(self, names: Collection[str]) -> bool:
        """Tells whether one of the names is this signer's.

        A name is the DID, the DID with `#` and the key, or the key's own did:key.
        """
        return self.did in names or self.is_pinned(names)

    def is_pinned(self, names: Collection[str]) -> bool:
        """Tells whether a name spells out its key."""
        return f"{self.did}#{self.key}" in names or f"did:key:{self.key}" in names

    def __str__(self) -> str:
        return self.did if self.did.startswith("did:key:") else f"{self.did}#{self.key}"


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A signer's word that receipt `seq` of a chain has the hash `head`, which covers all before it."""

    signer: Signer
    chain: str
    lane: Lane
    seq: int
    at: int
    head: str

    @classmethod
    def verified(cls, token: object) -> "Checkpoint":
        """Raises ValueError with the cause."""
        signer, claims = verified(token, CHECKPOINT)
        chain, lane, seq, at, head = (claims.get(name) for name in ("chain", "lane", "seq", "at", "head"))
        if not (isinstance(chain, str) and chain.isascii() and chain.isalnum() and isinstance(head, str)):
            raise ValueError("it needs `chain` and `head`")
        if lane != "admitted" and lane != "refused":
            raise ValueError("its `lane` is unknown")
        if not (type(seq) is int and type(at) is int and seq > 0):
            raise ValueError("it needs whole numbers in `seq` and `at`")
        return cls(signer, chain, lane, seq, at, head)


def dumps(value: object) -> bytes:
    """Writes compact ASCII JSON, which has no line break and no control character."""
    line = orjson.dumps(value)
    return line if line.isascii() else json.dumps(value, separators=(",", ":")).encode()


def receipt_line(chain: str, position: Position, prev: str, fields: bytes) -> bytes:
    """Returns a receipt's stored line. `fields` is a `Receipt` as `dumps` wrote it."""
    layout = b'{"type":"receipt","v":%d,"chain":"%b","seq":%d,"at":%d,"prev":"%b",%b'
    return layout % (VERSION, chain.encode(), position.seq, position.at, prev.encode(), fields[1:])


def read_entry(chain: str, entry: Entry) -> dict[str, Any]:
    """Parses a stored receipt. A damaged entry is shown as such, so that it hides none of the others."""
    try:
        receipt = orjson.loads(entry.line)
    except ValueError:
        receipt = None
    return (receipt if isinstance(receipt, dict) else {"outcome": "DAMAGED"}) | {
        "chain": chain,
        "seq": entry.position.seq,
        "at": entry.position.at,
    }


def sign(signer: Identity, typ: str, claims: dict[str, Any]) -> str:
    """Signs claims as a JWS.

    The key is named beside the DID, so that a did:web's signature can be checked offline.
    """
    return jws.sign(signer.key, typ, {"iss": signer.did, "key": Signer.of(signer).key, **claims})


def verified(token: object, typ: str) -> tuple[Signer, dict[str, Any]]:
    """Checks what `sign` made. Raises ValueError with the cause."""
    signed = jws.parse(token if isinstance(token, str) else "", typ)
    signer = Signer(signed.claims.get("iss", ""), signed.claims.get("key", ""))
    if not (did.is_did(signer.did) and isinstance(signer.key, str)):
        raise ValueError("it needs a DID in `iss` and a key in `key`")
    if not (signer.did.startswith("did:web:") or signer.did == f"did:key:{signer.key}"):
        raise ValueError(f"its `key` is not that of {signer.did}")
    if not signed.signed_by([signer.public]):
        raise ValueError(f"it was changed, or {signer.did} did not sign it")
    return signer, signed.claims


def iso(at: object) -> str:
    """Formats Unix milliseconds as an ISO 8601 time in UTC."""
    if not isinstance(at, int) or not 0 <= at < 253_402_300_800_000:  # the year 10000
        return "?"
    return f"{datetime.fromtimestamp(at // 1000, UTC):%Y-%m-%dT%H:%M:%S}.{at % 1000:03}Z"
