"""A conversation stays with its replica, and a new one goes to a replica with few calls."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from a2a_proxy.pipeline.routing.replicas import ReplicaRoute
from a2a_proxy.wire.refusal import Reason, Refusal
from tests.support.agent import Agent
from tests.support.caller import UNSIGNED
from tests.support.client import Client, state
from tests.support.names import HTTP_PAIRS
from tests.support.replicas import holder
from tests.support.waiting import eventually

SETTINGS = {
    "the defaults": {},
    "no isolation": {"callers": {"isolate_tasks": False}},
    "audit mode": {"mode": "audit", "callers": {"min_trust": 99}},
    "anonymous callers": {"callers": {"accept": ["anonymous"]}},
}


def counts(agents):
    return [len(agent.seen) for agent in agents]


@pytest.mark.parametrize("setting", SETTINGS)
async def test_every_operation_goes_to_its_tasks_replica_from_any_proxy(
    replicated, agents, start, redis_url, setting
):
    scene = await replicated(SETTINGS[setting] | {"webhooks": {"allow": ["*"]}}, store=redis_url)
    other = await start(scene.inbound.replica())
    signing = {"sign": UNSIGNED} if setting == "anonymous callers" else {}
    for pair in HTTP_PAIRS:
        first, later = scene.caller("alice", *pair, **signing), scene.caller("alice", *pair, **signing)
        later.url = other.url("hotels")
        begun, before = await first.stream("ask"), counts(agents)
        task, home = begun.task, holder(agents, begun)

        assert (await later.send("more", task=task)).state == "input-required"
        for operation in ("get", "set_push", "get_push", "list_push", "delete_push"):
            assert not (await later.call(operation, task)).refusal
        async with later.request("subscribe", task).open() as subscription:
            await subscription.next_event()
        assert (await later.send("hello", context=begun.context)).state == "completed"
        assert (await later.send("hello", referenceTaskIds=[task])).state == "completed"
        assert (await later.call("cancel", task)).state == "canceled"

        grown = [now - then for now, then in zip(counts(agents), before, strict=True)]
        assert grown == [10 if agent is home else 0 for agent in agents]


@pytest.mark.parametrize(("spoken", "called"), [("GRPC", "GRPC"), ("GRPC", "JSONRPC"), ("JSONRPC", "GRPC")])
async def test_grpc_and_translated_calls_stay(stage, start, spoken, called):
    agents = [await start(Agent(pairs=[("1.0", spoken)], strict=True)) for _ in range(3)]
    hotels = {"url": [each.url for each in agents], "translate": spoken != called}
    scene = await stage(
        agent=agents[0], hotels=hotels | SETTINGS["anonymous callers"], outbound=False, grpc=True
    )
    client = await start(Client(scene.url, "1.0", called))
    for _ in range(8):
        task = await client.send("ask")
        assert state(await client.send("done", task_id=task.id, context_id=task.context_id)) == "completed"


@pytest.mark.parametrize("isolated", [True, False])
async def test_messages_that_begin_one_context_at_once_meet(replicated, agents, each_store, isolated):
    scene = await replicated({"callers": {"isolate_tasks": isolated}}, store=each_store)
    alice = scene.caller()

    replies = await asyncio.gather(*(alice.send(context=f"c{n % 2}") for n in range(12)))

    for context in ("c0", "c1"):
        assert len({holder(agents, each) for each in replies if each.context == context}) == 1


async def test_a_context_is_pinned_before_its_first_message_is_answered(replicated, agents):
    alice = (await replicated()).caller()
    held = asyncio.create_task(alice.send("hold", context="mine"))
    [home] = await eventually(lambda: [agent for agent in agents if agent.seen])

    assert holder(agents, await alice.send(context="mine")) is home  # It has the most calls.
    await home.release()
    await held


async def test_open_streams_count_as_calls(replicated, agents):
    scene = await replicated()
    async with AsyncExitStack() as streams:
        for _ in range(6):
            await streams.enter_async_context(scene.caller().request("stream", text="hold").open())
        assert counts(agents) == [2, 2, 2]

    async def is_idle():
        [agent] = (await scene.inbound.admin("/api/replicas")).json["items"]
        return not any(each["calls"] for each in agent["replicas"])

    await eventually(is_idle)


async def test_ties_are_broken_at_random_and_a_fixed_url_in_the_card_is_ignored(replicated, agents):
    for interface in (each for agent in agents for each in agent.card.supported_interfaces):
        interface.url = f"{agents[0].url}/" if interface.protocol_binding == "JSONRPC" else interface.url
    alice = (await replicated()).caller()
    for _ in range(50):
        await alice.send("direct")
    assert all(counts(agents))


async def test_pins_survive_another_order_a_reload_and_a_restart(replicated, agents):
    scene = await replicated()
    begun = [await scene.caller().send("ask") for _ in range(6)]
    await scene.inbound.reload({"agents": {"hotels": {"url": [f"{each.url}/" for each in agents[::-1]]}}})
    await scene.inbound.stop()
    await scene.inbound.start()

    for each in begun:
        assert (await scene.caller().send("done", task=each.task)).state == "completed"
    assert sum(counts(agents)) == 12


@pytest.mark.parametrize("isolated", [True, False])
async def test_a_context_from_before_the_list_goes_to_its_first_entry(stage, agents, isolated):
    scene = await stage(agent=agents[0], hotels={"callers": {"isolate_tasks": isolated}}, outbound=False)
    begun = [await scene.caller().send() for _ in range(6)]
    await scene.inbound.reload({"agents": {"hotels": {"url": [each.url for each in agents]}}})

    for each in begun * 2:
        assert (await scene.caller().send(context=each.context)).state == "completed"
    assert counts(agents) == [18, 0, 0]


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON", "GRPC"])
async def test_a_task_from_before_the_list_is_found_and_pinned(stage, start, agents, binding):
    scene = await stage(agent=agents[2], hotels=SETTINGS["anonymous callers"], outbound=False, grpc=True)
    client = await start(Client(scene.url, "1.0", binding))
    task = await client.send("ask")
    await scene.inbound.reload({"agents": {"hotels": {"url": [each.url for each in agents]}}})

    assert state(await client.send("more", task_id=task.id)) == "input-required"
    assert state(await client.send("done", task_id=task.id)) == "completed"
    assert counts(agents) == [1, 1, 3]


async def test_what_is_from_before_the_list_does_not_follow_a_task_that_it_refers_to(stage, agents):
    scene = await stage(agent=agents[0], outbound=False)
    alice = scene.caller()
    old, older = await alice.send("ask"), await alice.send()
    await scene.inbound.reload({"agents": {"hotels": {"url": [agents[1].url]}}})
    new = [(await alice.send()).task]
    await scene.inbound.reload({"agents": {"hotels": {"url": [each.url for each in agents]}}})

    assert holder(agents, await alice.send(context=older.context, referenceTaskIds=new)) is agents[0]
    assert (await alice.send("done", task=old.task, referenceTaskIds=new)).state == "completed"


@pytest.mark.parametrize("isolated", [True, False])
async def test_a_context_from_before_the_list_stays_after_a_message_that_was_not_sent(
    stage, agents, monkeypatch, isolated
):
    async def refuse(*_):
        raise Refusal(Reason.OVERLOADED, "retry")

    scene = await stage(agent=agents[0], hotels={"callers": {"isolate_tasks": isolated}}, outbound=False)
    alice = scene.caller()
    context = (await alice.send()).context
    await scene.inbound.reload({"agents": {"hotels": {"url": [agents[0].url]}}})
    async with alice.request("stream", text="hold").open():  # The two others are then preferred.
        await scene.inbound.reload({"agents": {"hotels": {"url": [each.url for each in agents]}}})
        with monkeypatch.context() as patch:
            patch.setattr(ReplicaRoute, "settle", refuse)
            assert (await alice.send(context=context)).refusal == "OVERLOADED"

        assert holder(agents, await alice.send(context=context)) is agents[0]


async def test_a_context_that_begins_with_a_reference_is_pinned_before_its_answer(stage, agents):
    scene = await stage(agent=agents[1], hotels={"url": [agents[1].url]}, outbound=False)
    alice = scene.caller()
    referred = [(await alice.send()).task]
    await scene.inbound.reload({"agents": {"hotels": {"url": [each.url for each in agents]}}})
    held = asyncio.create_task(alice.send("hold", context="mine", referenceTaskIds=referred))
    await eventually(lambda: len(agents[1].seen) == 2)

    assert holder(agents, await alice.send(context="mine")) is agents[1]
    await agents[1].release()
    await held
