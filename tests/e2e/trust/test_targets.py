"""What the outbound listener checks before it signs anything, and what it then reports."""

import json
from datetime import datetime

import pytest

from a2a_proxy.crypto import envelope
from a2a_proxy.crypto.cards import signed
from tests.support.caller import UNSIGNED, Caller
from tests.support.exchange import fetch
from tests.support.names import did, identity
from tests.support.stub import Stub

CARD = ".well-known/agent-card.json"


@pytest.mark.parametrize(
    ("targets", "entry", "status", "reason"),
    [
        ({"min_trust": 95}, {}, 200, None),
        ({"min_trust": 96}, {}, 403, "TRUST_SCORE_BELOW_THRESHOLD"),
        ({"min_trust": 1}, {"trust_score": None}, 403, "TRUST_SCORE_BELOW_THRESHOLD"),
        ({"allow": ["did:web:*"]}, {}, 403, "TARGET_DENIED"),
        ({"allow": [did("hotels")], "deny": ["did:key:*"]}, {}, 403, "TARGET_DENIED"),
        *(
            ({}, {"status": status}, 403, "AGENT_NOT_ACTIVE")
            for status in ("inactive", "suspended", "pending")
        ),
        ({}, {"did": did("cars")}, 404, "AGENT_NOT_FOUND"),
        ({}, {"url": None}, 404, "AGENT_NOT_FOUND"),
    ],
)
async def test_whom_an_agent_may_call(stage, targets, entry, status, reason):
    scene = await stage(targets=targets)
    scene.registry["hotels"].update(entry)
    await scene.outbound.reload()

    replies = await scene.local().send(), await fetch(scene.via() + CARD)

    assert [(reply.status, reply.refusal) for reply in replies] == [(status, reason)] * 2
    assert bool(scene.agent.seen) == bool(scene.agent.card_fetches) == (reason is None)


async def test_trust_info(scene):
    scene.registry["hotels"] |= {"battle_tested": True, "name": "hotels"}
    await scene.outbound.reload()

    for reply in (await scene.local().send(), await scene.local().stream()):
        info = reply.info
        assert datetime.fromisoformat(info.pop("verifiedAt")).tzinfo and info.pop("durationMs") >= 0
        assert info == {
            "agentDid": did("hotels"),
            "agentName": "hotels",
            "trustScore": 95,
            "isLive": True,
            "isBattleTested": True,
            "didVerified": True,
            "responseVerified": True,
        }
    assert (await fetch(scene.outbound.via("alice", "/nowhere"))).info["agentDid"] is None


@pytest.mark.parametrize(
    ("targets", "status", "reason"),
    [({}, 503, "AGENT_NOT_LIVE"), ({"require_live": False}, 502, "AGENT_UNREACHABLE")],
)
async def test_an_agent_of_the_file_is_live_while_its_card_is_served(stage, targets, status, reason):
    scene = await stage(targets=targets, outbound={"registry": {"cache": "0s"}})
    await scene.agent.stop()

    reply = await scene.local().send()

    assert (reply.status, reply.refusal, reply.info["isLive"]) == (status, reason, False)
    await scene.agent.start()
    assert (await scene.local().send()).info["isLive"]


async def test_check_live_before_send_does_not_trust_the_cache(stage):
    scene = await stage(targets={"check_live_before_send": True})
    await scene.local().send()
    await scene.agent.stop()

    assert (await scene.local().send()).refusal == "AGENT_NOT_LIVE"


@pytest.fixture
def plain(start, run_proxy):
    """An agent with no proxy of its own, and alice as she calls it through hers."""

    async def plain(targets, peer=None, **card):
        agent, peer = await start(Stub(**card)), peer or did("hotels")
        registry = [{"did": peer, "name": "hôtels", "url": agent.url}]
        proxy = await run_proxy({"agents": {"alice": {"targets": targets}}}, registry=registry)
        return agent, Caller("alice", proxy.via("alice", f"/did/{peer}/"), sign=UNSIGNED)

    return plain


@pytest.mark.parametrize("peer", [did("hotels"), "did:aletheia:hotels"])
async def test_a_plain_agent_is_called_unverified_unless_proof_is_required(plain, peer):
    _, alice = await plain({}, peer)
    info = (await alice.send()).info
    assert (info["agentName"], info["didVerified"], info["responseVerified"]) == ("hôtels", False, None)

    agent, alice = await plain({"require_proof": True}, peer)
    assert ((await alice.send()).refusal, agent.seen) == ("IDENTITY_MISMATCH", [])


async def test_a_signed_card_alone_verifies_the_did(plain):
    agent, alice = await plain({})
    agent.card = signed(agent.card, identity("hotels"))

    info = (await alice.send()).info

    assert (info["didVerified"], info["responseVerified"]) == (True, None)


def announcing(name):
    return {"extensions": [{"uri": "urn:a2a-trust-proxy:proof:v1", "params": {"did": did(name)}}]}


@pytest.mark.parametrize(
    "card",
    [
        {"aletheiaExtensions": {"did": did("cars")}},
        {"capabilities": announcing("cars")},
        {"capabilities": announcing("hotels")},  # and does not sign the card
    ],
)
async def test_a_card_that_is_not_the_dids_is_a_mismatch(plain, card):
    agent, alice = await plain({}, **card)

    reply = await alice.send()

    assert (reply.status, reply.refusal, agent.seen) == (502, "IDENTITY_MISMATCH", [])


@pytest.mark.parametrize("sign", [["proof", "aletheia"], ["proof"], ["aletheia"]], ids=str)
async def test_what_is_signed_and_when_the_envelope_is_marked(plain, sign):
    agent, alice = await plain({"sign": sign})

    await alice.send(headers={"Trust-Proof": "mine", "Trust-Caller": "me", "Trust-Timeout": "60000"})

    [seen] = agent.seen
    sent = seen.json["params"]["message"].get("metadata", {}).get(envelope.KEY)
    assert [name for name in seen.headers if name.startswith("Trust")] == ["Trust-Proof"] * ("proof" in sign)
    assert seen.headers.get("Trust-Proof") != "mine"
    assert (sent and sent["timestamp"] % 1) == (0.5 * ("proof" in sign) if "aletheia" in sign else None)


def edited(change):
    def on_card(answer):
        change(card := json.loads(answer.body))
        answer.body = json.dumps(card).encode()

    return on_card


@pytest.mark.parametrize(
    "change",
    [
        lambda card: card.update(name="other"),
        lambda card: card["supportedInterfaces"].pop(),
        lambda card: card.pop("signatures"),
        lambda card: card.update(
            signed({k: v for k, v in card.items() if k != "signatures"}, identity("eve"))
        ),
    ],
)
async def test_a_card_changed_on_the_way_is_a_mismatch(stage, change):
    scene = await stage(relay=True)
    scene.relay.on_card = edited(change)

    assert ((await scene.local().send()).refusal, scene.relay.seen) == ("IDENTITY_MISMATCH", [])


@pytest.mark.parametrize("require_proof", [True, False])
async def test_a_card_stripped_of_the_extension_is_caught_by_require_proof_alone(stage, require_proof):
    scene = await stage(relay=True, targets={"require_proof": require_proof})
    scene.relay.on_card = edited(lambda card: card["capabilities"].pop("extensions"))
    scene.relay.on_reply = lambda answer: answer.headers.pop("Trust-Proof")

    reply = await scene.local().send()

    assert reply.refusal == ("IDENTITY_MISMATCH" if require_proof else None)
    assert (reply.info["didVerified"], reply.info["responseVerified"]) == (False, None)


async def test_a_token_says_which_local_agent_calls(scene):
    proxy, alice = scene.outbound, scene.local()
    alice.url = f"{proxy.outbound_url}/did/{scene.did}/"

    for token in (None, "", "wrong", proxy.token("bob")[:-1]):
        reply = await alice.send(headers={"Trust-Token": token})
        assert (reply.status, reply.refusal) == (401, "CREDENTIAL_INVALID")
    await alice.send(headers={"Trust-Token": proxy.token("bob")})
    await scene.local("alice").send()

    assert [seen.headers["Trust-Caller"] for seen in scene.agent.seen] == [did("bob"), did("alice")]
    assert "token-of" not in repr(scene.agent.seen)


async def test_a_web_page_gets_no_signature(stage):
    scene = await stage(scores={"alice": 90})  # alone, so she needs no token
    foreign = [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "localhost.example"},
        {"Host": "["},
    ]

    for headers in foreign:
        for reply in (
            await scene.local().send(headers=headers),
            await fetch(scene.via() + CARD, headers=headers),
        ):
            assert (reply.status, reply.refusal) == (403, "CALLER_DENIED"), headers
    assert scene.agent.seen == []
    for headers in ({"Origin": scene.outbound.outbound_url}, {"Host": "localhost:1234"}):
        assert (await scene.local().send(headers=headers)).state == "completed"


async def test_trust_timeout(scene):
    alice = scene.local()

    assert (await alice.send("hold", headers={"Trust-Timeout": "50"})).refusal == "AGENT_TIMEOUT"
    for value in ("0", "-1", "1.5", "soon", "9" * 5000):
        assert (await alice.send(headers={"Trust-Timeout": value})).refusal == "MALFORMED_REQUEST"
