"""The published vectors are what we write today, and are what the docs say by another library's account."""

import json
from base64 import urlsafe_b64encode
from hashlib import sha256

import pytest
from joserfc import jws
from joserfc.jwk import OKPKey

from a2a_proxy.crypto.did import key_of
from tests.crypto.published import build
from tests.crypto.vectors import each, load
from tests.receipts.sample import verified

pytestmark = pytest.mark.filterwarnings("ignore:EdDSA is deprecated")

VECTORS = load("proof")
CALLER, AGENT = (VECTORS["keys"][name]["did"] for name in ("caller", "agent"))


def encoded(data):
    return urlsafe_b64encode(data).decode().rstrip("=")


def h(text):
    return encoded(sha256(text.encode()).digest())


def claims(token, kind, signer):
    key = OKPKey.import_key({"kty": "OKP", "crv": "Ed25519", "x": encoded(key_of(signer))})
    signed = jws.deserialize_compact(token, key, algorithms=["EdDSA"])
    assert signed.protected == {"alg": "EdDSA", "typ": f"trust-{kind}+jwt"}
    said = json.loads(signed.payload)
    assert said["iss"] == signer
    return said


def test_the_vectors_are_current():
    assert json.loads(build()) == VECTORS, (
        "if the format was meant to change: python -m tests.crypto.published"
    )


@each(VECTORS["cases"])
def test_joserfc_verifies_each_exchange(case):
    call = claims(case["call_proof"], "call", CALLER)
    assert (call["aud"], call["body"]) == (AGENT, h(case["request_body"]))
    answer = claims(case["answer_proof"], "answer", AGENT)
    assert answer["call"] == case["call"] == h(case["call_proof"])
    assert answer.get("body") == (case["answer_body"] and h(case["answer_body"]))
    assert (answer["status"], answer.get("refusal")) == (case["status"], case.get("refusal"))
    if "events" in case:
        link = sha256(case["call"].encode()).digest()
        for event, published in zip(case["events"], case["links"], strict=True):
            link = sha256(link + sha256(event.encode()).digest()).digest()
            assert encoded(link) == published
        seal = claims(case["seal_proof"], "seal", AGENT)
        assert (seal["call"], seal["count"], seal["events"]) == (case["call"], 2, encoded(link))
        details = h(case["final_details"]) if "final_details" in case else None
        assert (seal.get("status"), seal.get("details")) == (case.get("final_status"), details)
    if case["name"] == "redacted":
        assert answer["redacted"] == h(call["redacted"])
        assert claims(call.pop("redacted"), "redacted", CALLER) == call | {"target": "GET /tasks/t1?"}


def test_joserfc_verifies_the_export_and_so_do_we():
    _, chain, *receipts, manifest = VECTORS["export"]
    expected = claims(json.loads(chain)["checkpoint"], "checkpoint", AGENT)["head"]
    for line in receipts:
        assert h(line) == expected
        expected = json.loads(line)["prev"]
    assert expected == ""
    (signature,) = json.loads(manifest)["signatures"]
    assert claims(signature, "manifest", AGENT)["manifest"] == h(manifest.split(',"signatures":')[0] + "}")
    assert verified([line.encode() for line in VECTORS["export"]], [AGENT]).proofs == {True: 4}
