"""A task list covers all replicas."""

import pytest

from tests.support.replicas import has_task, holder
from tests.support.stub import Stub


async def pages(caller, size, between=None):
    token, found = "", []
    while True:
        params = {"pageSize": size, **({"pageToken": token} if token else {})}
        found.append(reply := await caller.call("list", params=params))
        if not (token := reply.result.get("nextPageToken")):
            return found
        if between:
            await between()


def ids(replies):
    return [task["id"] for reply in replies for task in reply.result["tasks"]]


@pytest.mark.parametrize(("binding", "isolated"), [("JSONRPC", True), ("HTTP+JSON", False)])
async def test_pages_give_each_task_once_and_the_latest_first(replicated, binding, isolated):
    scene = await replicated({"callers": {"isolate_tasks": isolated}})
    alice, made = scene.caller("alice", "1.0", binding), []
    for n in range(15):
        task = (await scene.caller("alice" if n % 3 else "bob").send()).task
        made += [task] if n % 3 or not isolated else []

    for size in (1, 4, len(made), 100):
        found = await pages(alice, size)
        assert ids(found) == made[::-1]
        assert {len(each.result["tasks"]) for each in found[:-1]} <= {size}
        assert {each.result["totalSize"] for each in found} == {len(made)}
        assert not any("Replicas-Missing" in each.headers for each in found)


async def test_tasks_that_begin_meanwhile_repeat_and_hide_none(replicated):
    alice = (await replicated()).caller()
    made = [(await alice.send()).task for _ in range(9)]

    listed = ids(await pages(alice, 4, between=alice.send))

    assert [each for each in listed if each in made] == made[::-1]


async def test_a_list_says_how_many_replicas_it_lacks(replicated, agents):
    scene = await replicated(outbound={})
    made = [await scene.caller().send() for _ in range(9)]
    await (dead := holder(agents, made[0])).stop()

    found = await pages(scene.local(), 2)

    assert ids(found) == [each.task for each in made[::-1] if not has_task(dead, each.task)]
    assert {each.headers["Replicas-Missing"] for each in found} == {"1"}
    for agent in agents:
        await agent.stop()
    assert (await scene.caller().call("list")).refusal == "AGENT_UNREACHABLE"


async def test_a_list_of_one_context_asks_only_its_replica(replicated, agents):
    alice = (await replicated()).caller()
    begun = await alice.send()

    assert ids([await alice.call("list", context=begun.context)]) == [begun.task]
    assert [agent for agent in agents if agent.seen] == [holder(agents, begun)]


async def test_the_agents_own_error_and_a_token_of_another_kind_are_told(replicated, agents):
    scene = await replicated()
    alice = scene.caller()
    for _ in range(2):
        await alice.send()
    token = (await alice.call("list", params={"pageSize": 1})).result["nextPageToken"]

    assert (await alice.call("list", params={"pageSize": 1000})).error["code"] == -32602
    assert (
        await scene.caller("bob").call("list", params={"pageToken": token})
    ).refusal == "MALFORMED_REQUEST"
    await scene.inbound.reload({"agents": {"hotels": {"url": agents[0].url}}})
    assert "list from the start" in (await alice.call("list", params={"pageToken": token})).error["message"]


async def test_replicas_that_neither_page_nor_date_their_tasks_lose_none(stage, start):
    lists = [[{"id": f"{replica}{n}"} for n in range(5)] for replica in "ab"]
    stubs = [await start(Stub(lambda _, tasks=tasks: {"tasks": tasks})) for tasks in lists]
    hotels = {"url": [each.url for each in stubs], "callers": {"isolate_tasks": False}}
    scene = await stage(agent=stubs[0], hotels=hotels, outbound=False)

    assert ids(await pages(scene.caller(), 2)) == [task["id"] for tasks in lists for task in tasks]


async def test_a_place_that_is_counted_off_is_not_shifted_by_new_tasks(stage, start):
    tasks = [{"id": f"old{n}"} for n in range(5)]
    stub = await start(Stub(lambda _: {"tasks": tasks}))
    hotels = {"url": [stub.url], "callers": {"isolate_tasks": False}}
    scene, made = await stage(agent=stub, hotels=hotels, outbound=False), [task["id"] for task in tasks]

    async def begin_one():
        tasks.insert(0, {"id": f"new{len(tasks)}"})

    assert ids(await pages(scene.caller(), 2, between=begin_one)) == made
