import json

import pytest

from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import b64, digest
from a2a_proxy.wire.refusal import Refusal
from tests.receipts.sample import HOTELS, STRANGER, TRAVEL

NOW = 1_767_225_600
COVERED = {"target": "GET /tasks/1", "ver": "1.0", "ext": "", "body": digest(b"")}
CLAIMS = {"iss": TRAVEL.did, "aud": HOTELS.did, "iat": NOW, "jti": "1", **COVERED}
HEADER = {"alg": "EdDSA", "typ": proof.CALL}


def token(claims=CLAIMS, header=HEADER, signer=TRAVEL):
    """As another implementation might write it: with spaces."""
    text = ".".join(b64((p if isinstance(p, str) else json.dumps(p)).encode()) for p in (header, claims))
    return f"{text}.{b64(signer.key.sign(text.encode()))}"


def check(text, now=NOW):
    read = proof.read_call(text, HOTELS.did, COVERED, now)
    proof.verify_call(read, [TRAVEL.key.public])
    return read.claims


def test_a_call_is_fresh_for_a_minute_and_from_half_a_minute_ahead():
    signed = proof.sign_call(TRAVEL, HOTELS.did, COVERED, NOW, "scope")
    assert check(signed, NOW - 30)["sub"] == check(signed, NOW + 60)["sub"] == "scope"
    for now in NOW - 31, NOW + 61:
        with pytest.raises(Refusal, match="SIGNATURE_EXPIRED"):
            check(signed, now)


def test_a_redacted_copy_must_be_the_callers_own_and_of_this_call():
    def with_copy(claims=CLAIMS, typ=proof.REDACTED, **options):
        return token(CLAIMS | {"redacted": token(claims, HEADER | {"typ": typ}, **options)})

    assert check(with_copy())["jti"] == "1"
    for text in (
        with_copy(signer=STRANGER),
        with_copy(typ=proof.CALL),
        with_copy(CLAIMS | {"body": digest(b"other")}),
        with_copy(CLAIMS | {"target": "GET /tasks/1?key=kept"}),
        token(CLAIMS | {"redacted": 7}),
    ):
        with pytest.raises(Refusal, match=r"SIGNATURE_INVALID.*`redacted`"):
            check(text)


def test_a_redacted_copy_is_no_proof_of_a_call():
    copy = proof.redacted_copy(proof.sign_call(TRAVEL, HOTELS.did, COVERED, NOW, redact=True))
    with pytest.raises(Refusal, match="its header must be"):
        check(copy)


def test_a_seal_binds_the_final_status_only_if_it_names_one():
    events, failed = proof.EventChain("call").claims(), proof.status_claims(13, b"why")

    def verify(sealed, arrived):
        seal = proof.sign_reply(HOTELS, proof.SEAL, events | sealed, NOW)
        return proof.verify_seal(seal, HOTELS.did, [HOTELS.key.public], events | arrived)

    assert verify(failed, failed)["status"] == 13 and "status" not in verify({}, failed)
    for arrived in (
        proof.status_claims(0, b""),
        proof.status_claims(5, b"why"),
        proof.status_claims(13, b""),
    ):
        with pytest.raises(Refusal, match="final status"):
            verify(failed, arrived)


def test_another_writers_header_is_accepted():
    assert check(token(header={"typ": proof.CALL, "kid": "k", "alg": "EdDSA"})) == CLAIMS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (token(header=HEADER | {"alg": "none"}), "its header must be"),
        (token(header=HEADER | {"alg": "HS256"}), "its header must be"),
        (token(header=HEADER | {"typ": proof.ANSWER}), "its header must be"),
        (token(header=HEADER | {"crit": ["b64"]}), "its header must be"),
        (token(CLAIMS | {"aud": STRANGER.did}), "WRONG_AUDIENCE"),
        (token(signer=STRANGER), "not signed by"),
        (token([]), "not an object"),
        (token(CLAIMS | {"pad": "x" * 20_000}), "not a compact JWS"),
        *((token(CLAIMS | {name: "other"}), f"its `{name}` is not this request's") for name in COVERED),
    ],
    ids=lambda value: value[:24],
)
def test_a_wrong_proof_is_refused_with_its_reason(text, cause):
    with pytest.raises(Refusal, match=cause):
        check(text)


@pytest.mark.parametrize("name", [*CLAIMS, "sub"])
def test_junk_in_any_claim_is_refused(name):
    for junk in "null", "true", "{}", "1e308", "9" * 400, f'"{"x" * 600}"', "[" * 1020 + "]" * 1020:
        with pytest.raises(Refusal):
            check(token(json.dumps(CLAIMS | {name: "?"}).replace('"?"', junk)))


def test_a_re_encoded_signature_is_refused():
    signed = next(text for n in range(99) if "-" in (text := token(CLAIMS | {"jti": str(n)}))[-86:])
    spare_bits = signed[:-1] + chr(ord(signed[-1]) + 1)
    other_alphabet = signed[:-86] + signed[-86:].replace("-", "+")
    assert check(signed)
    for respelt in spare_bits, other_alphabet, signed + "==", signed + "\n", signed + "é", signed + ".":
        with pytest.raises(Refusal, match="not a compact JWS"):
            check(respelt)


def test_an_answer_verifies_only_as_what_arrived():
    def verify(expected, typ=proof.ANSWER, signer=HOTELS):
        return proof.verify_reply(signed, typ, signer.did, [signer.key.public], expected)

    claims = proof.answer_claims("call", 200, digest(b"{}"))
    signed = proof.sign_reply(HOTELS, proof.ANSWER, claims, NOW)
    assert verify(claims) == claims | {"iss": HOTELS.did, "iat": NOW}
    for wrong in (
        {"expected": claims | {"call": "other"}},
        {"expected": claims | {"status": 500}},
        {"expected": claims | {"body": digest(b"[]")}},
        {"expected": claims | {"refusal": "REPLAYED"}},
        {"expected": proof.answer_claims("call", 200, None)},
        {"expected": claims, "typ": proof.SEAL},
        {"expected": claims, "signer": STRANGER},
    ):
        with pytest.raises(Refusal, match="RESPONSE_NOT_VERIFIED"):
            verify(**wrong)
