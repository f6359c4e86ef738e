"""Proofs, envelopes and delegations at a live inbound proxy, and what the agent is told."""

import json

import pytest

from a2a_proxy.crypto import envelope, proof
from a2a_proxy.crypto.encoding import b64, unb64
from tests.support.caller import BOTH, ENVELOPE, PROOF, UNSIGNED
from tests.support.names import HTTP_PAIRS, did, identity
from tests.support.wallet import Wallet

pytestmark = pytest.mark.asyncio(loop_scope="module")
SHARED = {"hotels": {"callers": {"accept": ["proof", "aletheia", "anonymous"]}}}  # so a fallback would show
USER = Wallet()


def told(seen):
    return {name.title(): value for name, value in seen.headers.items() if name.lower().startswith("trust")}


def rewritten(request, header=None, **changes):
    """Signs alice's proof anew. A claim that is None is left out."""
    claims = json.loads(unb64(request.headers["Trust-Proof"].split(".")[1])) | changes
    parts = header or {"alg": "EdDSA", "typ": proof.CALL}, {k: v for k, v in claims.items() if v is not None}
    text = ".".join(b64(json.dumps(part).encode()) for part in parts)
    request.headers["Trust-Proof"] = f"{text}.{b64(identity('alice').key.sign(text.encode()))}"
    return request


@pytest.mark.parametrize(("sign", "method"), [(PROOF, "proof"), (BOTH, "proof"), (ENVELOPE, "aletheia")])
async def test_the_agent_learns_who_called_and_for_whom(shared, sign, method):
    for pair in HTTP_PAIRS:
        reply = await shared.caller("alice", *pair, sign=sign).send(
            delegation=USER.delegate(did("alice"), "hôtels\r\nX: y")
        )

        assert reply.state == "completed"
        assert told(shared.agent.seen[-1]) == {
            "Trust-Caller": did("alice"),
            "Trust-Method": method,
            "Trust-Score": "90",
            "Trust-User": USER.address,
            "Trust-User-Scope": "h%C3%B4tels%0D%0AX: y",
        }


async def test_a_caller_cannot_write_the_agents_trust_headers(shared):
    names = (
        "Trust-Caller",
        "trust-score",
        "TRUST-USER",
        "Trust_User",
        "Trust_Method",
        "Trust-Skill",
        "Trust-X",
    )
    spoofed = dict.fromkeys(names, "100") | {"Connection": "Trust-Caller, Trust-Method"}

    for caller in (shared.caller(sign=UNSIGNED), shared.caller("carol"), shared.local("bob")):
        await caller.send(headers=spoofed)

    assert list(map(told, shared.agent.seen)) == [
        {"Trust-Method": "anonymous"},
        {"Trust-Method": "proof", "Trust-Caller": did("carol")},
        {"Trust-Method": "proof", "Trust-Caller": did("bob"), "Trust-Score": "40"},
    ]


PROOFS = [
    ({"header": {"typ": proof.CALL, "kid": "any", "alg": "EdDSA"}}, None),
    ({"header": {"alg": "none", "typ": proof.CALL}}, "SIGNATURE_INVALID"),
    ({"header": {"alg": "HS256", "typ": proof.CALL}}, "SIGNATURE_INVALID"),
    ({"header": {"alg": "EdDSA", "typ": proof.ANSWER}}, "SIGNATURE_INVALID"),
    ({"header": {"alg": "EdDSA", "typ": proof.CALL, "crit": ["x"]}}, "SIGNATURE_INVALID"),
    ({"aud": did("bob")}, "WRONG_AUDIENCE"),
    ({"aud": [did("hotels")]}, "WRONG_AUDIENCE"),
    ({"aud": None}, "WRONG_AUDIENCE"),
    ({"iss": did("bob")}, "SIGNATURE_INVALID"),
    ({"iss": "alice"}, "SIGNATURE_INVALID"),
    ({"iss": "did:key:z6Mk"}, "DID_RESOLUTION_FAILED"),
    ({"iss": "did:aletheia:alice"}, "DID_RESOLUTION_FAILED"),
    ({"iat": 10**30}, "SIGNATURE_EXPIRED"),
    ({"iat": "now"}, "SIGNATURE_INVALID"),
    ({"iat": float("nan")}, "SIGNATURE_INVALID"),
    ({"jti": "x" * 257}, "SIGNATURE_INVALID"),
    ({"sub": 7}, "SIGNATURE_INVALID"),
    *(
        ({claim: None}, "SIGNATURE_INVALID")
        for claim in ("iss", "iat", "jti", "target", "ver", "ext", "body")
    ),
    *(({claim: "other"}, "SIGNATURE_INVALID") for claim in ("target", "ver", "ext", "body")),
]


@pytest.mark.parametrize(("changes", "reason"), PROOFS, ids=lambda value: str(value)[:50])
async def test_a_proof_is_refused_with_its_reason(shared, changes, reason):
    reply = await rewritten(shared.caller().request(), **changes).send()

    assert (reply.refusal, len(shared.agent.seen)) == (reason, 0 if reason else 1)
    if reason:
        assert (reply.status, reply.phrase, reply.json["id"]) == (401, reason, 1)
        assert "WWW-Authenticate" in reply.headers and "Trust-Proof" not in reply.headers


@pytest.mark.parametrize(
    ("sign", "fresh", "stale"), [(PROOF, (-30, 25), (-62, 90)), (ENVELOPE, (-240, 25), (-301, 90))]
)
async def test_a_signature_is_fresh_for_its_window(shared, sign, fresh, stale):
    alice = shared.caller(sign=sign)
    for alice.clock_error in (*fresh, *stale):
        assert (await alice.send()).refusal == (None if alice.clock_error in fresh else "SIGNATURE_EXPIRED")


def sent(body):
    return body["params"]["message"]["metadata"][envelope.KEY]


ENVELOPES = {
    "other parts": lambda body: body["params"]["message"]["parts"].append({"text": "and pay"}),
    "another message id": lambda body: body["params"]["message"].update(messageId="other"),
    "another sender": lambda body: sent(body).update(senderDid=did("bob")),
    "a later time": lambda body: sent(body).update(timestamp=sent(body)["timestamp"] + 1),
    "no signature": lambda body: sent(body).pop("signature"),
    "a zero signature": lambda body: sent(body).update(signature="0" * 128),
    "null": lambda body: body["params"]["message"]["metadata"].update({envelope.KEY: None}),
}


@pytest.mark.parametrize("case", ENVELOPES)
async def test_a_bad_envelope_is_refused_even_beside_a_good_proof(shared, case):
    for sign in (ENVELOPE, BOTH):
        assert (await shared.caller(sign=sign).send(edit=ENVELOPES[case])).refusal == "SIGNATURE_INVALID"
    assert shared.agent.seen == []


async def test_a_replayed_envelope_is_known_in_any_wrapping_and_a_retry_is_no_replay(shared):
    alice = shared.caller(sign=ENVELOPE)
    request = alice.request(messageId="m1")
    await request.send()
    body = json.loads(request.body) | {"id": 2, "method": "SendStreamingMessage"}
    sent(body)["signature"] = sent(body)["signature"].upper()

    assert (await alice.raw(json.dumps(body).encode()).send()).refusal == "REPLAYED"
    assert (await shared.caller().raw(request.body).send()).refusal == "REPLAYED"
    alice.clock_error = 1
    assert (await alice.send(messageId="m1")).state == "completed"


def widened(signed):
    return signed | {"delegation": signed["delegation"] | {"scope": "*"}}


DELEGATIONS = {
    "for another agent": (USER.delegate(did("bob")), "DELEGATION_INVALID"),
    "with its scope widened": (widened(USER.delegate(did("alice"), "search")), "DELEGATION_INVALID"),
    "with a junk signature": (USER.delegate(did("alice")) | {"signature": "0x00"}, "DELEGATION_INVALID"),
    "expired": (USER.delegate(did("alice"), lasts=-5), "DELEGATION_EXPIRED"),
    "junk": ({"delegation": {}, "signature": 1}, "DELEGATION_INVALID"),
}


@pytest.mark.parametrize("case", DELEGATIONS)
async def test_a_bad_delegation_is_refused_though_none_is_needed(shared, case):
    signed, reason = DELEGATIONS[case]

    direct = await shared.caller().send(delegation=signed)
    through_both = await shared.local().send(headers={"Trust-Delegation": b64(json.dumps(signed).encode())})

    assert [(reply.status, reply.refusal) for reply in (direct, through_both)] == [(403, reason)] * 2
    assert shared.agent.seen == []


async def test_a_delegation_needs_a_verified_sender(shared):
    reply = await shared.caller(sign=UNSIGNED).send(delegation=USER.delegate(did("alice")))

    assert (reply.refusal, shared.agent.seen) == ("DELEGATION_INVALID", [])


async def test_the_official_client_passes_a_delegation_as_a_header(shared):
    header = b64(json.dumps(USER.delegate(did("alice"), "book")).encode())
    alice = await shared.client(headers={"Trust-Delegation": header})

    await alice.get((await alice.send("hello")).id)

    assert [seen.headers.get("Trust-User") for seen in shared.agent.seen] == [USER.address, None]


@pytest.mark.parametrize("value", ["", "not base64!", b64(b"[]"), b64(b'{"delegation":1,"signature":""}')])
async def test_a_junk_delegation_header_is_refused_before_anything_is_sent(shared, value):
    reply = await shared.local().send(headers={"Trust-Delegation": value})

    assert (reply.refusal, reply.info["responseVerified"]) == ("DELEGATION_INVALID", None)


async def test_outbound_replaces_an_envelope_that_the_local_agent_wrote(shared):
    await shared.local("bob").send(metadata={envelope.KEY: {"senderDid": did("alice")}})

    assert sent(shared.agent.seen[0].json)["senderDid"] == did("bob")
