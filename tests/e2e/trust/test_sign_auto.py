"""`targets.sign: auto`: when a card says that it needs no envelope, and when a caller believes that."""

import asyncio
import json

import pytest

from a2a_proxy.crypto import envelope
from a2a_proxy.crypto.cards import signed
from a2a_proxy.pipeline.offload import LARGE_BODY
from a2a_proxy.pipeline.outbound import request_signer
from a2a_proxy.wire import cards
from tests.e2e.evidence.shown import BY_AGENT, BY_CALLER, folder_of, recording, settled, shown
from tests.e2e.trust.audit import exported, receipts, replayed
from tests.e2e.trust.test_aletheia_wire import EXCHANGES
from tests.support.agent import Agent
from tests.support.caller import UNSIGNED, Caller
from tests.support.exchange import fetch
from tests.support.names import PAIRS, did, identity
from tests.support.stub import Stub
from tests.support.waiting import eventually
from tests.support.wallet import Wallet

AUTO = {"sign": "auto"}
ONLY_ENVELOPES = {"callers": {"accept": ["aletheia"]}}
LARGE = "x" * LARGE_BODY
SDK_CARD = next(json.loads(e["response"]["body"]) for _, e in EXCHANGES if "card" in e["request"]["line"])


def has_envelope(seen):
    return envelope.KEY.encode() in seen.body


async def says_none(url):
    return cards.needs_no_envelope((await fetch(url + cards.PATHS[0])).json)


def sdk_agent(without="", **changes):
    """Has the card that the real SDK served."""
    agent = Stub(lambda _: {"kind": "message", "messageId": "m", "role": "agent", "parts": []})
    agent.card = SDK_CARD | {"url": agent.url} | changes
    agent.card.pop(without, None)
    return agent


@pytest.mark.parametrize(("version", "binding"), PAIRS)
async def test_the_official_client_needs_no_envelope(stage, version, binding):
    scene = await stage(targets=AUTO | {"require_proof": True}, grpc=binding == "GRPC")

    await (await scene.client("alice", version, binding)).send("hello")

    [seen] = scene.agent.seen
    assert (seen.headers["Trust-Caller"], has_envelope(seen)) == (did("alice"), False)


async def test_the_default_sends_an_envelope_whatever_the_card_says(stage):
    scene = await stage()

    await scene.local().send()

    assert await says_none(scene.url) and has_envelope(scene.agent.seen[0])


@pytest.mark.parametrize(
    ("hotels", "is_needed"),
    [
        ({"callers": {"accept": ["proof"]}}, False),
        ({"callers": {"accept": ["anonymous"]}}, False),
        ({"owner": "0x" + "1" * 40, "translate": True}, False),
        (ONLY_ENVELOPES, True),
        ({"callers": {"accept": ["aletheia", "anonymous"]}}, True),
        (ONLY_ENVELOPES | {"mode": "audit"}, True),
        ({"callers": {"needs_envelope": True}}, True),
    ],
    ids=str,
)
async def test_settings_that_need_an_envelope(stage, hotels, is_needed):
    scene = await stage(hotels=hotels, targets=AUTO)

    assert (await scene.local().send()).state == "completed"

    assert has_envelope(scene.agent.seen[0]) is is_needed


@pytest.mark.parametrize(
    ("card", "is_needed"),
    [
        ({}, True),
        ({"without": "aletheiaExtensions"}, True),
        ({"protocolVersion": "0.3.0"}, True),
        ({"without": "aletheiaExtensions", "protocolVersion": "0.3.0"}, False),
        (
            {
                "without": "aletheiaExtensions",
                "protocolVersion": "0.3.0",
                "capabilities": {"extensions": [{"uri": envelope.KEY}]},
            },
            True,
        ),
    ],
)
@pytest.mark.parametrize("translate", [False, True])
async def test_any_trace_of_the_aletheia_sdk_asks_for_an_envelope(start, stage, card, is_needed, translate):
    scene = await stage(agent=await start(sdk_agent(**card)), hotels={"translate": translate}, targets=AUTO)

    assert (await scene.local(version="0.3").send()).refusal is None

    assert has_envelope(scene.agent.seen[0]) is is_needed


@pytest.mark.parametrize("cache", ["5m", "0s"])
async def test_one_replica_on_the_aletheia_sdk_asks_for_an_envelope(start, stage, cache):
    plain, other, sdk = [await start(each) for each in (Stub(), Stub(), sdk_agent())]
    inbound = {"registry": {"cache": cache}}
    scene = await stage(agent=plain, hotels={"url": [plain.url, other.url]}, inbound=inbound, outbound=False)
    await eventually(lambda: says_none(scene.url))

    await scene.inbound.reload({"agents": {"hotels": {"url": [plain.url, other.url, sdk.url]}}})

    async def always_asks():
        return not any([await says_none(scene.url) for _ in range(6)])

    await eventually(always_asks)


async def test_a_replica_that_has_given_no_card_yet_may_check_envelopes(start, stage):
    plain, sdk = await start(Stub()), await start(sdk_agent())
    await sdk.stop()

    scene = await stage(agent=plain, hotels={"url": [plain.url, sdk.url]}, outbound=False)

    assert not await says_none(scene.url)


async def test_replicas_with_one_card_elsewhere_go_by_that_card(start, stage):
    first, second, host = [await start(Stub()) for _ in range(3)]
    host.card = first.card
    hotels = {"url": [first.url, second.url], "card_url": host.url + cards.PATHS[0]}

    assert await says_none((await stage(agent=first, hotels=hotels, outbound=False)).url)


async def test_a_gateway_asks_for_an_envelope_unless_it_leads_to_one_proxy(start, stage, run_proxy):
    scene = await stage(hotels={"callers": {"accept": ["anonymous"]}}, outbound=False)
    plain = await start(Agent())
    peers = [scene.registry["hotels"], {"did": did("plain"), "url": plain.url}]
    gateway = (await run_proxy({"agents": {"gate": {"gateway": True}}}, registry=peers)).url("gate")
    bases = f"/did/{did('plain')}", "/capability/hotel-booking", f"/did/{scene.did}"
    assert [await says_none(gateway + base) for base in bases] == [False, False, True]

    entry = {"did": did("gate"), "url": gateway + bases[-1]}
    sender = await run_proxy({"agents": {"alice": {"targets": AUTO}}}, registry=[entry])
    reply = await Caller("alice", sender.via("alice", f"/did/{did('gate')}/"), sign=UNSIGNED).send()

    assert (reply.state, reply.info["responseVerified"]) == ("completed", True)


@pytest.mark.parametrize("signer", [None, "eve"])
async def test_a_card_that_its_did_did_not_sign_is_not_believed(start, run_proxy, signer):
    """The DID has no keys, so the card is not refused for its signature."""
    peer, params = "did:aletheia:hotels", {cards.NEEDS_NO_ENVELOPE: True}
    extension = {"uri": cards.EXTENSION, "params": {"did": peer, **params}}
    agent = await start(Stub(capabilities={"extensions": [extension]}))
    agent.card = signed(agent.card, identity(signer)) if signer else agent.card
    config = {"agents": {"alice": {"targets": AUTO | {"verify_identity": False}}}}
    sender = await run_proxy(config, registry=[{"did": peer, "url": agent.url}])

    await Caller("alice", sender.via("alice", f"/did/{peer}/"), sign=UNSIGNED).send()

    assert has_envelope(agent.seen[0])


async def test_a_card_changed_on_the_way_cannot_switch_the_envelope_off(stage):
    def tamper(answer):
        card = json.loads(answer.body)
        card["capabilities"]["extensions"][-1]["params"][cards.NEEDS_NO_ENVELOPE] = True
        answer.body = json.dumps(card).encode()

    scene = await stage(hotels=ONLY_ENVELOPES, targets=AUTO, relay=True)
    scene.relay.on_card = tamper

    assert ((await scene.local().send()).refusal, scene.relay.seen) == ("IDENTITY_MISMATCH", [])


@pytest.mark.parametrize(
    "callers", [{"accept": ["aletheia"]}, {"accept": ["aletheia", "anonymous"], "min_trust": 50}], ids=str
)
@pytest.mark.parametrize("text", ["hello", LARGE], ids=["small", "large"])
async def test_calls_that_an_outdated_card_gets_refused_are_sent_again(start, stage, callers, text):
    scene = await stage(agent=await start(Stub()), targets=AUTO)
    await scene.local().send()
    await scene.inbound.reload({"agents": {"hotels": {"callers": callers}}})

    replies = await asyncio.gather(*(scene.local().send(text) for _ in range(3)))

    assert [reply.refusal for reply in replies] == [None] * 3
    assert [seen.headers["Trust-Method"] for seen in scene.agent.seen] == ["proof", *["aletheia"] * 3]
    for proxy in (scene.outbound, scene.inbound):
        await exported(proxy)


@pytest.mark.parametrize(("version", "binding"), [pair for pair in PAIRS if pair[1] != "GRPC"])
async def test_a_stream_that_an_outdated_card_gets_refused_is_sent_again(stage, version, binding):
    scene = await stage(targets=AUTO)
    alice = scene.local(version=version, binding=binding)
    await alice.send()
    await scene.inbound.reload({"agents": {"hotels": ONLY_ENVELOPES}})

    assert (await alice.stream()).refusal is None

    assert [has_envelope(seen) for seen in scene.agent.seen] == [False, True]


async def test_a_message_that_can_carry_no_envelope_is_not_sent_again(start, stage):
    scene = await stage(agent=await start(Stub()), targets=AUTO, relay=True)
    await scene.local().send()
    await scene.inbound.reload({"agents": {"hotels": ONLY_ENVELOPES}})

    reply = await scene.local().send(edit=lambda body: body["params"]["message"].pop("messageId"))

    assert (reply.refusal, len(scene.relay.seen)) == ("SIGNATURE_REQUIRED", 2)


async def test_a_refusal_for_another_cause_is_not_repeated(stage):
    scene = await stage(hotels={"callers": {"deny": [did("alice")]}}, targets=AUTO, relay=True)

    assert ((await scene.local().send()).refusal, len(scene.relay.seen)) == ("CALLER_DENIED", 1)


async def test_the_refusal_names_the_envelope_if_no_newer_card_can_be_had(stage):
    scene = await stage(targets=AUTO, relay=True)
    await scene.local().send()
    await scene.inbound.reload({"agents": {"hotels": ONLY_ENVELOPES}})
    scene.relay.on_card = lambda answer: setattr(answer, "status", 503)

    reply = await scene.local().send()

    assert reply.refusal == "SIGNATURE_REQUIRED" and "sender envelope" in reply.error["message"]


@pytest.mark.parametrize("first_needs", [False, True])
@pytest.mark.parametrize("text", ["hello", LARGE], ids=["small", "large"])
@pytest.mark.parametrize("version", ["1.0", "0.3"], ids=["as it came", "translated"])
async def test_each_peer_of_a_failover_gets_what_it_needs(start, run_proxy, first_needs, text, version):
    first, second = await start(Stub()), await start(Stub())
    for stub in (first, second):
        del stub.card["supportedInterfaces"][1:]
        stub.card["supportedInterfaces"][0].update(protocolVersion="1.0")
    served = {
        "first": {"url": first.url, **(ONLY_ENVELOPES if first_needs else {})},
        "second": {"url": second.url, **({} if first_needs else ONLY_ENVELOPES)},
    }
    receiver = await run_proxy({"agents": served})
    peers = [
        {"did": did(name), "url": receiver.url(name), "capabilities": ["booking"], "trust_score": score}
        for name, score in (("first", 90), ("second", 50))
    ]
    sender = await run_proxy({"agents": {"alice": {"targets": AUTO | {"translate": True}}}}, registry=peers)
    alice = Caller("alice", sender.via("alice", "/capability/booking/"), version=version, sign=UNSIGNED)
    await alice.send()
    await first.stop()

    assert (await alice.send(text)).refusal is None

    await sender.logged(event="failover", peer=did("first"))
    assert [has_envelope(seen) for seen in (*first.seen, *second.seen)] == [first_needs, not first_needs]
    assert len(await receiver.receipts()) == 3


async def test_a_body_that_needs_no_edit_is_neither_digested_nor_spliced(start, stage, monkeypatch):
    scene, offloaded, offload = (
        await stage(agent=await start(Stub()), targets=AUTO),
        [],
        request_signer.offload,
    )
    monkeypatch.setattr(request_signer, "offload", lambda *work: offloaded.append(work[1]) or offload(*work))
    request = scene.local().request(text=LARGE)

    await request.send()
    assert (scene.agent.seen[0].body, offloaded) == (request.body, [])

    await scene.outbound.reload({"agents": {"alice": {"targets": {"sign": ["proof", "aletheia"]}}}})
    await request.send()
    assert len(offloaded) == 2


async def test_an_envelope_that_the_local_agent_wrote_is_removed(stage):
    scene = await stage(targets=AUTO)

    reply = await Caller("eve", scene.via(), sign=("aletheia",)).send(metadata={"own": 1})

    assert (reply.state, scene.agent.seen[0].json["params"]["message"]["metadata"]) == (
        "completed",
        {"own": 1},
    )


async def test_a_delegation_counts_beside_a_proof_alone(stage):
    scene, wallet = await stage(hotels={"callers": {"require_delegation": True}}, targets=AUTO), Wallet()

    await scene.local().send(delegation=wallet.delegate(did("alice")))

    [seen] = scene.agent.seen
    assert (seen.headers["Trust-User"], has_envelope(seen)) == (wallet.address, False)


async def test_the_receipts_of_both_sides_agree_and_show_what_was_signed(stage, tmp_path):
    scene = await stage(**recording(tmp_path, targets=AUTO))
    task = (await scene.local().send()).task
    await settled(scene.outbound)

    said = await shown(scene.inbound, "--task", task, folder_of(scene.outbound))
    [step] = await replayed(scene, task)
    files = [(await exported(proxy))[0] for proxy in (scene.outbound, scene.inbound)]

    assert {each["basis"] for each in said} == {BY_CALLER, BY_AGENT}
    assert step["send"] and step["receive"]
    assert task in await receipts("trace", *files, "--caller", did("alice"), "--json")
