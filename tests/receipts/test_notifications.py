"""The receipts of push notifications: their proof, and how the two sides are paired."""

import pytest

from a2a_proxy.crypto import proof
from a2a_proxy.receipts import display, evidence
from a2a_proxy.receipts.lines import Signer
from a2a_proxy.receipts.timeline import timeline
from tests.support.names import did, identity

SAID = {
    "part": "push",
    "outcome": "ACCEPTED",
    "callee": did("hotels"),
    "task": "t",
    "push": "n",
    "push_hash": "h",
}


def signed_by(name):
    return proof.sign_push(identity(name, did("hotels")), "n", proof.push_claims("t", "https://a/", "h"), 0)


@pytest.mark.parametrize(
    "change",
    [
        {"task": "u"},
        {"push": "m"},
        {"push_hash": "i"},
        {"callee": did("bob")},
        {"push_proof": signed_by("bob")},
    ],
)
def test_a_receipt_must_agree_with_its_proof(change):
    receipt = SAID | {"action": "a2a_send", "push_proof": signed_by("hotels")}
    alice = Signer(did("alice"), did("alice").removeprefix("did:key:"))
    assert evidence.signatures(receipt, alice, {}) == [("push_proof", did("hotels"), True)]
    with pytest.raises(ValueError, match="push_proof"):
        evidence.signatures(receipt | change, alice, {})


def test_a_repeat_counts_once_and_another_body_shows():
    recorded = [
        {"action": "a2a_receive"},
        {"action": "a2a_receive"},
        {"action": "a2a_send", "push_hash": "other"},
        {"action": "a2a_send", "outcome": "UNDELIVERED"},
    ]
    paired, given_up = timeline(
        SAID | each | {"at": n, "chain": "c", "seq": n} for n, each in enumerate(recorded)
    )
    assert (paired.differences, given_up.receive) == (["push_hash"], None)
    assert "caller" in display.step_row(given_up, short=False)
