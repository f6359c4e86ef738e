"""Key links: one key's signed statement that another key belongs to the same did:web.

docs/formats.md specifies them.
"""

from typing import NamedTuple

from a2a_proxy.crypto import did, jws
from a2a_proxy.crypto.keys import Identity, Key

KEY_LINK = "trust-key-link-v1+jwt"


class KeyLink(NamedTuple):
    did: str
    key: str  # This one signed. Both are in multibase.
    other: str


def sign(signer: Identity, other: Key) -> str:
    claims = {"iss": signer.did, "key": signer.key.multibase, "other": other.multibase}
    return jws.sign(signer.key, KEY_LINK, claims)


def verified(token: str) -> KeyLink:
    """Raises ValueError with the cause."""
    signed = jws.parse(token, KEY_LINK)
    link = KeyLink(*(str(signed.claims.get(name)) for name in ("iss", "key", "other")))
    did.web_url(link.did)
    did.key_of(f"did:key:{link.other}")
    if not signed.signed_by([did.key_of(f"did:key:{link.key}")]):
        raise ValueError("it was changed, or its `key` did not sign it")
    return link
