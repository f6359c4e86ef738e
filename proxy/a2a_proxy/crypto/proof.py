"""The proofs of a call, its answer, a stream's seal and a push notification. docs/proof.md specifies them."""

import re
import secrets
from collections.abc import Collection, Iterable
from hashlib import sha256
from typing import Any, NotRequired, TypedDict

from a2a_proxy.crypto import jws
from a2a_proxy.crypto.did import is_did
from a2a_proxy.crypto.encoding import b64, digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.wire.refusal import Reason, Refusal, quoted

CALL = "trust-call+jwt"
ANSWER = "trust-answer+jwt"
SEAL = "trust-seal+jwt"
REDACTED = "trust-redacted+jwt"
PUSH = "trust-push+jwt"

FRESH_SECONDS = 60
SKEW_SECONDS = 30

_TXN = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Covered(TypedDict):
    """The claims that tie a proof to one request."""

    target: str
    ver: str
    ext: str
    body: str
    upgrade: NotRequired[str]  # on `protocol: http`: "websocket" for a handshake, and else ""


def new_txn() -> str:
    """Returns the name of a new tree of calls."""
    return secrets.token_hex(16)


def is_txn(text: object) -> bool:
    return isinstance(text, str) and _TXN.fullmatch(text) is not None


def sign_call(
    sender: Identity,
    audience: str,
    covered: Covered,
    now: float,
    sub: str = "",
    redact: bool = False,
    *,
    txn: str = "",
    chain: str = "",
) -> str:
    """Returns a call's proof.

    With `redact`, the proof holds a signed copy of itself without the query, for receipts to keep.

    `chain` is the hash of the call's `Trust-Chain`.
    """
    claims = {"iss": sender.did, "aud": audience, "iat": int(now), "jti": secrets.token_hex(16), **covered}
    if sub:
        claims["sub"] = sub
    if txn:
        claims["txn"] = txn
    if chain:
        claims["chain"] = chain
    if redact:
        claims["redacted"] = jws.sign(sender.key, REDACTED, _redacted(claims))
    return jws.sign(sender.key, CALL, claims)


def read_call(token: str, audience: str, covered: Covered, now: float) -> jws.Unverified:
    """Makes every check that needs no key, so that a stale or misdirected proof causes no DID resolution."""
    try:
        proof = jws.parse(token, CALL)
    except ValueError as error:
        raise _invalid(str(error)) from None
    claims = proof.claims
    jti, sub = claims.get("jti"), claims.get("sub", "")
    if not is_did(claims.get("iss")) or type(claims.get("iat")) not in (int, float):
        raise _invalid("it needs a DID in `iss` and seconds in `iat`")
    if not (isinstance(jti, str) and 0 < len(jti) <= 256 and isinstance(sub, str) and len(sub) <= 256):
        raise _invalid("`jti` is needed, and it and `sub` are text of at most 256 characters")
    if "txn" in claims and not is_txn(claims["txn"]):
        raise _invalid("its `txn` is not 1 to 64 letters, digits, `-` and `_`")
    if (aud := claims.get("aud")) != audience:
        named = quoted(aud) if isinstance(aud, str) else "no single DID"
        raise Refusal(Reason.WRONG_AUDIENCE, f"the proof is for {named}; sign it for {audience}")
    _check_fresh(claims["iat"], now)
    if covered.items() <= claims.items():
        return proof
    for name, value in covered.items():
        if name == "upgrade" and claims.get(name, value) != value:  # A signer may leave this one out.
            raise _invalid(
                "its `upgrade` is not this request's; what is in between must pass `Upgrade` as it is"
            )
        if name != "upgrade" and claims.get(name) != value:
            raise _invalid(f"its `{name}` is not this request's")
    return proof


def verify_call(proof: jws.Unverified, keys: Collection[bytes]) -> None:
    """Raises SIGNATURE_INVALID unless one of the keys signed the proof, and any redacted copy in it."""
    claims = proof.claims
    if not proof.signed_by(keys):
        raise _invalid(f"it was not signed by {claims['iss']}")
    if "redacted" in claims:
        try:
            copy = jws.parse(str(claims["redacted"]), REDACTED)
        except ValueError as error:
            raise _invalid(f"its `redacted` claim is unusable: {error}") from None
        if copy.claims != _redacted(claims) or not copy.signed_by(keys):
            raise _invalid("its `redacted` claim is not a signed copy of it without the query")


def _check_fresh(signed_at: float, now: float) -> None:
    if not -SKEW_SECONDS <= now - signed_at <= FRESH_SECONDS:
        raise Refusal(
            Reason.SIGNATURE_EXPIRED, f"a proof lasts {FRESH_SECONDS} s; sign afresh and check both clocks"
        )


def push_claims(task: str, url: str, body_hash: str) -> dict[str, str]:
    """Returns the claims that tie a proof to one notification. A URL may be a secret, so it is hashed."""
    return {"task": task, "url": digest(url.encode()), "body": body_hash}


def sign_push(agent: Identity, notification_id: str, claims: dict[str, str], now: float) -> str:
    return sign_reply(agent, PUSH, {"id": notification_id, **claims}, now)


def read_push(token: str, signer: str, expected: dict[str, str], now: float) -> jws.Unverified:
    """Makes every check of a notification's proof that needs no key. Raises Refusal."""
    try:
        proof = jws.parse(token, PUSH)
    except ValueError as error:
        raise _invalid(str(error)) from None
    claims = proof.claims
    if not is_txn(claims.get("id")) or type(claims.get("iat")) not in (int, float):
        raise _invalid("it needs 1 to 64 letters, digits, `-` and `_` in `id`, and seconds in `iat`")
    if claims.get("iss") != signer:
        raise _invalid("its `iss` is not the agent that was given this URL")
    _check_fresh(claims["iat"], now)
    for name, value in expected.items():
        if claims.get(name) != value:
            raise _invalid(f"its `{name}` is not this notification's")
    return proof


def verify_push(proof: jws.Unverified, keys: Collection[bytes]) -> None:
    """Raises SIGNATURE_INVALID unless one of the keys signed the proof."""
    if not proof.signed_by(keys):
        raise _invalid(f"it was not signed by {proof.claims['iss']}")


def redacted_copy(token: str) -> str | None:
    """Returns the copy without the query that a verified call proof holds, if it has one."""
    return jws.parse(token, CALL).claims.get("redacted")


def answers_copy(answer: dict[str, Any], copy: str) -> bool:
    """Tells whether an answer's claims name this redacted copy of a call."""
    return bool(answer.get("redacted") == digest(copy.encode()))


def _redacted(claims: dict[str, Any]) -> dict[str, Any]:
    path, mark, _ = claims["target"].partition("?")
    return {name: value for name, value in claims.items() if name != "redacted"} | {"target": path + mark}


def answer_claims(call: str, status: int, body: str | None) -> dict[str, Any]:
    """Returns the claims of an answer's proof. `body` is None when a stream opens."""
    return (
        {"call": call, "status": status} if body is None else {"call": call, "status": status, "body": body}
    )


def sign_reply(agent: Identity, typ: str, claims: dict[str, Any], now: float) -> str:
    """Signs an answer or a seal."""
    return jws.sign(agent.key, typ, {"iss": agent.did, "iat": int(now), **claims})


def verify_reply(
    token: str, typ: str, signer: str, keys: Iterable[bytes], expected: dict[str, Any]
) -> dict[str, Any]:
    """Checks an answer or a seal against what arrived, and returns its claims."""
    what = "answer" if typ == ANSWER else "seal"
    try:
        proof = jws.parse(token, typ)
    except ValueError as error:
        raise unverified(f"the {what}'s proof is unusable: {error}") from None
    if not proof.signed_by(keys):
        raise unverified(f"the {what} was not signed by {signer}")
    for name, value in {"iss": signer, "body": None, **expected}.items():
        if proof.claims.get(name) != value:
            raise unverified(f"the {what}'s signed `{name}` differs from what arrived")
    return proof.claims


def status_claims(status: int, details: bytes) -> dict[str, Any]:
    """Returns what a seal says of the gRPC status that ends its stream."""
    return {"status": status, "details": digest(details)} if status else {"status": status}


def verify_seal(token: str, signer: str, keys: Iterable[bytes], expected: dict[str, Any]) -> dict[str, Any]:
    """Checks a seal against what arrived, and returns its claims. A seal need not cover the final status."""
    of_status = {name: expected.get(name) for name in ("status", "details")}
    claims = verify_reply(
        token, SEAL, signer, keys, {k: v for k, v in expected.items() if k not in of_status}
    )
    if "status" in claims and any(claims.get(name) != value for name, value in of_status.items()):
        raise unverified("the stream's final status differs from the one in its seal")
    return claims


class EventChain:
    """The running hash of a stream's events."""

    __slots__ = ("_call", "_link", "count")

    def __init__(self, call: str) -> None:
        self._call = call
        self._link = sha256(call.encode()).digest()
        self.count = 0

    def add(self, data: bytes) -> None:
        self._link = sha256(self._link + sha256(data).digest()).digest()
        self.count += 1

    def claims(self) -> dict[str, Any]:
        return {"call": self._call, "count": self.count, "events": b64(self._link)}


def unverified(cause: str) -> Refusal:
    return Refusal(Reason.RESPONSE_NOT_VERIFIED, f"{cause}. The agent may have acted on the call")


def _invalid(cause: str) -> Refusal:
    return Refusal(Reason.SIGNATURE_INVALID, f"Trust-Proof does not verify: {cause}")
