"""A list shows the caller's own tasks alone, and pages to the end."""

import pytest

from a2a_proxy.pipeline.inbound import task_list
from tests.support.names import HTTP_BINDINGS
from tests.support.stub import Stub


async def pages(caller, token_key="pageToken", **params):
    found = [(await caller.call("list", params=params)).result]
    while token := found[-1]["nextPageToken"]:
        assert len(found) < 100
        found.append((await caller.call("list", params=params | {token_key: token})).result)
    return found


def ids(found):
    return [task["id"] for page in found for task in page["tasks"]]


@pytest.mark.parametrize("binding", HTTP_BINDINGS)
async def test_paging_among_others_tasks_at_the_official_server(stage, each_store, binding, monkeypatch):
    monkeypatch.setattr(task_list, "SCAN_SIZE", 5)  # so that few tasks fill many of the agent's pages
    scene = await stage(store=each_store, outbound=False)
    alice, bob = scene.caller("alice", binding=binding), scene.caller("bob")
    hers = []
    for others in (7, 0, 0, 12, 1, 4):
        hers.insert(0, (await alice.send()).task)
        for _ in range(others):
            await bob.send()

    for size in (1, 2, 4, 6, 7):
        found = await pages(alice, pageSize=size)
        assert ids(found) == hers
        assert [len(page["tasks"]) for page in found] == [len(hers[n : n + size]) for n in range(0, 6, size)]
        assert {page["totalSize"] for page in found} == {6}
    assert ids(await pages(alice)) == ids(await pages(alice, "page_token", page_size=2)) == hers
    assert ids(await pages(scene.caller("carol", binding=binding), pageSize=2)) == []


@pytest.mark.parametrize("size", [1, 5, 100])
async def test_paging_among_thousands(stage, start, size):
    """One gap is longer than the proxy scans for a page."""
    everybody, hers = [f"t{n}" for n in range(4000)], [3, 4, 99, 100, 450, 3100, 3101, 3999]
    unsent = iter(hers)

    async def handler(request):
        call = await request.json()
        if call["method"] == "SendMessage":
            return {"task": {"id": everybody[next(unsent)]}}
        first = int(call["params"].get("pageToken", "t0")[1:])
        *page, following = [*everybody, ""][first : first + call["params"]["pageSize"] + 1]
        return {"tasks": [{"id": task} for task in page], "nextPageToken": following, "totalSize": 4000}

    alice = (await stage(agent=await start(Stub(handler)), outbound=False)).caller()
    for _ in hers:
        await alice.send()

    found = await pages(alice, pageSize=size)

    assert ids(found) == [everybody[n] for n in hers]
    assert all(len(page["tasks"]) <= size and page["totalSize"] <= len(hers) for page in found)
    assert found[-1]["totalSize"] == len(hers)


async def test_a_page_token_serves_only_the_caller_that_was_given_it(scene):
    alice, bob = scene.caller(), scene.caller("bob")
    for caller in (alice, bob, alice):
        await caller.send()
    token = (await alice.call("list", params={"pageSize": 1})).result["nextPageToken"]
    scene.agent.seen.clear()

    for caller, given in ((bob, token), (alice, token[:-2]), (alice, "é"), (alice, 7), (alice, ["x"])):
        assert (await caller.call("list", params={"pageToken": given})).refusal == "MALFORMED_REQUEST"
    assert scene.agent.seen == []


async def test_the_agent_still_judges_and_applies_the_filters(scene):
    alice = scene.caller()
    done, asked = await alice.send(), await alice.send("ask")
    await scene.caller("bob").send("ask")

    assert ids(await pages(alice, contextId=done.context)) == [done.task]
    assert ids(await pages(alice, status="TASK_STATE_INPUT_REQUIRED", pageSize=1)) == [asked.task]
    assert (await alice.call("list", params={"pageSize": 5000})).error["code"] == -32602
