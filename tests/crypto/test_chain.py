"""Writing a chain. test_published_chains.py has a case for each check of one that arrives."""

import pytest

from a2a_proxy.crypto import chain, jws, proof
from a2a_proxy.wire.refusal import Refusal
from tests.crypto.published_chains import COVERED, HOTELS, NOW, ROOMS, TRAVEL, TXN, USER


def started(**changes):
    options = {"txn": TXN, "expires": NOW + 600.9, "now": NOW, "scope": ["read", "book"]}
    return chain.start(TRAVEL, HOTELS.did, USER, **options | changes)


def longest(text):
    for sender, receiver in [(HOTELS, TRAVEL), (TRAVEL, HOTELS)] * 3 + [(HOTELS, TRAVEL)]:
        text = chain.extend(text, sender, receiver.did, now=NOW)
    return text


def test_a_chain_says_who_acted_for_whom():
    one = started(claims={"groups": ["staff"]}, actors=["portal"])
    two = chain.extend(one, HOTELS, ROOMS.did, now=NOW)

    assert (two.user, two.claims, two.txn) == (USER, {"groups": ["staff"]}, TXN)
    assert (two.via, two.audience) == (("portal", TRAVEL.did, HOTELS.did), ROOMS.did)
    assert (two.scope, two.expires) == (("book", "read"), NOW + 600)
    assert (two.earlier, one.earlier) == (one, None)


def test_a_hop_narrows_and_never_widens():
    narrow = chain.extend(started(), HOTELS, ROOMS.did, now=NOW, expires=NOW + 5, scope=["read", "pay"])
    again = chain.extend(narrow, ROOMS, HOTELS.did, now=NOW, expires=NOW + 9999, scope=["read", "book"])
    nothing = chain.extend(again, HOTELS, ROOMS.did, now=NOW, scope=[])

    assert (again.scope, again.expires, nothing.scope) == (("read",), NOW + 5, ())


def test_a_scope_that_is_no_word_is_left_out():
    assert started(scope=["read", "read admin", "lösen", ""]).scope == ("read",)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda: started(now=NOW + 600), "expired"),
        (lambda: started(claims={"groups": ["staff"] * 1000}), "share fewer claims"),
        (lambda: chain.extend(started(), HOTELS, ROOMS.did, now=NOW + 600), "expired"),
        (lambda: chain.extend(started(), ROOMS, TRAVEL.did, now=NOW), "not given"),
        (lambda: chain.extend(longest(started()), TRAVEL, HOTELS.did, now=NOW), "loop"),
    ],
)
def test_no_chain_is_written_that_would_be_refused(write, cause):
    with pytest.raises(Refusal, match=f"USER_INVALID.*{cause}"):
        write()


def test_eight_links_leave_room_for_claims_and_the_most_bytes_fit_grpc():
    assert len(longest(started(claims={"groups": "x" * 1500})).links) == chain.MAX_LINKS
    covered = COVERED | {"target": "/lf.a2a.v1.A2AService/SendStreamingMessage"}
    token = proof.sign_call(TRAVEL, HOTELS.did, covered, NOW, "s" * 43, txn="t" * 64, chain="h" * 43)
    assert 8192 - chain.MAX_LENGTH - len(token) > 1024  # This is left for all other metadata.


def test_a_call_without_a_chain_has_none():
    assert chain.read(None, {"iss": TRAVEL.did, "txn": TXN}, NOW) is None


def test_the_redacted_copy_covers_the_chain():
    covered = COVERED | {"target": "GET /tasks/t1?key=secret"}
    token = proof.sign_call(TRAVEL, HOTELS.did, covered, NOW, redact=True, txn=TXN, chain=started().hash)
    copy = jws.parse(proof.redacted_copy(token), proof.REDACTED).claims

    assert chain.read(started().text, copy, NOW).user == USER


@pytest.mark.parametrize("txn", ["", "a" * 65, "a b", "a\n", "\x1b[2J", "ä", 7, None, ["a"]])
def test_a_proofs_txn_is_short_safe_text(txn):
    claims = {"iss": TRAVEL.did, "aud": HOTELS.did, "iat": NOW, "jti": "once", **COVERED, "txn": txn}
    with pytest.raises(Refusal, match=r"SIGNATURE_INVALID.*`txn`"):
        proof.read_call(jws.sign(TRAVEL.key, proof.CALL, claims), HOTELS.did, COVERED, NOW)
