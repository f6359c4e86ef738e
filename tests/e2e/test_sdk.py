"""The official Python client and server, neither changed, through two proxies."""

import pytest
from a2a.utils.errors import TaskNotFoundError

from tests.support.client import state
from tests.support.names import did

PAIRS = [(version, binding) for version in ("1.0", "0.3") for binding in ("JSONRPC", "HTTP+JSON", "GRPC")]


@pytest.mark.parametrize(("version", "binding"), PAIRS)
async def test_send_stream_get_and_cancel(stage, each_store, version, binding):
    scene = await stage(store=each_store, grpc=binding == "GRPC", targets={"require_proof": True})
    alice = await scene.client("alice", version, binding)

    sent = await alice.send("hello")
    assert (state(sent), sent.artifacts[0].parts[0].text) == ("completed", "echo: hello")
    assert (await alice.get(sent.id)).id == sent.id
    assert (await alice.send("direct")).parts[0].text == "echo: direct"

    events = [event async for event in alice.stream("stream")]
    chunks = [e.artifact_update.artifact.parts[0].text for e in events if e.HasField("artifact_update")]
    assert (chunks, state(events[-1].status_update)) == (["one", "two", "three"], "completed")

    held = await alice.send("hold", wait=False)
    assert state(await alice.cancel(held.id)) == "canceled"

    assert [seen.operation for seen in scene.agent.seen] == [
        "send",
        "get",
        "send",
        "stream",
        "send",
        "cancel",
    ]
    assert {seen.headers["Trust-Caller"] for seen in scene.agent.seen} == {did("alice")}
    assert {seen.headers["Trust-Method"] for seen in scene.agent.seen} == {"proof"}


@pytest.mark.parametrize(("version", "binding"), PAIRS)
async def test_a_conversation_of_several_turns(stage, version, binding):
    scene = await stage(grpc=binding == "GRPC")
    alice = await scene.client("alice", version, binding)

    asked = [event async for event in alice.stream("ask")][-1].status_update
    done = await alice.send("done", task_id=asked.task_id, context_id=asked.context_id)

    assert (state(asked), state(done), done.id) == ("input-required", "completed", asked.task_id)


@pytest.mark.parametrize(("version", "binding"), PAIRS)
async def test_a_subscriber_sees_the_task_end(stage, version, binding):
    scene = await stage(grpc=binding == "GRPC")
    alice = await scene.client("alice", version, binding)
    held = await alice.send("hold", wait=False)

    events = alice.subscribe(held.id)
    first = await anext(events)
    await alice.cancel(held.id)

    assert first.task.id == held.id
    assert state([event async for event in events][-1].status_update) == "canceled"


@pytest.mark.parametrize(("version", "binding"), PAIRS)
async def test_the_extended_card_points_at_the_proxy(stage, version, binding):
    scene = await stage(grpc=binding == "GRPC")
    alice = await scene.client("alice", version, binding)

    card = await alice.extended_card()

    urls = [each.url for each in card.supported_interfaces if each.protocol_binding != "GRPC"]
    assert urls
    assert all(url.startswith(scene.outbound.outbound_url) for url in urls)
    assert scene.agent.seen[-1].operation == "extended_card"


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON", "GRPC"])
async def test_a_client_lists_and_gets_only_its_own_tasks(stage, binding):
    scene = await stage(grpc=binding == "GRPC")
    alice, bob = await scene.client("alice", "1.0", binding), await scene.client("bob", "1.0", binding)
    hers = []
    for _ in range(3):
        hers.append((await alice.send("hello")).id)
        await bob.send("hello")

    first = await alice.list(page_size=2)
    second = await alice.list(page_size=2, page_token=first.next_page_token)

    assert [task.id for task in (*first.tasks, *second.tasks)] == hers[::-1]
    assert (first.total_size, second.total_size, second.next_page_token) == (3, 3, "")
    with pytest.raises(TaskNotFoundError):
        await bob.get(hers[0])
