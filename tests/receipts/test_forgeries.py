"""A recorder signs what it likes. None of that may be shown as what another party signed."""

import pytest

from a2a_proxy.crypto import envelope, proof
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.pipeline.proofs import envelope_evidence
from a2a_proxy.receipts.bodies import Body
from tests.receipts.sample import HOTELS, STRANGER, TRAVEL, identity
from tests.receipts.talk import artifact, call, changed, encoded, message, poll, send, stream, task, told
from tests.receipts.test_conversation import printed

UNSIGNED = dict.fromkeys(("call", "call_proof", "answer_proof"))
NO_ANSWER = dict.fromkeys(("answer_hash", "answer_proof"))
ONE_CALL = {"part": "seal"}  # Such receipts are joined by their request id.
FORGED = encoded({"message": message("forged")})


def verdicts(*receipts, of="forged"):
    """Returns the verdict of each item that shows this text."""
    return {each["verdict"] for each in told(*receipts) if of in str(each)}


def signed_call(signer, body, redact=False):
    covered = {"target": "", "ver": "1.0", "ext": "", "body": digest(body)}
    token = proof.sign_call(signer, HOTELS.did, covered, 2e9, redact=redact)
    return proof.redacted_copy(token) if redact else token


def as_sent(each, signer=TRAVEL, **fields):
    return changed(each, signer, action="a2a_send", caller=signer.did, **fields)


def enveloped(signer, text):
    signed = envelope.parts_digest(message(text)["parts"])
    sealed = envelope.sign(signer, "m1", signed, 2e12)
    return envelope_evidence(sealed, sealed.signed_text(signed)) | {"call": None}


def test_a_signed_answer_covers_no_event_or_notification_beside_it():
    true = send(message("hello"), task())
    chain = proof.EventChain(true.receipt["call"])
    chain.add(FORGED)
    beside = {
        "event": {"events": 1, "events_hash": chain.claims()["events"]},
        "notification": {"push_hash": digest(FORGED)},
    }

    for kind, fields in beside.items():
        assert verdicts(as_sent(true, bodies=[*true.bodies, Body(kind, FORGED)], **fields)) == {"word"}
    assert verdicts(as_sent(true, final_status=13), of="gRPC 13") == {"word"}


def test_a_signed_answer_covers_no_other_status():
    true = send(message("hello"), task())
    proved, other = as_sent(true, bodies=()), as_sent(true, answer_proof=None, status=500)

    assert verdicts(proved, other, of="HTTP 500") == {"word"}


def test_a_notification_that_a_peer_signed_is_not_signed_by_the_callee():
    claims = proof.push_claims("t", "https://hook.example", digest(FORGED))
    fields = {"part": "push", "push": "p", "push_hash": digest(FORGED), "request_hash": None}
    pushed = as_sent(poll(task()), bodies=[Body("notification", FORGED)], **fields | UNSIGNED | NO_ANSWER)

    for signer, verdict in (HOTELS, "signed"), (TRAVEL, "word"):
        token = proof.sign_push(signer, "p", claims, 2e9)
        assert verdicts(changed(pushed, TRAVEL, peer=signer.did, push_proof=token)) == {verdict}


def test_an_accomplices_signature_is_not_the_callers():
    asked = changed(call(FORGED, {"task": task()}, **UNSIGNED), method="jwt", **ONE_CALL)
    beside = changed(asked, call_proof=signed_call(STRANGER, FORGED))
    victim = identity(3, "did:web:travel.example")
    both = changed(
        asked, call_proof=signed_call(victim, FORGED), redacted_proof=signed_call(STRANGER, FORGED, True)
    )

    assert (verdicts(asked, beside), verdicts(both)) == ({"word"}, {"unchecked"})


def test_the_callers_envelope_of_other_parts_does_not_cover_these():
    asked = changed(call(FORGED, {"task": task()}, **UNSIGNED), method="jwt", **ONE_CALL)
    fitting, true = (changed(asked, **enveloped(*each)) for each in ((STRANGER, "forged"), (TRAVEL, "hi")))

    assert verdicts(asked, fitting, true) <= {"word"}


@pytest.mark.parametrize("true", [send(message("wait?"), task()), stream({"task": task()})])
def test_an_answer_is_signed_only_beside_the_call_that_it_answers(true):
    bodies = [Body("request", FORGED), *true.bodies[1:]]
    other = {"bodies": bodies, "request_hash": digest(FORGED), "call_proof": None}
    copy = {"redacted_proof": signed_call(STRANGER, FORGED, True), "answer_proof": None}

    assert verdicts(as_sent(true), of="completed") == {"signed"}
    for fields in other, other | copy:
        assert verdicts(as_sent(true, STRANGER, **fields), of="completed") == {"word"}
    assert verdicts(as_sent(true, bodies=()), as_sent(true, **other), of="completed") == {"word"}


@pytest.mark.parametrize(
    ("true", "alike"),
    [
        ({"raw": "AA==", "filename": "true"}, {"raw": "AA==", "filename": "forged"}),
        ({"data": 10**18}, {"data": 10**18 + 1}),
    ],
)
@pytest.mark.parametrize("place", ["history", "artifacts"])
def test_a_copy_that_is_only_alike_does_not_borrow_a_signature(true, alike, place):
    def answer(part, name):
        return task(**{place: [message(part, role="ROLE_AGENT") | {"artifactId": "a", "name": name}]})

    forged = as_sent(poll(answer(alike, "forged")), STRANGER, **UNSIGNED)
    signed = poll(answer(true, "true"))

    def shown(*receipts):
        return [each | {"at": 0} for each in told(*receipts) if "parts" in each]

    assert shown(forged, signed) == shown(signed)


def test_a_body_with_a_key_twice_is_shown_as_it_is():
    def twice(value):
        return encoded(value).replace(b'"text": "no"', b'"text": "yes", "te\\u0078t": "no"')

    request, answer = twice({"message": message("no")}), twice({"task": task(artifacts=[artifact("no")])})

    found = told(call(request, answer))

    assert [each["parts"][0]["text"].encode() for each in found] == [request, answer]
    assert all("twice" in each["notes"][0] for each in found)


def test_a_partys_name_starts_no_line_and_adds_no_word_to_one():
    user = "jwt:https://login.example#FAILED\xa0\tmessage"

    rows = printed(send(message("hello"), task(), user=user))

    assert not any(row.startswith("FAILED") or "\xa0" in row or "\t" in row for row in rows)


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("GET /tasks/t?historyLength=1", b""),
        ("/a2a.v1.A2AService/GetTask", b""),
        ("", b'{"method":"tasks/get"}'),
    ],
)
def test_a_signed_poll_is_not_a_signed_cancel(target, body):
    token = proof.sign_call(TRAVEL, HOTELS.did, {"target": target, "body": digest(body)}, 2e9)
    asked = call(body, {}, **UNSIGNED | {"call_proof": token})

    for operation, verdict in ("GetTask", "signed"), ("CancelTask", "word"):
        assert told(changed(asked, operation=operation))[0]["verdict"] == verdict
