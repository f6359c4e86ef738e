"""The official client of each form, against the official agent held to one other form."""

import pytest
from a2a import types
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError

from tests.e2e.trust.audit import replayed
from tests.support.agent import Agent
from tests.support.client import Client, state
from tests.support.names import PAIRS

OPEN = {"callers": {"accept": ["proof", "anonymous"]}, "webhooks": {"allow": ["*"]}}
HOOK = "https://hooks.example.com/p1"


def form_of(seen):
    """The version and binding in which a request reached the agent."""
    if seen.method == "GRPC":
        return "1.0" if seen.path.startswith("/lf.") else "0.3", "GRPC"
    binding = "HTTP+JSON" if seen.path.startswith("/rest") else "JSONRPC"
    return "1.0" if seen.headers.get("A2A-Version") == "1.0" else "0.3", binding


async def converse(client):
    """Uses every operation that both versions have, and returns the id of a streamed task."""
    done = await client.send("hello")
    assert (state(done), done.artifacts[0].parts[0].text) == ("completed", "echo: hello")
    assert (await client.get(done.id)).artifacts == done.artifacts
    assert (await client.send("direct")).parts[0].text == "echo: direct"

    events = [each async for each in client.stream("stream")]
    chunks = [each.artifact_update for each in events if each.HasField("artifact_update")]
    assert [(c.artifact.parts[0].text, c.append) for c in chunks] == [("one", 0), ("two", 1), ("three", 1)]
    assert state(events[-1].status_update) == "completed"

    asked = await client.send("ask")
    assert (state(asked), asked.status.message.parts[0].text) == ("input-required", "What else?")
    await configure_push(client, asked.id)
    assert state(await client.send("done", task_id=asked.id, context_id=asked.context_id)) == "completed"

    held = await client.send("hold", wait=False)
    following = client.subscribe(held.id)
    assert (await anext(following)).task.id == held.id
    assert state(await client.cancel(held.id)) == "canceled"
    assert state([each async for each in following][-1].status_update) == "canceled"

    card = await client.extended_card()
    assert "refund" in [skill.id for skill in card.skills]
    return events[0].task.id


async def configure_push(client, task):
    sdk, context, named = client.sdk, client.context, {"task_id": task, "id": "p1"}
    config = types.TaskPushNotificationConfig(**named, url=HOOK, token="secret")
    assert await sdk.create_task_push_notification_config(config, context=context) == config
    asked = types.GetTaskPushNotificationConfigRequest(**named)
    assert await sdk.get_task_push_notification_config(asked, context=context) == config
    if (client.version, client.binding) == ("0.3", "HTTP+JSON"):  # This client has no more.
        return
    listing = types.ListTaskPushNotificationConfigsRequest(task_id=task)
    assert list((await sdk.list_task_push_notification_configs(listing, context=context)).configs) == [config]


@pytest.mark.parametrize("spoken", PAIRS, ids=" ".join)
async def test_every_client_converses_with_an_agent_of_one_form(stage, start, spoken):
    agent = await start(Agent(pairs=[spoken], strict=True))
    scene = await stage(agent=agent, hotels={"translate": True, **OPEN}, outbound=False, grpc=True)

    for pair in PAIRS:
        await converse(await start(Client(scene.url, *pair)))

    assert set(map(form_of, agent.seen)) == {spoken}
    lines = [line for line in scene.inbound.logs if line["event"] == "call"]
    assert {(line.get("translated_from"), line.get("translated_to")) for line in lines} == {
        (None, None) if pair == spoken else (" ".join(pair), " ".join(spoken)) for pair in PAIRS
    }


@pytest.mark.parametrize("spoken", [("1.0", "GRPC"), ("0.3", "JSONRPC"), ("1.0", "HTTP+JSON")], ids=" ".join)
async def test_an_outbound_proxy_translates_and_both_sides_receipts_agree(stage, start, spoken):
    agent = await start(Agent(pairs=[spoken], strict=True))
    targets = {"translate": True, "require_proof": True}
    scene = await stage(agent=agent, hotels=OPEN, targets=targets, scores={"alice": 90}, grpc=True)

    for pair in PAIRS:
        task = await converse(await scene.client("alice", *pair))

    steps = await replayed(scene, task)
    assert set(map(form_of, agent.seen)) == {spoken}
    assert steps and all(step["send"] and step["receive"] for step in steps)
    for sent, received in ((step["send"], step["receive"]) for step in steps):
        assert (sent["translated_from"], "translated_from" in received) == ("0.3 GRPC", False)
        assert (sent["version"], sent["binding"]) == (received["version"], received["binding"]) == spoken


@pytest.mark.parametrize("side", ["inbound", "outbound"])
@pytest.mark.parametrize("spoken", [("1.0", "GRPC"), ("0.3", "JSONRPC")], ids=" ".join)
async def test_the_agents_errors_are_those_of_the_client(stage, start, spoken, side):
    agent = await start(Agent(pairs=[spoken], strict=True))
    hotels = {"translate": side == "inbound", "callers": {"isolate_tasks": False}}
    scene = await stage(
        agent=agent, hotels=hotels, targets={"translate": side == "outbound"}, scores={"alice": 90}, grpc=True
    )

    for binding in ("JSONRPC", "HTTP+JSON", "GRPC"):
        client = await scene.client("alice", "1.0", binding)
        with pytest.raises(TaskNotFoundError):
            await client.get("none")
        with pytest.raises(TaskNotFoundError):
            await anext(client.subscribe("none"))
        with pytest.raises(TaskNotCancelableError):
            await client.cancel((await client.send("hello")).id)
