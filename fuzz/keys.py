"""Key links and key sets. An input is tried as a link, as claims that a key has signed, and as a JWKS.

No link but the signed one verifies, and none for another's key. A key set gives no secret and no private key.
"""

import json
from collections.abc import Iterator
from contextlib import suppress

from a2a_proxy.crypto import did, jwks, key_links
from a2a_proxy.crypto.encoding import b64
from a2a_proxy.crypto.keys import Identity, Key
from fuzz.jws import ALICE

WEB, NEXT = Identity("did:web:example.com", ALICE.key), Key(bytes([1]) * 32)
LINK = key_links.sign(WEB, NEXT)


def seeds() -> Iterator[bytes]:
    yield LINK.encode()
    yield json.dumps({"iss": WEB.did, "key": WEB.key.multibase, "other": NEXT.multibase}).encode()
    signing = {"kty": "OKP", "crv": "Ed25519", "x": b64(WEB.key.public), "d": b64(bytes(32)), "kid": "a"}
    rsa = {"kty": "RSA", "n": b64(b"\xc1" * 256), "e": "AQAB", "use": "jwt-svid", "key_ops": ["verify"]}
    yield json.dumps({"keys": [signing, rsa, {"kty": "oct", "k": "AA"}]}).encode()


def check(data: bytes) -> None:
    token = data.decode(errors="surrogateescape")
    assert bool(_verified(token)) == (token == LINK)
    text = f"{LINK.partition('.')[0]}.{b64(data)}"
    if link := _verified(f"{text}.{b64(WEB.key.sign(text.encode()))}"):
        assert link.key == WEB.key.multibase and link.did.startswith("did:web:") and did.is_did(link.did)
        assert did.multibase(did.key_of(f"did:key:{link.other}")) == link.other
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        return
    for each in jwks.signing_keys(document):
        assert not (each.key.is_private or each.suits("HS256"))
        assert each.suits("RS256") + each.suits("ES256") + each.suits("EdDSA") <= 1


def _verified(token: str) -> key_links.KeyLink | None:
    with suppress(ValueError):
        return key_links.verified(token)
