"""Which calls are translated, where they go, and what a caller is told without `translate`."""

import json
from collections import Counter
from time import time

import pytest
from aiohttp import web

from a2a_proxy.crypto import envelope
from a2a_proxy.wire import legacy_card
from tests.e2e.fleet.test_traces import Collector, attributes, flushed
from tests.e2e.translation.test_operations import OPEN, form_of
from tests.e2e.trust.audit import exported
from tests.support.agent import Agent
from tests.support.caller import ENVELOPE, UNSIGNED, Caller
from tests.support.client import Client, state
from tests.support.cors import APP, CorsAgent, allowed, listed, page, preflight
from tests.support.exchange import fetch
from tests.support.grpc_calls import GrpcRequest
from tests.support.names import HTTP_PAIRS, did, identity
from tests.support.ports import free_port
from tests.support.stub import MESSAGE, Stub
from tests.support.wallet import Wallet

NEW, OLD = ("1.0", "JSONRPC"), ("0.3", "JSONRPC")
ALICE = {"alice": 90}
V1 = {"A2A-Version": "1.0"}


def only(stub, *entries):
    """Each entry is a version, a binding and a path."""
    stub.card["supportedInterfaces"] = [
        {"url": stub.url + path, "protocolBinding": binding, "protocolVersion": version}
        for version, binding, path in entries
    ]
    return stub


async def answer(request):
    return web.json_response({"jsonrpc": "2.0", "id": (await request.json())["id"], "result": MESSAGE})


async def test_a_call_that_the_agent_can_take_passes_as_it_is_from_either_url(stage, start):
    stub = only(await start(Stub(answer)), (*NEW, "/"), (*OLD, "/old"))
    scene = await stage(agent=stub, hotels={"translate": True}, outbound=False)

    for suffix in ("", "old"):
        request = scene.caller("alice", *OLD).request(metadata={"n": 1.0})
        request.url += suffix
        assert (await request.send()).json["result"] == MESSAGE
        assert (stub.seen[-1].path, stub.seen[-1].body) == ("/old", request.body)


async def test_the_form_that_loses_least_is_chosen(stage, start):
    agent = await start(Agent(pairs=[("1.0", "GRPC"), ("0.3", "HTTP+JSON"), OLD]))
    scene = await stage(agent=agent, hotels={"translate": True}, outbound=False)

    await scene.caller("alice", "1.0", "HTTP+JSON").send()

    assert form_of(agent.seen[0]) == OLD


async def test_a_call_is_not_translated_twice(stage, start):
    agent = await start(Agent(pairs=[("1.0", "HTTP+JSON")]))
    both, with_grpc = {"translate": True}, {"outbound": {"grpc_listen": f"127.0.0.1:{free_port()}"}}
    scene = await stage(agent=agent, hotels=both, targets=both, scores=ALICE, outbound=with_grpc)

    for pair in (OLD, ("0.3", "GRPC")):
        assert state(await (await scene.client("alice", *pair)).send("hello")) == "completed"

    translated = [
        [each.get("translated_from") for each in await proxy.receipts()]
        for proxy in (scene.outbound, scene.inbound)
    ]
    assert translated == [["0.3 GRPC", None], [None, "0.3 JSONRPC"]]


async def test_an_agent_that_is_a_tenant_takes_calls_of_03(stage, start):
    agent = await start(Agent(pairs=[NEW]))
    agent.card.supported_interfaces[0].tenant = "acme"
    scene = await stage(agent=agent, hotels={"translate": True}, outbound=False)

    for pair in HTTP_PAIRS:
        assert (await scene.caller("alice", *pair).send()).state == "completed"
    foreign = await scene.caller("alice", "1.0", "HTTP+JSON").send(params={"tenant": "other"})

    assert [seen.params.tenant for seen in agent.seen] == ["acme"] * 4
    assert "not in this agent's card" in foreign.error["message"]


async def test_a_capability_fails_over_to_another_form_and_stays_there(run_proxy, start):
    """The message is large enough for its parsed form to be dropped before the first attempt."""
    spoken = {"first": OLD, "second": ("1.0", "HTTP+JSON"), "third": NEW}
    agents = {name: await start(Agent(name, pairs=[pair])) for name, pair in spoken.items()}
    registry = [
        {"did": did(name), "url": agent.url, "trust_score": 90 - rank, "capabilities": ["booking"]}
        for rank, (name, agent) in enumerate(agents.items())
    ]
    proxy = await run_proxy({"agents": {"alice": {"targets": {"translate": True}}}}, registry=registry)
    caller = Caller("alice", proxy.via("alice", "/capability/booking"), "", *NEW, sign=UNSIGNED)
    for name in agents:
        await fetch(proxy.via("alice", f"/did/{did(name)}/.well-known/agent-card.json"), headers=V1)

    asked = await caller.send("ask")
    assert (await caller.send("done", task=asked.task, context=asked.context)).state == "completed"
    assert [form_of(seen) for seen in agents["first"].seen] == [OLD, OLD]

    assert (await caller.call("list")).error is None
    assert [seen.operation for seen in agents["second"].seen] == ["list"]  # A2A 0.3 has no list.

    await agents["first"].stop()
    await agents["second"].stop()
    text = "x" * 5000
    assert (await caller.send(text)).state == "completed"

    [seen] = agents["third"].seen
    message = json.loads(seen.body)["params"]["message"]
    signed = envelope.read(message["metadata"][envelope.KEY], message["messageId"], time(), 60)
    envelope.verify(signed, envelope.parts_digest([{"text": text}]), [identity("alice").key.public])
    _, receipts = await exported(proxy)
    assert Counter(each.get("translated_to") for each in receipts) == {
        "0.3 JSONRPC": 2,
        "1.0 HTTP+JSON": 1,
        None: 1,
    }


@pytest.mark.parametrize("key", [{"translate": True}, {"targets": {"translate": True}}], ids=str)
async def test_either_key_turns_it_on_at_a_gateway(run_proxy, start, key):
    agent = await start(Agent(pairs=[("1.0", "GRPC")]))
    registry = [{"did": did("hotels"), "url": agent.url, "capabilities": ["booking"]}]
    proxy = await run_proxy({"agents": {"gate": {"gateway": True, **OPEN, **key}}}, registry=registry)

    for base in (f"/did/{did('hotels')}", "/capability/booking"):
        client = await start(Client(proxy.url("gate") + base, *OLD))
        assert state(await client.send("hello")) == "completed"
        assert (await fetch(proxy.url("gate") + base + "/health")).status == 200


async def test_what_cannot_be_expressed_is_neither_sent_nor_charged(stage, start):
    agent = await start(Agent(pairs=[("1.0", "GRPC")]))
    hotels = {"translate": True, "skills": {"book": {"delegation": {"scope": "booking", "price": "1 USD"}}}}
    scene = await stage(agent=agent, hotels=hotels, outbound=False)
    paid = {"skill": "book", "delegation": Wallet().delegate(did("alice"), limit="1 USD")}

    reply = await scene.caller().send(metadata={"order": 9007199254740993}, **paid)

    assert (reply.refusal, agent.seen) == ("MALFORMED_REQUEST", [])
    assert "metadata.order" in reply.error["message"]
    assert (await scene.inbound.logged(event="call"))["translated_to"] == "1.0 GRPC"
    assert [(await scene.caller().send(**paid)).refusal for _ in range(2)] == [None, "SPEND_LIMIT_EXCEEDED"]


@pytest.mark.parametrize(
    ("spoken", "survives"), [(("1.0", "HTTP+JSON"), True), (OLD, False), (("1.0", "GRPC"), False)]
)
async def test_an_envelope_is_passed_on_only_if_it_still_holds(stage, start, spoken, survives):
    agent = await start(Agent(pairs=[spoken], strict=True))
    hotels = {"translate": True, "callers": {"accept": ["aletheia"]}}
    scene = await stage(agent=agent, hotels=hotels, outbound=False)

    assert (await scene.caller(sign=ENVELOPE).send(metadata={"own": 1})).state == "completed"

    [seen] = agent.seen
    assert set(seen.params.message.metadata) == {"own", *([envelope.KEY] if survives else [])}
    assert seen.headers["Trust-Caller"] == did("alice")


async def test_a_redirect_of_a_translated_call_leads_the_caller_to_its_own_url(stage, start):
    async def with_a_slash(request):
        if request.path == "/a2a":
            raise web.HTTPTemporaryRedirect("/a2a/")
        return await answer(request)

    stub = only(await start(Stub(with_a_slash)), (*NEW, "/a2a"))
    scene = await stage(agent=stub, hotels={"translate": True, **OPEN}, outbound=False)
    request = scene.caller("alice", "0.3", "HTTP+JSON", sign=UNSIGNED).request()

    first, second = await request.send(), await request.send()

    assert (first.status, first.headers["Location"]) == (307, request.url)
    assert second.result["content"] == [{"text": "hello"}]

    stub.handler = lambda request: web.Response(status=302, headers={"Location": "/elsewhere"})
    assert "redirected a translated call" in (await request.send()).error["message"]


@pytest.mark.parametrize("spoken", [NEW, ("1.0", "GRPC")], ids=" ".join)
async def test_a_page_that_the_agent_allows_may_call_in_any_form(stage, start, spoken):
    agent = await start(CorsAgent(pairs=[spoken], strict=True))
    scene = await stage(agent=agent, hotels={"translate": True, **OPEN}, outbound=False)
    url = f"{scene.url}/rest/v1/tasks/t/pushNotificationConfigs/p"

    asked, stranger = await preflight(url, "DELETE"), await preflight(url, origin="https://evil.example")
    reply = await scene.caller("alice", "0.3", "HTTP+JSON").send(headers=page())

    assert (allowed(asked), allowed(stranger), allowed(reply)) == (APP, None, APP)
    assert "delete" in listed(asked, "Access-Control-Allow-Methods")


async def test_without_the_key_each_refusal_names_it(stage, start):
    agent = await start(Agent(pairs=[("1.0", "HTTP+JSON")]))
    scene = await stage(agent=agent, scores=ALICE)
    by_capability = scene.local("alice", *OLD)
    by_capability.url = scene.outbound.via("alice", "/capability/hotel-booking")

    assert "set translate: true" in (await scene.caller("alice", *OLD).send()).error["message"]
    for caller in (scene.local("alice", *OLD), by_capability):
        assert "set targets.translate: true" in (await caller.send()).error["message"]
    assert "translate" not in (await fetch(f"{scene.url}/favicon.ico")).body.decode()
    assert agent.seen == []


async def test_without_the_key_the_agent_decides_on_a_version_and_its_error_leads_to_the_key(stage, start):
    error = b'{"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "Method not found"}}'
    stub = only(await start(Stub(answer)), (*NEW, "/"))
    scene = await stage(agent=stub, outbound=False)

    taken = await scene.caller("alice", *OLD).send()
    stub.handler = lambda request: web.Response(body=error, content_type="application/json")
    turned_down, own_version = await scene.caller("alice", *OLD).send(), await scene.caller().send()

    assert ["Trust-Hint" in each.headers for each in (taken, turned_down, own_version)] == [
        False,
        True,
        False,
    ]
    assert turned_down.body == error
    line = await scene.inbound.logged(request_id=turned_down.headers["X-Request-Id"])
    assert "translate: true" in line["hint"] and line["hint"] == turned_down.headers["Trust-Hint"]


async def test_a_grpc_call_that_finds_no_interface_is_told_the_true_cause(stage, start):
    scene = await stage(
        agent=await start(Agent(pairs=[OLD])), targets={"translate": True}, scores=ALICE, grpc=True
    )
    service = await start(Stub())
    scene.outbound.registry.append({"did": did("files"), "url": service.url, "protocol": "http"})
    await scene.outbound.reload()

    async def refusal(proxy, side, headers):
        caller = scene.caller(sign=UNSIGNED)
        request = GrpcRequest.like(caller.request(), caller, proxy.config[side]["grpc_listen"], headers)
        return (await request.send()).phrase

    assert "set translate: true" in await refusal(scene.inbound, "inbound", {})
    to_service = await refusal(scene.outbound, "outbound", {"Trust-Target": f"/did/{did('files')}"})
    assert "has no GRPC interface" in to_service


async def test_an_interface_that_states_no_version_is_of_10_whatever_the_sdk_adds(stage, start):
    """Microsoft Agent Framework has such a card, into which a2a-sdk writes the `url` of 0.3."""
    agent = await start(Agent(pairs=[NEW], strict=True))
    agent.card.supported_interfaces[0].ClearField("protocol_version")
    scene = await stage(agent=agent, targets={"translate": True}, scores=ALICE)
    assert "set translate: true" in (await scene.caller("alice", *OLD).send()).headers["Trust-Hint"]
    assert (await scene.local("alice", *OLD).send()).state == "completed"

    await scene.inbound.reload({"agents": {"hotels": {"translate": True}}})

    assert "url" in (await fetch(agent.url + "/.well-known/agent-card.json")).json
    assert (await scene.caller("alice", *OLD).send()).state == "completed"


async def test_the_old_route_of_the_extended_card_is_translated_only_for_an_agent_without_03(stage, start):
    async def card(request):
        more = stub.card | {"name": "more"}
        return more if request.method == "POST" else web.json_response(more)

    stub = await start(Stub(card))
    for entries, folder, reached in [
        ([(*NEW, "/a2a"), (*OLD, "/a2a")], "/a2a", "/a2a" + legacy_card.PATH),
        ([(*NEW, "/")], "", "/"),
    ]:
        scene = await stage(agent=only(stub, *entries), hotels={"translate": True, **OPEN}, outbound=False)
        reply = await fetch(scene.url + folder + legacy_card.PATH)
        assert (reply.json["name"], stub.seen[-1].path) == ("more", reached)


@pytest.mark.parametrize("spoken", HTTP_PAIRS, ids=" ".join)
async def test_an_outbound_envelope_and_a_scopes_ids_fit_the_translated_message(stage, start, spoken):
    agent = await start(Agent(pairs=[spoken], strict=True))
    targets = {"translate": True, "sign": ["aletheia"]}
    scene = await stage(
        agent=agent, hotels={"callers": {"accept": ["aletheia"]}}, targets=targets, scores=ALICE
    )
    data = {"z": 3, "a": [3.0, 9007199254740993, 1e21, None, "Grüße"]}
    caller = scene.local(
        "alice", "1.0", "HTTP+JSON" if spoken == NEW else "JSONRPC", headers={"Trust-Scope": "s"}
    )
    parts = [
        {"text": "ask", "metadata": {"k": 1}},
        {"data": data},
        {"raw": "AAEC", "mediaType": "a/b", "filename": "f"},
    ]

    first, second = await caller.send(parts=parts), await caller.send("done")

    assert (first.state, second.state, second.task) == ("input-required", "completed", first.task)
    assert {seen.headers["Trust-Method"] for seen in agent.seen} == {"aletheia"}
    assert b"[3.0,9007199254740993,1e+21,null," in agent.seen[0].body


async def test_each_span_has_its_own_form(stage, start):
    collector, agent = await start(Collector()), await start(Agent(pairs=[NEW]))
    traces = {"traces": {"endpoint": collector.url, "sample": 1}}
    scene = await stage(agent=agent, hotels={"translate": True}, inbound=traces, outbound=False)

    await scene.caller("alice", *OLD).send()

    spans = map(attributes, await flushed(scene, collector))
    said = {each["rpc.method"]: each.get("a2a.translated_from") for each in spans}
    assert said == {"message/send": "0.3 JSONRPC", "SendMessage": None}


async def ranked(run_proxy, start, **spoken):
    """Returns the candidates of one capability, best first, and a caller of it whose proxy translates."""
    agents = {name: await start(Agent(name, pairs=[pair])) for name, pair in spoken.items()}
    registry = [
        {"did": did(name), "url": agent.url, "trust_score": 90 - rank, "capabilities": ["booking"]}
        for rank, (name, agent) in enumerate(agents.items())
    ]
    proxy = await run_proxy({"agents": {"alice": {"targets": {"translate": True}}}}, registry=registry)
    return agents, Caller("alice", proxy.via("alice", "/capability/booking"), "", *NEW, sign=UNSIGNED)


async def test_a_capability_passes_over_a_candidate_that_cannot_express_the_call(run_proxy, start):
    agents, caller = await ranked(run_proxy, start, first=OLD, second=OLD, third=("1.0", "HTTP+JSON"))
    named = [{"text": "x" * 5000, "filename": "a.txt"}]

    assert (await caller.send(parts=named)).state == "completed"
    assert (await caller.send()).state == "completed"
    assert [len(agent.seen) for agent in agents.values()] == [1, 0, 1]

    await agents["third"].stop()
    assert (await caller.send(parts=named)).refusal == "AGENT_UNREACHABLE"


async def test_a_candidate_that_is_down_is_the_cause_if_no_other_can_express_the_call(run_proxy, start):
    agents, caller = await ranked(run_proxy, start, first=NEW, second=OLD)
    assert (await caller.send()).state == "completed"
    await agents["first"].stop()

    reply = await caller.send(parts=[{"text": "a", "filename": "a.txt"}])

    assert (reply.refusal, agents["second"].seen) == ("AGENT_UNREACHABLE", [])
    assert "filename" in reply.error["message"]


@pytest.mark.parametrize("translate", [True, False])
async def test_a_list_of_the_callers_own_tasks_keeps_its_numbers(stage, start, translate):
    numbers = b'{"a":1.10,"b":1e400,"c":0.12345678901234567890123}'
    task = b'{"id":"t","status":{"state":"TASK_STATE_WORKING"},"metadata":%b}' % numbers

    async def answer(request):
        result = b'{"tasks":[%b]}' if (await request.json())["method"] == "ListTasks" else b'{"task":%b}'
        return web.json_response(body=b'{"jsonrpc":"2.0","id":1,"result":%b}' % (result % task))

    stub = only(await start(Stub(answer)), (*NEW, "/"))
    scene = await stage(agent=stub, hotels={"translate": translate}, outbound=False)
    caller = scene.caller("alice", "1.0", "HTTP+JSON" if translate else "JSONRPC")
    await caller.send()

    assert numbers in (await caller.call("list")).body


async def test_without_the_key_a_card_that_lacks_the_clients_version_leads_to_it(stage, start):
    scene = await stage(agent=only(await start(Stub()), (*NEW, "/")))

    for base, key in ((scene.url, "set translate"), (scene.via(), "set targets.translate")):
        url = base.rstrip("/") + "/.well-known/agent-card.json"
        assert key in (await fetch(url)).headers["Trust-Hint"]
        assert "Trust-Hint" not in (await fetch(url, headers=V1)).headers
