import json

import pytest

from a2a_proxy.crypto import did, envelope, jsjson
from a2a_proxy.crypto.keys import Identity, Key
from a2a_proxy.wire.refusal import Reason, Refusal
from tests.crypto.vectors import JUNK, each, load

VECTORS = load("sender-identity")
CONTROL = VECTORS["cases"][0]


def check(sent, parts, at_ms):
    read = envelope.read(sent, sent.get("messageId"), at_ms / 1000, 300)
    keys = [did.key_of(read.did)] if did.has_keys(read.did) else []
    return envelope.verify(read, envelope.parts_digest(json.loads(parts)), keys)


@each(VECTORS["cases"])
def test_we_sign_and_accept_what_the_reference_signs(case):
    parts, sender = json.loads(case["partsWire"]), Identity(case["did"], Key.parse(case["seedHex"]))
    assert jsjson.stringify(parts) == case["partsHashed"].encode()
    assert envelope.parts_digest(parts) == case["partsDigest"]
    signed = envelope.sign(sender, case["messageId"], case["partsDigest"], case["timestamp"])
    assert envelope.to_json(signed) == case["envelope"]
    assert check(case["envelope"], case["partsWire"], case["timestamp"]) == case["signingInput"].encode()


@each(VECTORS["verdictCases"])
def test_verdicts(case):
    arguments = json.loads(case["envelopeWire"]), case["partsWire"], case["verifyAtMs"]
    if case["reference"]["signatureValid"] and not case.get("referenceIsLax"):
        assert check(*arguments)
        return
    stale = case["name"].startswith(("age-", "future-"))
    with pytest.raises(Refusal, match=Reason.SIGNATURE_EXPIRED if stale else Reason.SIGNATURE_INVALID):
        check(*arguments)


def test_an_envelope_belongs_to_one_message():
    with pytest.raises(Refusal, match="`messageId` is not the message's"):
        envelope.read(CONTROL["envelope"], "other", CONTROL["timestamp"] / 1000, 300)


def test_a_respelt_envelope_has_the_same_replay_key():
    sent = CONTROL["envelope"]
    respelt = sent | {"signature": sent["signature"].upper(), "timestamp": float(sent["timestamp"])}
    assert check(respelt, CONTROL["partsWire"], sent["timestamp"]) == CONTROL["signingInput"].encode()


def test_the_sentinel_cannot_be_taken_off():
    sender, at = Identity(CONTROL["did"], Key.parse(CONTROL["seedHex"])), CONTROL["timestamp"]
    signed = envelope.sign(sender, "m", CONTROL["partsDigest"], at + 0.5)
    assert signed.marked
    assert check(envelope.to_json(signed), CONTROL["partsWire"], at).endswith(b".5}")
    with pytest.raises(Refusal, match="SIGNATURE_INVALID"):
        check(envelope.to_json(signed) | {"timestamp": at}, CONTROL["partsWire"], at)


@pytest.mark.parametrize("field", CONTROL["envelope"])
def test_junk_in_any_field_is_refused(field):
    for junk in JUNK:
        with pytest.raises(Refusal):
            envelope.read(
                CONTROL["envelope"] | {field: junk}, CONTROL["messageId"], CONTROL["timestamp"] / 1000, 300
            )
