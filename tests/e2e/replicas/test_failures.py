"""A replica that fails is passed over and comes back, and its conversations stay unless tasks are shared."""

import asyncio

import pytest
from aiohttp import web

from a2a_proxy.server.upstream import failures
from a2a_proxy.server.upstream.http import AgentClient
from tests.support import websocket
from tests.support.agent import Agent
from tests.support.caller import Caller
from tests.support.exchange import fetch
from tests.support.ports import free_port
from tests.support.replicas import holder, states
from tests.support.stub import MESSAGE, Stub
from tests.support.waiting import eventually

CARD = "/.well-known/agent-card.json"
OPEN_SERVICE = {"protocol": "http", "callers": {"accept": ["anonymous"]}}


def name(agent):
    return agent.url.removeprefix("http://")


async def test_only_a_dead_replicas_conversations_fail_and_it_comes_back(replicated, agents):
    scene = await replicated()
    alice, proxy = scene.caller(), scene.inbound
    begun = await alice.send("ask")
    await (home := holder(agents, begun)).stop()

    for reply in (await alice.send("done", task=begun.task), await alice.send(context=begun.context)):
        assert reply.refusal == "AGENT_UNREACHABLE"
        assert "the replica that has this conversation is down" in reply.error["message"]
        assert "shared_task_store" in reply.error["message"] and name(home) not in reply.body.decode()
    assert [(await alice.send()).state for _ in range(6)] == ["completed"] * 6
    await proxy.logged(event="replica down", agent="hotels", replica=name(home))
    await proxy.logged(event="call", outcome="AGENT_UNREACHABLE", address=name(home))
    assert (await states(proxy))[name(home)] == "unreachable"
    assert (await proxy.admin("/readyz")).json["replicas"] == {"hotels": {"up": 2, "down": 1}}
    await eventually(lambda: proxy.metric("a2a_proxy_agent_replicas", agent="hotels", state="down"))

    await home.start()
    await proxy.logged(event="replica up", replica=name(home))
    assert (await alice.send("done", task=begun.task)).state == "completed"
    assert name(home) not in str(await proxy.receipts())


@pytest.mark.parametrize("context", [None, "chosen"])
async def test_a_new_conversation_that_could_not_be_sent_tries_another(replicated, agents, context):
    scene = await replicated()
    alice = scene.caller()
    async with alice.request("stream", text="hold").open():  # The two others are then preferred.
        [busy] = [agent for agent in agents if agent.seen]
        await asyncio.gather(alice.send(), alice.send(), alice.call("list"))  # Their cards are then cached.
        for agent in set(agents) - {busy}:
            await agent.stop()

        begun = await alice.send("ask", context=context)

    assert holder(agents, begun) is busy
    assert holder(agents, await alice.send(context=begun.context)) is busy
    assert (await scene.inbound.logged(event="call", outcome="ANSWERED", context=begun.context))[
        "replica"
    ] == name(busy)


async def test_a_context_that_no_replica_could_take_may_begin_at_any(replicated, agents):
    alice = (await replicated()).caller()
    await alice.call("list")
    for agent in agents:
        await agent.stop()
    for n in range(4):
        refused = await alice.send(context=f"c{n}")
        assert "none of the agent's replicas can take the call" in refused.error["message"]

    await agents[2].start()
    assert [(await alice.send(context=f"c{n}")).state for n in range(4)] == ["completed"] * 4


async def test_messages_that_begin_one_context_fail_over_together(replicated, agents, monkeypatch):
    alice = (await replicated()).caller()
    await alice.call("list")
    send, dead, all_there = AgentClient.send, [], asyncio.Barrier(4)

    async def first_choice_is_dead(self, to, *rest):
        dead.append(to.upstream.port)
        if to.upstream.port != dead[0]:
            return await send(self, to, *rest)
        await all_there.wait()
        raise failures.unreachable("connection refused")

    monkeypatch.setattr(AgentClient, "send", first_choice_is_dead)

    replies = await asyncio.gather(*(alice.send(context="mine") for _ in range(4)))

    assert len({holder(agents, each) for each in replies}) == 1


async def test_a_context_that_has_reached_a_replica_stays_while_that_is_passed_over(stage, start):
    broken, sound = await start(Stub(lambda _: web.Response(status=503))), await start(Stub())
    scene = await stage(agent=sound, hotels={"url": [broken.url]}, outbound=False)
    for _ in range(3):
        await scene.caller().send(context="mine")
    await scene.inbound.reload({"agents": {"hotels": {"url": [broken.url, sound.url]}}})

    assert (await scene.caller().send(context="mine")).status == 503
    assert not sound.seen


async def test_a_conversation_whose_replica_was_removed_is_refused_and_only_to_its_owner(replicated, agents):
    scene = await replicated()
    begun = await scene.caller().send("ask")
    others = [agent.url for agent in agents if agent is not holder(agents, begun)]
    await scene.inbound.reload({"agents": {"hotels": {"url": others}}})

    reply = await scene.caller().call("get", begun.task)

    assert reply.refusal == "AGENT_UNREACHABLE" and "no longer one of the agent's" in reply.error["message"]
    assert (await scene.caller("bob").call("get", begun.task)).refusal == "TASK_NOT_FOUND"
    assert sum(len(agent.seen) for agent in agents) == 1


async def test_with_a_shared_store_a_conversation_moves_once_and_a_list_asks_one(stage, start):
    agents = [Agent() for _ in range(3)]
    for agent in agents:
        agent._tasks = agents[0]._tasks
        await start(agent)
    hotels = {"url": [each.url for each in agents], "shared_task_store": True}
    alice = (await stage(agent=agents[0], hotels=hotels, outbound=False)).caller()
    task = (await alice.send("ask")).task
    await alice.send("more", task=task)
    [home] = [agent for agent in agents if agent.seen]
    await home.stop()

    for _ in range(6):
        assert (await alice.send("more", task=task)).state == "input-required"
    assert sorted(len(agent.seen) for agent in agents) == [0, 2, 6]
    assert [each["id"] for each in (await alice.call("list")).result["tasks"]] == [task]


async def test_a_replica_that_gives_its_card_and_fails_its_calls_is_passed_over(stage, start):
    broken, sound = await start(Stub(lambda _: web.Response(status=503))), await start(Stub())
    scene = await stage(agent=sound, hotels={"url": [broken.url, sound.url]}, outbound=False)
    while len(broken.seen) < 3:
        await scene.caller().send()

    line = await scene.inbound.logged(event="replica down", replica=name(broken))
    assert "3 calls in a row failed" in line["detail"]
    broken.handler = lambda _: MESSAGE
    await scene.inbound.logged(event="replica up", replica=name(broken))


async def test_a_silent_replica_is_passed_over(stage, start):
    silent, sound = await start(Stub(lambda _: asyncio.Event().wait())), await start(Stub())
    silent.card = None
    hotels, limits = {"url": [silent.url, sound.url]}, {"limits": {"connect": "300ms"}}
    scene = await stage(agent=sound, hotels=hotels, inbound=limits, outbound=False)

    assert [(await scene.caller().send()).status for _ in range(6)] == [200] * 6
    await scene.inbound.logged(event="replica down", replica=name(silent))


async def test_the_card_and_health_are_served_while_any_replica_is_up(replicated, agents):
    scene = await replicated({"card_url": agents[0].url + CARD})
    for agent in agents:
        for path in (CARD, "/health") * 2:
            reply = await fetch(scene.url + path)
            assert reply.status == 200 and not any(name(each) in reply.body.decode() for each in agents)
        await agent.stop()
    assert (await fetch(scene.url + CARD)).refusal == "AGENT_UNREACHABLE"
    assert (await fetch(scene.url + "/health")).refusal == "AGENT_UNREACHABLE"


async def test_a_redirect_of_one_replica_counts_for_all(stage, start):
    def handler(request):
        if request.path == "/rpc/":
            return web.Response(status=307, headers={"Location": "/rpc"})
        return {"jsonrpc": "2.0", "id": 1, "result": MESSAGE}

    stubs = [await start(Stub(handler)) for _ in range(3)]
    for stub in stubs:
        stub.card["supportedInterfaces"] = [stub.card["supportedInterfaces"][0] | {"url": f"{stub.url}/rpc/"}]
    scene = await stage(agent=stubs[0], hotels={"url": [each.url for each in stubs]}, outbound=False)

    async def send(url):
        request = Caller("alice", url, scene.did).request()
        request.url = url
        return await request.send()

    location = (await send(scene.url + "/rpc/")).headers["Location"]
    assert [(await send(location)).status for _ in range(8)] == [200] * 8


async def test_a_service_is_balanced_past_a_dead_replica(run_proxy, start):
    stubs = [await start(Stub(lambda _: web.Response(text="hi"))) for _ in range(2)]
    urls = [f"http://127.0.0.1:{free_port()}", *(each.url for each in stubs)]
    proxy = await run_proxy({"agents": {"shop": {"url": urls, **OPEN_SERVICE}}})

    assert {(await fetch(proxy.url("shop") + "/cart")).body for _ in range(30)} == {b"hi"}
    assert all(each.seen for each in stubs)
    assert (await fetch(proxy.url("shop") + "/health")).status == 200


async def test_open_websockets_are_spread_evenly(run_proxy, start):
    services = [await start(websocket.WebSocketService()) for _ in range(2)]
    proxy = await run_proxy({"agents": {"shop": {"url": [each.url for each in services], **OPEN_SERVICE}}})

    sockets = [await websocket.connect(proxy.url("shop") + "/live") for _ in range(6)]

    assert [len(each.sockets) for each in services] == [3, 3]
    for socket in sockets:
        await socket.close()
