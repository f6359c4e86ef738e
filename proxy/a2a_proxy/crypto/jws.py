"""Compact EdDSA JWSs with one fixed header for each type.

Nothing is negotiated, so this is a signature over two base64 strings. joserfc checks the result in the tests.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import orjson
from msgspec import Struct

from a2a_proxy.crypto.encoding import b64, unb64
from a2a_proxy.crypto.keys import Key, verifies

MAX_LENGTH = 16 * 1024


class Unverified(Struct):
    """A well-formed JWS whose signature is yet to be checked, since its claims name the key."""

    token: str
    claims: dict[str, Any]
    signature: bytes

    def signed_by(self, public_keys: Iterable[bytes]) -> bool:
        return verifies(public_keys, self.token.rpartition(".")[0].encode(), self.signature)


def sign(key: Key, typ: str, claims: dict[str, Any]) -> str:
    text = f"{_header(typ)}.{b64(orjson.dumps(claims))}"
    return f"{text}.{b64(key.sign(text.encode()))}"


def parse(token: str, typ: str) -> Unverified:
    """Raises ValueError with the cause."""
    try:
        if len(token) > MAX_LENGTH:
            raise ValueError
        header, payload, signature = token.split(".")
        ours = header == _header(typ) or _is_header(orjson.loads(unb64(header)), typ)
        parsed = Unverified(token, orjson.loads(unb64(payload)), unb64(signature))
    except ValueError:
        raise ValueError("it is not a compact JWS") from None
    if not ours:
        raise ValueError(f'its header must be {{"alg":"EdDSA","typ":"{typ}"}}')
    if not isinstance(parsed.claims, dict):
        raise ValueError("its claims are not an object")
    return parsed


def _is_header(header: Any, typ: str) -> bool:
    """Allows other writers' key order and spacing, and a `kid`, which is ignored."""
    return isinstance(header, dict) and {**header, "kid": ""} == {"alg": "EdDSA", "typ": typ, "kid": ""}


@cache
def _header(typ: str) -> str:
    return b64(orjson.dumps({"alg": "EdDSA", "typ": typ}))
