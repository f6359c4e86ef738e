"""Skills, flow requests and users' delegations."""

import json

import pytest

from a2a_proxy.crypto.encoding import b64
from tests.e2e.policy.hotel import FLOW, PRICED, REASON
from tests.support.caller import ENVELOPE, UNSIGNED
from tests.support.names import HTTP_PAIRS, PAIRS, did
from tests.support.wallet import Wallet

ALICE, USER = did("alice"), Wallet()
ASKED = {
    "type": "urn:a2a:flow:delegation",
    "payload": {"scope": "hotel-booking", "delegateDid": ALICE, "amount": {"max": "0.10", "currency": "USD"}},
    "message": REASON,
}


@pytest.mark.parametrize(("version", "binding"), PAIRS)
async def test_the_official_client_is_asked_for_consent_and_then_admitted(stage, version, binding):
    scene = await stage(hotels=PRICED, grpc=binding == "GRPC", targets={"require_proof": True})
    alice, book = await scene.client("alice", version, binding), {"metadata": {"skillId": "book"}}

    [streamed] = [event.message async for event in alice.stream("hello", **book)]
    for message in (await alice.send("hello", **book), streamed):
        flow = message.metadata[FLOW]
        assert (message.parts[0].text, flow["type"]) == (REASON, ASKED["type"])
        assert (flow["payload"]["delegateDid"], flow["payload"]["amount"]["max"]) == (ALICE, "0.10")
    assert scene.agent.seen == []

    grant = USER.delegate(ALICE, "hotel-booking", limit="0.10 USD")
    alice.headers["Trust-Delegation"] = b64(json.dumps(grant).encode())
    await alice.send("hello", **book)
    assert FLOW in (await alice.send("hello", **book)).metadata
    [seen] = scene.agent.seen
    told = [seen.headers[f"Trust-{name}"] for name in ("Skill", "User", "User-Scope")]
    assert told == ["book", USER.address, "hotel-booking"]


async def test_a_flow_request_is_written_in_the_calls_own_form(stage):
    scene = await stage(hotels=PRICED, outbound=False)
    for version, binding in HTTP_PAIRS:
        for operation in ("send", "stream"):
            alice = scene.caller("alice", version, binding, sign=ENVELOPE)
            reply = await alice.call(operation, skill="book", context="trip")

            assert (reply.status, reply.refusal) == (200, "DELEGATION_REQUIRED")
            assert (reply.streams, len(reply.events)) == ((True, 1) if operation == "stream" else (False, 0))
            assert (reply.result["metadata"], reply.context) == ({FLOW: ASKED}, "trip")
            assert reply.result.get("kind") == (
                "message" if (version, binding) == ("0.3", "JSONRPC") else None
            )
    assert scene.agent.seen == []


async def test_a_task_keeps_its_skill_and_is_charged_once(stage):
    scene = await stage(hotels=PRICED, outbound=False)
    alice, grant = scene.caller(), USER.delegate(ALICE, limit="0.10 USD")
    search, booking = await alice.send("ask"), await alice.send("ask", skill="book", delegation=grant)

    def go_on(reply, **options):
        return alice.send("done", task=reply.task, context=reply.context, **options)

    assert (await go_on(search, skill="book", delegation=grant)).refusal == "SKILL_NOT_ALLOWED"
    assert (await go_on(booking, skill="search")).refusal == "SKILL_NOT_ALLOWED"
    assert (await go_on(booking)).refusal == "DELEGATION_REQUIRED"
    assert (await go_on(booking, delegation=grant)).state == "completed"
    assert (await alice.call("get", booking.task)).state == "completed"
    assert [seen.headers.get("Trust-Skill") for seen in scene.agent.seen] == ["search", "book", "book", None]


async def test_a_skill_that_is_not_listed_or_not_text(stage):
    scene = await stage(hotels=PRICED, outbound=False)
    for skill in ("refund", "Book", "book ", "book\r\nTrust-User: x"):
        assert (await scene.caller().send(skill=skill)).refusal == "SKILL_NOT_ALLOWED", skill
    for skill in (["book"], {"id": "book"}, 1, True, "\ud800"):
        assert (await scene.caller().send(skill=skill)).refusal == "MALFORMED_REQUEST", skill
    assert scene.agent.seen == []


def changed(**fields):
    grant = USER.delegate(ALICE, limit="1 USD")
    return {**grant, "delegation": grant["delegation"] | fields}


@pytest.mark.parametrize("mode", ["enforce", "audit"])
async def test_a_bad_delegation_is_refused_by_name_even_where_none_is_needed(stage, mode):
    scene = await stage(hotels={"mode": mode}, outbound=False)
    amounts = (
        "NaN",
        "Infinity",
        "1e999999",
        "-5",
        "+5",
        "0x10",
        "1,000.00",
        "\u0665",
        "9" * 1000,
        "1." + "0" * 19,
    )
    cases = [
        *((USER.delegate(ALICE, limit=f"{amount} USD"), "amount") for amount in amounts),
        (USER.delegate(ALICE, limit="5 $"), "currency"),
        (USER.delegate(did("bob")), "not for the verified caller"),
        (USER.delegate(ALICE, lasts=-5), "expired"),
        (changed(amountLimit={"max": "1000", "currency": "USD"}), "did not sign"),
        (changed(amountLimit=None), "did not sign"),
        (changed(amountLimit={"max": 1, "currency": "USD"}), "`max`"),
        (changed(userAddress=Wallet("other").address), "did not sign"),
        (changed(userAddress="0x123"), "address"),
        (changed(exp="soon"), "`exp`"),
        (changed(nonce=None), "`nonce`"),
        ({**changed(), "signature": "0x00"}, "`signature`"),
        ({**changed(), "signature": "0x" + "00" * 65}, "did not sign"),
        *((junk, "must be an object") for junk in ("text", [], {}, 0)),
    ]
    for delegation, cause in cases:
        reply = await scene.caller().send(delegation=delegation)
        expected = "DELEGATION_EXPIRED" if cause == "expired" else "DELEGATION_INVALID"
        assert (reply.status, reply.refusal) == (403, expected) and cause in reply.error["message"], reply
    assert scene.agent.seen == []


async def test_a_delegation_counts_only_from_the_did_that_it_names(stage):
    scene = await stage(hotels={**PRICED, "callers": {"accept": ["proof", "anonymous"]}}, outbound=False)
    stranger = scene.caller(sign=UNSIGNED)

    assert (await stranger.send(delegation=USER.delegate(ALICE))).refusal == "DELEGATION_INVALID"
    refused = await stranger.send(skill="book")
    assert (refused.status, refused.refusal) == (403, "DELEGATION_REQUIRED")  # there is no DID to sign for


@pytest.mark.parametrize("mode", ["enforce", "audit"])
async def test_the_agent_is_never_told_of_a_user_who_does_not_count(stage, mode):
    scene = await stage(hotels={"mode": mode, "users": {"allow": [USER.address.lower()]}}, outbound=False)

    await scene.caller().send(delegation=USER.delegate(ALICE, "voyages d'été"))
    other = await scene.caller().send(delegation=Wallet("made by the caller").delegate(ALICE))

    users = [seen.headers.get("Trust-User") for seen in scene.agent.seen]
    expected = ("DELEGATION_INVALID", [USER.address]) if mode == "enforce" else (None, [USER.address, None])
    assert (other.refusal, users) == expected
    assert scene.agent.seen[0].headers["Trust-User-Scope"] == "voyages d'%C3%A9t%C3%A9"
