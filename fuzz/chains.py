"""Chains. An input is tried as the header, and as the claims of a first and a second link that were signed.

No header but the signed one verifies. What is accepted fits in headers, and a later link widens nothing.
"""

import json
from collections.abc import Iterator

from a2a_proxy.crypto import chain
from a2a_proxy.crypto.encoding import b64, digest
from a2a_proxy.wire.refusal import Refusal
from fuzz.jws import ALICE, NOW

USER = "jwt:https://login.example#alice"
ONE = chain.start(
    ALICE, ALICE.did, USER, txn="t", expires=NOW + 60, now=NOW, scope="ab", claims={"c": 1}, actors=["portal"]
)
TWO = chain.extend(ONE, ALICE, ALICE.did, now=NOW, scope="a")


def seeds() -> Iterator[bytes]:
    yield TWO.text.encode()
    yield from (json.dumps(link.claims).encode() for link in TWO.links)


def check(data: bytes) -> None:
    header = data.decode(errors="surrogateescape")  # as aiohttp gives it
    assert bool(_accepted(header)) == (header in (ONE.text, TWO.text))
    text = f"{ONE.text.partition('.')[0]}.{b64(data)}"
    link = f"{text}.{b64(ALICE.key.sign(text.encode()))}"
    if first := _accepted(link):
        told = "".join((first.user, *first.via, *first.scope))
        assert told.isascii() and told.isprintable() and first.user.startswith("jwt:")
        assert "," not in "".join(first.via) and first.expires > NOW
    if second := _accepted(f"{ONE.text},{link}"):
        assert (second.user, second.claims, second.via) == (USER, ONE.claims, TWO.via)
        assert set(second.scope) <= set(ONE.scope) and NOW < second.expires <= ONE.expires


def _accepted(header: str) -> chain.UserChain | None:
    """The call's proof names whatever arrived, as that of a dishonest last hop would."""
    call = {"iss": ALICE.did, "aud": ALICE.did, "txn": "t", "chain": digest(header.encode(errors="replace"))}
    try:
        if read := chain.read(header, call, NOW):
            for number, signer in enumerate(read.signers, 1):
                chain.verify_link(read, number, [ALICE.key.public] if signer == ALICE.did else [])
    except Refusal as refusal:
        assert refusal.reason == "USER_INVALID" and refusal.advice.isprintable()
        return None
    return read
