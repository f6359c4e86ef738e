"""Checks the proofs inside a receipt, which show that the other side took part."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from a2a_proxy.crypto import chain, did, jws, proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import verifies
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.wire.caller_names import UNSIGNED
from a2a_proxy.wire.refusal import Reason, Refusal, quoted

# A receipt's field, the type of the JWS in it, and which claim says the same as which other field.
_OF_CALL = {"iss": "caller", "aud": "callee", "body": "request_hash"}
_PROOFS = {
    "call_proof": (proof.CALL, _OF_CALL),
    "redacted_proof": (proof.REDACTED, _OF_CALL),
    "answer_proof": (
        proof.ANSWER,
        {"iss": "callee", "call": "call", "status": "status", "body": "answer_hash"},
    ),
    "push_proof": (proof.PUSH, {"task": "task", "id": "push", "body": "push_hash"}),
    "seal_proof": (
        proof.SEAL,
        {
            "iss": "callee",
            "call": "call",
            "count": "events",
            "events": "events_hash",
            "status": "final_status",
        },
    ),
}


# The keys that somebody says a did:web has. They may be out of date, so they can show no signature false.
StatedKeys = Mapping[str, Collection[bytes]]
_NO_KEYS: StatedKeys = {}


class Signature(NamedTuple):
    field: str
    signer: str
    is_checked: bool  # False if its key is not known offline


def check(
    receipt: dict[str, Any], signer: Signer, tally: Counter[tuple[str, bool]], stated: StatedKeys = _NO_KEYS
) -> list[str]:
    """Returns the DIDs whose signatures no key at hand verifies. Raises ValueError with the cause.

    It counts each signature by whether it verified, and by its DID if only a stated key can verify it.
    """
    found = signatures(receipt, signer, stated)
    for _, issuer, is_checked in found:
        is_self_evident = is_checked and (issuer == signer.did or issuer.startswith("did:key:"))
        tally["" if is_self_evident else issuer, is_checked] += 1
    return [each.signer for each in found if not each.is_checked]


def signatures(receipt: dict[str, Any], signer: Signer, stated: StatedKeys) -> list[Signature]:
    """Verifies the signatures in a receipt that `signer` wrote. Raises ValueError with the cause."""
    found = []
    # A sender that rejected an answer may keep it, to show what was wrong.
    rejected = receipt.get("outcome") == Reason.RESPONSE_NOT_VERIFIED
    of_answer = () if rejected else ("answer_proof", "seal_proof")
    for field in ("call_proof", "redacted_proof", "envelope_text", "push_proof", *of_answer):
        if field not in receipt:
            continue
        try:
            found.append((_jws if field in _PROOFS else _envelope)(receipt, field, signer, stated))
        except ValueError as error:
            raise ValueError(f"its `{field}` does not verify: {error}") from None
    request = receipt.get("call_proof", receipt.get("envelope_text"))
    if request is not None and "call" in receipt and receipt["call"] != digest(str(request).encode()):
        raise ValueError("its `call` is not the hash of the signed call")
    call = call_claims(receipt)
    if "txn" in call and receipt.get("txn", call["txn"]) != call["txn"]:
        raise ValueError("its `txn` is not that of the signed call")
    if "user_chain" in receipt:
        try:
            found += _user_chain(receipt, call, signer, stated)
        except Refusal as refusal:
            raise ValueError(f"its {refusal.advice}") from None
    elif "chain" in call and receipt.get("action") == "a2a_send":
        raise ValueError("it lacks the chain that its signed call names")
    return found


def call_claims(receipt: dict[str, Any]) -> dict[str, Any]:
    """Returns the claims of the call's proof, if the receipt has that or its copy. Raises ValueError."""
    for field in ("call_proof", "redacted_proof"):
        if field in receipt:
            return jws.parse(str(receipt[field]), _PROOFS[field][0]).claims
    return {}


def _user_chain(
    receipt: dict[str, Any], call: dict[str, Any], signer: Signer, stated: StatedKeys
) -> Iterator[Signature]:
    """Checks a receipt's user chain.

    A receipt may name no user beside its chain, since a receiver need not believe the first signer.
    """
    carried = chain.parse(str(receipt["user_chain"]))
    if call:
        chain.check_call(carried, {"iss": None, "aud": None, **call})
        if type(call.get("iat")) not in (int, float) or call["iat"] - proof.SKEW_SECONDS >= carried.expires:
            raise ValueError("its `user_chain` had expired when the call was signed")
    said = {"user": carried.user, "via": list(carried.via), "txn": carried.txn, "callee": carried.audience}
    if _named_by_signature(receipt):
        said["caller"] = carried.signers[-1]
    for name, value in said.items():
        if receipt.get(name, value) != value:
            raise ValueError(f"its `{name}` is not that of its `user_chain`")
    for number, (link, issuer) in enumerate(zip(carried.links, carried.signers, strict=True), 1):
        ours = number == len(carried.links) and receipt.get("action") == "a2a_send"
        if key := _key(issuer, signer if ours else None):
            chain.verify_link(carried, number, [key])
        yield Signature("user_chain", issuer, bool(key) or link.signed_by(stated.get(issuer, ())))


def _jws(receipt: dict[str, Any], field: str, signer: Signer, stated: StatedKeys) -> Signature:
    typ, same = _PROOFS[field]
    signed = jws.parse(str(receipt[field]), typ)
    for claim, name in same.items():
        if name == "caller" and not _named_by_signature(receipt):
            continue
        if name in receipt and signed.claims.get(claim) != receipt[name]:
            raise ValueError(f"its `{claim}` is not the receipt's `{name}`")
    copy = receipt.get("redacted_proof")
    if field == "answer_proof" and copy is not None and not proof.answers_copy(signed.claims, str(copy)):
        raise ValueError("it is not the answer to its `redacted_proof`")
    ours = (same is _OF_CALL) == (receipt.get("action") == "a2a_send")
    issuer = signed.claims.get("iss", "")
    if field == "push_proof":  # It is always a peer's, behind a gateway too.
        if issuer != receipt.get("peer", receipt.get("callee")):
            raise ValueError("its `iss` is not the agent that was called")
        ours = False
    if (key := _key(issuer, signer if ours else None)) and not signed.signed_by([key]):
        raise ValueError(f"{quoted(issuer)} did not sign it")
    return Signature(field, issuer, bool(key) or signed.signed_by(stated.get(issuer, ())))


def _envelope(receipt: dict[str, Any], field: str, signer: Signer, stated: StatedKeys) -> Signature:
    text = str(receipt[field])
    said = orjson.loads(text)
    issuer = said.get("signer") if isinstance(said, dict) else None
    if _named_by_signature(receipt) and issuer != receipt.get("caller", issuer):
        raise ValueError("its signer is not the receipt's `caller`")
    key = _key(issuer, signer if receipt.get("action") == "a2a_send" else None)
    keys = [key] if key else stated.get(str(issuer), ())
    is_checked = bool(keys) and verifies(
        keys, text.encode(), bytes.fromhex(str(receipt.get("envelope_signature")))
    )
    if key and not is_checked:
        raise ValueError(f"{quoted(issuer)} did not sign it")
    return Signature(field, str(issuer), is_checked)


def _named_by_signature(receipt: dict[str, Any]) -> bool:
    """Tells whether a signature named the receipt's caller.

    An agent that accepts no signature names the caller otherwise, even if the call is signed.
    """
    return receipt.get("action") == "a2a_send" or receipt.get("method") not in UNSIGNED


def _key(issuer: object, own: Signer | None) -> bytes | None:
    """Returns the signer's key, or None for another party's did:web, whose past keys cannot be looked up."""
    if not isinstance(issuer, str) or not did.has_keys(issuer):
        raise ValueError("it names no signer")
    if issuer.startswith("did:key:"):
        return did.key_of(issuer)
    return own.public if own and own.did == issuer else None
