"""Faults that other gateways shipped. Each test names its public report."""

import asyncio
import json

import pytest
from a2a.client.card_resolver import parse_agent_card
from a2a.utils.signing import InvalidSignaturesError, create_signature_verifier
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from a2a_proxy.crypto.encoding import b64, unb64
from tests.support.caller import UNSIGNED, Caller
from tests.support.exchange import fetch
from tests.support.names import HTTP_PAIRS, identity
from tests.support.stub import MESSAGE, Stub, event, stream

CARD = "/.well-known/agent-card.json"
HOTELS_KEY = Ed25519PublicKey.from_public_bytes(identity("hotels").key.public)

each_pair = pytest.mark.parametrize(("version", "binding"), HTTP_PAIRS)


def urls(card):
    return {entry["url"] for entry in card["supportedInterfaces"]}


async def agent_at(start, card_path, interface):
    """An agent whose card is at one path only, and lists one JSON-RPC interface."""
    stub = Stub(lambda request: web.json_response(answers.get(request.path, {}), status=status(request)))
    listed = {"url": stub.url + interface, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    answers = {card_path: stub.card | {"supportedInterfaces": [listed]}, interface: {"result": MESSAGE}}

    def status(request):
        return 200 if request.path in answers else 404

    stub.card = None
    return await start(stub)


@pytest.mark.parametrize("url", ["/svc/cal", "/svc/cal/"])
@pytest.mark.parametrize("suffix", ["/", "", "/rpc"])
async def test_the_agents_own_prefix_is_not_repeated(start, run_proxy, url, suffix):
    """agentgateway#2981"""
    agent = await agent_at(start, "/svc/cal" + CARD, "/svc/cal" + suffix)
    proxy = await run_proxy({"agents": {"cal": {"url": agent.url + url, "path": "/pub/cal"}}})
    request = Caller("alice", proxy.url("cal"), proxy.did("cal")).request()

    [request.url] = urls((await fetch(proxy.url("cal") + CARD)).json)

    assert request.url == proxy.inbound_url + "/pub/cal" + suffix
    assert (await request.send()).result == MESSAGE["message"]
    assert agent.seen[-1].path == "/svc/cal" + suffix


async def test_urls_come_from_public_url_alone(stage):
    """agentgateway#1031"""
    scene = await stage(inbound={"inbound": {"public_url": "https://agents.example.com"}}, outbound=False)
    forged = {"Host": "evil.example", "X-Forwarded-Proto": "http", "Forwarded": "host=evil.example"}
    forged |= {"X-Forwarded-Host": "evil.example", "X-Forwarded-Prefix": "/evil"}

    card, document = [await fetch(scene.url + path, headers=forged) for path in (CARD, "/did.json")]
    extended = await scene.caller(headers=forged).call("extended_card")

    public = "https://agents.example.com/agents/hotels"
    assert urls(card.json) == urls(extended.result) == {public + "/", public + "/rest"}
    assert document.json["service"][0]["serviceEndpoint"] == public


@pytest.mark.parametrize("extended", [False, True])
async def test_no_stale_signature_is_served_and_the_sdk_verifies_the_new_one(scene, extended):
    """agentgateway#2701"""
    for card in (scene.agent.card, scene.agent.extended_card):
        card.signatures.add(protected="e30", signature="stale")

    async def served(caller):
        return (await (caller.call("extended_card") if extended else fetch(caller.url + CARD))).result

    inbound = await served(scene.caller())
    verify = create_signature_verifier(lambda kid, jku: HOTELS_KEY, ["EdDSA"])

    assert "stale" not in json.dumps(inbound)
    verify(parse_agent_card(json.loads(json.dumps(inbound))))
    with pytest.raises(InvalidSignaturesError):
        verify(parse_agent_card(inbound | {"name": "changed"}))
    local = scene.local()
    local.url = local.url.rstrip("/")
    assert "signatures" not in await served(local)


@pytest.mark.parametrize("card_path", [CARD, "/.well-known/agent.json", "/rpc/.well-known/agent.json"])
async def test_the_card_is_found_under_the_url_and_then_at_the_origin(start, run_proxy, card_path):
    """mcp-gateway-registry#1724"""
    agent = await agent_at(start, card_path, "/rpc")
    proxy = await run_proxy({"agents": {"shop": {"url": agent.url + "/rpc"}}})

    reply = await Caller("alice", proxy.url("shop"), proxy.did("shop")).send()

    assert reply.result == MESSAGE["message"]
    assert [agent.seen[n].path for n in (0, -2, -1)] == ["/rpc" + CARD, card_path, "/rpc"]


@pytest.mark.parametrize("version", ["1.0", "1.0.1", "0.3", None])
async def test_the_version_and_extensions_reach_the_agent_unchanged(stubbed, version):
    """aisix#911"""
    scene = await stubbed()
    headers = {"A2A-Version": version, "A2A-Extensions": "urn:a, urn:b"}

    await fetch(scene.url + CARD, headers={"A2A-Version": version} if version else {})
    assert scene.agent.card_fetches[-1].headers.get("A2A-Version") == version

    await scene.local(version=(version or "0.3")[:3]).send(headers=headers)
    assert {name: scene.agent.seen[-1].headers.get(name) for name in headers} == headers


@each_pair
async def test_a_short_event_arrives_before_the_next_is_written(stubbed, version, binding):
    """xagent#1358"""
    heard = asyncio.Event()

    async def pausing(request):
        response = await stream(request, {"n": 1})
        await heard.wait()
        await response.write(await event(request, {"n": 2}))
        return response

    scene = await stubbed(pausing)

    async with scene.local("alice", version, binding).request("stream").open() as reply:
        await reply.next_event()
        assert (reply.result, reply.headers.getall("X-Accel-Buffering")) == ({"n": 1}, ["no"])
        heard.set()
        await reply.finish()
    assert reply.result == {"n": 2}


@each_pair
async def test_a_refused_stream_is_never_200_with_plain_json(stage, version, binding):
    """a2a-rs#134"""
    consent = {"delegation": {"scope": "booking", "reason": "Booking needs your approval"}}
    scene = await stage(hotels={"callers": {"min_trust": 50}, "skills": {"search": {}, "book": consent}})
    alice, bob = (scene.local(name, version, binding) for name in ("alice", "bob"))

    replies = {
        "SIGNATURE_REQUIRED": await scene.caller("eve", version, binding, sign=UNSIGNED).stream(),
        "TRUST_SCORE_BELOW_THRESHOLD": await bob.stream(skill="search"),
        "MALFORMED_REQUEST": await alice.stream(contextId_=1),
        "TASK_NOT_FOUND": await alice.call("subscribe", "unknown"),
        "DELEGATION_REQUIRED": await alice.stream(skill="book"),
    }

    for reason, reply in replies.items():
        assert reply.refusal == reason
        assert reply.status >= 400 or (reply.streams and len(reply.events) == 1), reply


async def test_a_card_is_signed_over_its_rfc_8785_form(stubbed):
    """a2a-python#1174"""
    scene = await stubbed(outbound=False)
    wide, rocket = "\uff21", "🚀"
    scene.agent.card |= {"name": "Zoë", "p": {"n": 0.000002, "k": 3.0, wide: 1, rocket: 2}}

    card = (await fetch(scene.url + CARD)).json

    signature = card.pop("signatures")[0]
    plain = json.dumps(card | {"p": "P"}, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    signed = plain.replace('"P"', f'{{"k":3,"n":0.000002,"{rocket}":2,"{wide}":1}}')
    assert '"name":"Zoë","p":{"k":3,' in signed
    text = f"{signature['protected']}.{b64(signed.encode())}"
    HOTELS_KEY.verify(unb64(signature["signature"]), text.encode())


@each_pair
async def test_anothers_running_task_looks_unknown_and_goes_on(scene, version, binding):
    """a2a-python#1159"""
    alice, bob = (scene.caller(name, version, binding) for name in ("alice", "bob"))
    task = (await alice.send("hold", wait=False)).task

    for operation in ("subscribe", "cancel", "get", "send", "get_push", "list_push", "delete_push"):
        hers, unknown = await bob.call(operation, task), await bob.call(operation, "unknown")
        assert (hers.refusal, hers.status, hers.json) == ("TASK_NOT_FOUND", unknown.status, unknown.json)

    assert len(scene.agent.seen) == 1
    assert (await alice.call("get", task)).state in ("submitted", "working")


@each_pair
async def test_a_webhook_in_a_send_is_checked_like_any_other(stubbed, version, binding):
    """a2a-js#584"""
    task = {"task": {"id": "t1", "status": {"state": "TASK_STATE_WORKING"}}}
    scene = await stubbed(lambda _: task, hotels={"webhooks": {"allow": ["*.example.com"]}}, outbound=False)
    alice, bad = scene.caller("alice", version, binding), "https://hooks.example.net/"

    assert (await alice.send(webhook="https://hooks.example.com/")).task == "t1"
    replies = [await alice.call(operation, "t1", webhook=bad) for operation in ("send", "stream", "set_push")]
    for holder in ("pushNotificationConfig", "push_notification", "task_push_notification_config"):
        replies.append(await alice.send(params={"configuration": {holder: {"url": bad}}}))

    assert {reply.refusal for reply in replies} == {"WEBHOOK_NOT_ALLOWED"}
    assert len(scene.agent.seen) == 1
