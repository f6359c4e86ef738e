"""Proofs. An input is tried as a token, and as claims that a caller has signed.

No token but the signed one verifies, and claims are accepted only if they are fresh and name this request.
"""

import json
from collections.abc import Iterator

from a2a_proxy.crypto import jws, proof
from a2a_proxy.crypto.encoding import b64
from a2a_proxy.crypto.keys import Identity, Key
from a2a_proxy.wire.refusal import Refusal

_KEY = Key(bytes(32))
ALICE, AUDIENCE, NOW = Identity(_KEY.did, _KEY), "did:web:hotels.example", 2e9
COVERED = proof.Covered(target="GET /tasks/t1", ver="1.0", ext="", body="hash")
CLAIMS = {"iss": ALICE.did, "aud": AUDIENCE, "iat": int(NOW), "jti": "once", "sub": "user", **COVERED}
TOKEN = jws.sign(_KEY, proof.CALL, CLAIMS)


def seeds() -> Iterator[bytes]:
    yield from (
        TOKEN.encode(),
        json.dumps(CLAIMS).encode(),
        b'{"typ":"trust-call+jwt","alg":"EdDSA","kid":"k"}',
    )


def check(data: bytes) -> None:
    header, payload, _ = TOKEN.split(".")
    token = data.decode(errors="surrogateescape")  # as aiohttp gives a header
    assert _accepted(token) == (token == TOKEN)
    if _accepted(_signed(f"{header}.{b64(data)}")):
        claims = json.loads(data)
        assert claims.items() >= {"aud": AUDIENCE, **COVERED}.items()
        assert NOW - 60 <= claims["iat"] <= NOW + 30
        assert all(claims[name].encode() for name in ("iss", "jti"))
    if _accepted(_signed(f"{b64(data)}.{payload}")):
        assert json.loads(data).items() >= {"alg": "EdDSA", "typ": proof.CALL}.items()


def _signed(text: str) -> str:
    return f"{text}.{b64(_KEY.sign(text.encode()))}"


def _accepted(token: str) -> bool:
    try:
        proof.verify_call(proof.read_call(token, AUDIENCE, COVERED, NOW), [_KEY.public])
    except Refusal as refusal:
        assert refusal.status == 401 and refusal.advice.isprintable()
        return False
    return True
