"""A handle works from its call's claim until its task or reply ends, and no longer."""

import asyncio
import json
import time

import pytest
from aiohttp import web

from a2a_proxy.pipeline.handles import life
from tests.e2e.handles.trip import message, task
from tests.support import release
from tests.support.agent import Agent
from tests.support.clock import Clocks
from tests.support.redis import RedisCluster, RedisServer
from tests.support.stub import Stub, event, stream
from tests.support.waiting import eventually
from tests.support.websocket import WebSocketService, connect

ERROR = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "no"}}
ERROR_EVENT = f"data: {json.dumps(ERROR)}\n\n".encode()


async def test_whichever_call_sees_the_task_end_ends_all_its_handles_on_every_replica(plan, start, tmp_path):
    with RedisServer(tmp_path) as redis:
        docs = release.file("docs/storage.md") if release.is_available() else None
        redis.add_documented_user(docs)
        trip = await plan(store=f"redis://a2a-proxy:PASSWORD@{redis.address}", store_prefix="a2a")
        replica = await start(trip.front.replica())
        here, there = trip.user(), trip.user(proxy=replica)
        bystander = await trip.open_handle()

        for ending in ("send", "stream", "cancel"):
            asked, handles = await here.send("ask"), [trip.handle]
            await there.call("stream", asked.task, text="more")
            handles.append(trip.handle)
            assert (await there.call("get", asked.task)).state == "input-required"
            assert not await trip.is_live(trip.handle)  # That of a get ends with its reply.
            assert [await trip.is_live(each, replica) for each in handles] == [True, True]

            await there.call(ending, asked.task, **({} if ending == "cancel" else {"text": "done"}))
            assert [await trip.is_live(each) for each in (*handles, trip.handle)] == [False] * 3

            assert (await here.call("send", asked.task, text="again")).error
            assert [await trip.is_live(each) for each in (*handles, trip.handle)] == [False] * 3

        for look in ("get", "list", "subscribe"):
            working, handle = await here.send("hold", wait=False), trip.handle
            assert await trip.is_live(handle, replica)
            if look == "subscribe":
                async with there.request(look, working.task).open() as events:
                    await events.next_event()
                    await trip.planner.release()
                    await events.finish()
            else:
                await trip.planner.release()
                await eventually(lambda: not trip.planner._behaviour.held)
                assert await trip.is_live(handle)  # No proxy has seen the end yet.
                await there.call(look, working.task if look == "get" else None)
            assert not await trip.is_live(handle), look

        assert await trip.is_live(bystander)


async def test_a_reply_with_no_task_ends_it(plan, start, each_store):
    planner = await start(Stub())
    trip = await plan(planner=planner, **({"store": each_store} if each_store else {}))

    async def hang_up(request):
        request.transport.abort()
        return web.Response()

    for operation, answer in {
        "a message": ("send", lambda _: message()),
        "a message that names a task": ("send", lambda _: message(taskId="t9")),
        "an error": ("send", lambda _: web.json_response(ERROR)),
        "a 500": ("send", lambda _: web.Response(status=500)),
        "no JSON": ("send", lambda _: web.Response(text="OK")),
        "no answer": ("send", hang_up),
        "a streamed message": ("stream", lambda request: stream(request, message())),
        "an empty stream": ("stream", stream),
        "a streamed error": ("stream", lambda request: stream(request, ERROR_EVENT)),
    }.values():
        during = []

        async def handler(request, answer=answer, during=during):
            during.append(await trip.is_live(trip.handle))
            result = answer(request)
            return await result if asyncio.iscoroutine(result) else result

        planner.handler = handler
        await trip.user().call(operation)
        assert (during, await trip.is_live(trip.handle)) == ([True], False), (operation, answer)


async def test_it_lives_while_its_task_works_whatever_else_fails(plan, start):
    planner = await start(Stub(lambda request: stream(request, task("WORKING"), ERROR_EVENT, message())))
    trip = await plan(planner=planner)
    await trip.user().stream()
    assert await trip.is_live(first := trip.handle)

    for answer in (
        lambda _: web.json_response(ERROR),
        lambda _: web.Response(status=500),
        lambda _: message(),
    ):
        planner.handler = answer
        await trip.user().call("send", "t1")
        assert (await trip.is_live(first), await trip.is_live(trip.handle)) == (True, False)

    planner.handler = lambda _: task("CANCELED")["task"]
    assert (await trip.user("ben").call("cancel", "t1")).refusal == "TASK_NOT_FOUND"
    assert await trip.is_live(first)
    await trip.user().call("get", "t1")
    assert not await trip.is_live(first)


async def test_it_is_dead_by_the_last_event_and_a_reused_task_id_revives_none(plan, start):
    going_on = asyncio.Queue()

    async def handler(request):
        response = await stream(request, task("WORKING"))
        while update := await going_on.get():
            await response.write(await event(request, update))
        return response

    trip = await plan(planner=await start(Stub(handler)))
    async with trip.user().request("stream").open() as events:
        await events.next_event()
        assert await trip.is_live(first := trip.handle)
        going_on.put_nowait(task("COMPLETED", "of another agent"))
        await events.next_event()
        assert await trip.is_live(first)
        going_on.put_nowait(task("FAILED"))
        await events.next_event()
        assert not await trip.is_live(first)
        going_on.put_nowait(None)
        await events.finish()

    going_on.put_nowait(None)
    await trip.user().stream()  # The stream ends, and its task goes on.
    assert (await trip.is_live(first), await trip.is_live(trip.handle)) == (False, True)


@pytest.mark.parametrize("how", ["leaves", "leaves a stream", "times out"])
async def test_it_survives_a_caller_that(plan, how):
    trip = await plan(**({"limits": {"response": "200ms"}} if how == "times out" else {}))
    calling = asyncio.create_task(trip.user().call("stream" if "stream" in how else "send", text="hold"))
    await eventually(lambda: trip.planner._behaviour.held)
    handle = trip.handle
    if how != "times out":
        calling.cancel()
    await asyncio.wait([calling])
    await trip.front.logged(outcome="AGENT_TIMEOUT" if how == "times out" else "CALLER_LEFT")
    await trip.front.reload({"limits": {"response": "1m"}})
    assert await trip.is_live(handle)

    await trip.planner.release()
    if "stream" not in how:
        await trip.front.logged(event="lingered")
        assert not await trip.is_live(handle)


async def test_it_ends_when_the_agent_hangs_up_after_its_caller_left(plan, start):
    left = asyncio.Event()

    async def hang_up(request):
        await left.wait()
        request.transport.abort()
        return web.Response()

    trip = await plan(planner=await start(Stub(hang_up)))
    calling = asyncio.create_task(trip.user().send())
    await eventually(lambda: trip.planner.seen)
    calling.cancel()
    await trip.front.logged(outcome="CALLER_LEFT")
    left.set()
    await trip.front.logged(event="lingered")
    assert not await trip.is_live(trip.handle)


async def test_it_expires_with_the_token_or_the_limit(plan, monkeypatch):
    clocks = Clocks(monkeypatch)
    trip = await plan(limits={"context": "5m"})
    brief, usual = await trip.open_handle(exp=time.time() + 100), await trip.open_handle()

    clocks.step(101)  # The store does not believe a step yet, and still has the key.
    without_chain = trip.onward(brief, peer="cars")  # A chain would be refused for its own expiry.
    assert (await without_chain.send("direct")).refusal == "USER_INVALID"
    clocks.step(-101)
    clocks.wait(101)
    assert (await trip.is_live(brief), await trip.is_live(usual)) == (False, True)
    clocks.wait(200)
    assert not await trip.is_live(usual)
    clocks.step(-301)
    assert not await trip.is_live(usual)


async def test_a_token_within_its_leeway_brings_a_dead_one_and_the_log_says_so(plan):
    trip = await plan()
    assert not await trip.is_live(await trip.open_handle(exp=time.time() - 5))
    assert "has expired" in (await trip.front.logged(side="inbound", event="call"))["hint"]


async def test_a_translated_call_ends_it_too(plan, start):
    trip = await plan(planner=await start(Agent(pairs=[("0.3", "JSONRPC")])), rules={"translate": True})
    user = trip.user()
    user.binding = "HTTP+JSON"
    asked, handle = await user.stream("ask"), trip.handle
    assert await trip.is_live(handle)
    assert (await user.call("cancel", asked.task)).state == "canceled"
    assert not await trip.is_live(handle)


async def test_it_lasts_as_long_as_a_websocket(plan, start):
    trip = await plan(planner=await start(WebSocketService()), rules={"protocol": "http"})
    async with connect(trip.front.url("planner") + "/ws", trip.user().headers):
        handle = trip.planner.requests[-1].headers["Trust-Context"]
        await trip.onward(handle).send()
        assert trip.peer.seen[-1].headers["Trust-User"] == trip.name("ann")
    assert not await trip.is_live(handle)


async def test_a_task_keeps_only_its_latest_handles(plan, monkeypatch):
    monkeypatch.setattr(life, "MAX_TURNS", 2)
    trip = await plan()
    asked, handles = await trip.user().send("ask"), [trip.handle]
    for _ in range(2):
        await trip.user().call("send", asked.task, text="more")
        handles.append(trip.handle)
    assert [await trip.is_live(each) for each in handles] == [False, True, True]


async def test_on_a_cluster_and_in_an_outage(plan, tmp_path):
    with RedisCluster(tmp_path) as cluster:
        trip = await plan(store=cluster.url)
        asked, handle, other = await trip.user().send("ask"), trip.handle, await trip.open_handle()
        assert await trip.is_live(handle)
        await trip.user().call("cancel", asked.task)
        assert not await trip.is_live(handle)
    before = len(trip.peer.seen)
    assert (await trip.onward(other).send()).refusal == "STORE_UNAVAILABLE"
    assert len(trip.peer.seen) == before
