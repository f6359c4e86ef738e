"""Push configs on their way to the official agent and back, and its notifications, through both proxies."""

import json

import pytest
from a2a import types
from aiohttp import web

from tests.e2e.push.relays import (
    CREDENTIALS,
    SECRETS,
    TOKEN,
    WHOLE_TASK,
    notify,
    relay_url,
    relayed,
    send,
    subscribed,
    task,
    update,
)
from tests.e2e.trust.audit import replayed
from tests.support import stub
from tests.support.agent import Agent
from tests.support.names import PAIRS
from tests.support.waiting import eventually


async def configs(client, task_id):
    request = types.ListTaskPushNotificationConfigsRequest(task_id=task_id)
    return list(
        (await client.sdk.list_task_push_notification_configs(request, context=client.context)).configs
    )


def said(config):
    return config.url, config.token, config.authentication.scheme, config.authentication.credentials


async def test_every_form_gives_and_reads_back_its_own_webhook(stage, pushing, webhook):
    scene = await relayed(stage, pushing, grpc=True)
    url = f"{webhook.url}/hook?key=a%2Fb"
    given = (url, TOKEN, "Bearer", CREDENTIALS)
    for number, form in enumerate(PAIRS):
        alice = await scene.client("alice", *form)
        webhook.taken.clear()
        task_id = await send(
            alice, "hello", {"url": url, **SECRETS}, wait=number % 3 == 1, streams=number % 3 == 2
        )
        await webhook.until("completed")
        assert webhook.states == WHOLE_TASK, form
        for seen in webhook.taken:
            shown = seen.path, seen.headers["X-A2A-Notification-Token"], seen.headers["Authorization"]
            assert shown == ("/hook?key=a%2Fb", TOKEN, f"Bearer {CREDENTIALS}")
            assert seen.headers["Trust-Push-From"] == scene.did

        second = types.TaskPushNotificationConfig(task_id=task_id, id="p2", url=url, **SECRETS)
        created = await alice.sdk.create_task_push_notification_config(second, context=alice.context)
        named = types.GetTaskPushNotificationConfigRequest(task_id=task_id, id="p2")
        got = await alice.sdk.get_task_push_notification_config(named, context=alice.context)
        assert (said(created), said(got)) == (given, given), form
        if form != ("0.3", "HTTP+JSON"):  # The SDK's client has no list there.
            assert list(map(said, await configs(alice, task_id))) == [given, given], form

        kept = await pushing._push_configs.get_info_for_dispatch(task_id)
        assert [said(config)[1:] for config in kept] == [("", "", "")] * 2, form
        assert all(
            config.url.startswith(f"{scene.inbound.inbound_url}/trust-push/hotels/") for config in kept
        )

    written = json.dumps(
        [scene.inbound.logs, await scene.inbound.receipts(), await scene.outbound.receipts()]
    )
    assert '"push"' in written
    assert [each for each in ("tp1_", TOKEN, CREDENTIALS, "key=a") if each in written] == []


async def test_both_exports_end_at_completed_and_pair(stage, pushing, webhook, each_store):
    scene = await relayed(stage, pushing, store=each_store)
    task_id = await send(await scene.client(), "hello", {"url": webhook.url})
    await webhook.until("completed")

    steps = await replayed(scene, task_id)
    assert all(step["send"] and step["receive"] and not step["differences"] for step in steps)
    pushes = [step["send"] for step in steps if step["send"]["part"] == "push"]
    assert [each.get("state", "artifact") for each in pushes] == WHOLE_TASK
    assert [each["push"] for each in pushes] == [seen.headers["Trust-Push-Id"] for seen in webhook.taken]
    assert (steps[-1]["send"]["state"], steps[-1]["receive"]["state"]) == ("completed", "completed")


@pytest.mark.parametrize("form", [form for form in PAIRS if form != ("0.3", "HTTP+JSON")])
async def test_deleting_a_config_ends_its_url_and_what_waits_for_it(
    stage, pushing, webhook, quick_retries, form
):
    scene = await relayed(stage, pushing, grpc=form[1] == "GRPC")
    alice, webhook.answer = await scene.client("alice", *form), lambda seen: 503
    task_id = await send(alice, "hold", {"url": f"{webhook.url}/deleted"})
    other = types.TaskPushNotificationConfig(task_id=task_id, id="p2", url=f"{webhook.url}/kept")
    await alice.sdk.create_task_push_notification_config(other, context=alice.context)
    await eventually(lambda: webhook.seen)
    first = (await pushing._push_configs.get_info_for_dispatch(task_id))[0]

    deletion = types.DeleteTaskPushNotificationConfigRequest(task_id=task_id, id=first.id)
    await alice.sdk.delete_task_push_notification_config(deletion, context=alice.context)
    assert (await notify(first.url, update(task_id=task_id))).status == 404
    await scene.outbound.logged(event="push", side="outbound", outcome="UNDELIVERED")

    webhook.answer = lambda seen: 200
    await pushing.release()
    await webhook.until("completed")
    assert {seen.path for seen in webhook.taken} == {"/kept"}


async def test_an_id_that_the_agent_chose_is_learnt_when_it_is_read_back(by_hand, webhook):
    scene = await by_hand(outbound=False)
    url = await subscribed(scene, webhook.url)
    scene.agent.handler = lambda request: {"configs": [{"id": "p1", "taskId": "t1", "url": url}]}
    assert (await scene.caller().call("list_push", "t1")).result["configs"][0]["url"] == webhook.url

    scene.agent.handler = lambda request: web.json_response({"error": {"code": -32603, "message": "No"}})
    await scene.caller().call("delete_push", "t1")
    assert (await notify(url)).status == 200

    scene.agent.handler = lambda request: {}
    await scene.caller().call("delete_push", "t1")
    assert (await notify(url)).status == 404


@pytest.mark.parametrize("side", ["inbound", "outbound"])
async def test_a_relay_url_is_masked_wherever_else_the_agent_repeats_it(by_hand, webhook, side):
    scene = await by_hand(hotels={"webhooks": {"relay": side == "inbound"}})
    alice = scene.local()
    others = await subscribed(scene, f"{webhook.url}/other", "t2", alice)
    url = await subscribed(scene, webhook.url, "t1", alice)
    error = json.dumps({"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": f"Bad: {url}"}})
    answers = {
        "set_push": lambda request: web.Response(text=error.replace("/", "\\/"), headers={"X-Url": url}),
        "get_push": lambda request: {"id": "p1", "url": others},
        "get": lambda request: task()["task"] | {"metadata": {"to": url}},
        "subscribe": lambda request: stub.stream(request, update(metadata={"to": url})),
    }
    for operation, scene.agent.handler in answers.items():
        reply = await alice.call(operation, "t1", webhook=webhook.url)
        assert reply.refusal is None and reply.info["responseVerified"]
        shown = json.dumps([reply.json, dict(reply.headers)])
        assert "*" * len(url) in shown and "trust-push" not in shown and "tp1_" not in shown, operation

    await notify(url, update(metadata={"to": url}))
    await webhook.until("completed")
    assert webhook.taken[0].json == update(metadata={"to": "*" * len(url)})


@pytest.mark.parametrize("where", ["hotels", "targets"])
async def test_a_translated_call_gets_its_notifications_as_tasks_of_0_3(start, stage, webhook, where):
    agent = await start(Agent(pairs=[("1.0", "GRPC")], strict=True, pushes=True))
    scene = await relayed(stage, agent, grpc=True, **{where: {"translate": True}})
    alice = await scene.client("alice", "0.3", "JSONRPC")
    task_id = await send(alice, "hello", {"url": webhook.url, **SECRETS})
    await webhook.until("completed")

    from a2a.compat.v0_3.types import Task

    tasks = [Task.model_validate(seen.json) for seen in webhook.taken]
    assert [each.status.state.value for each in tasks] == ["submitted", "working", "working", "completed"]
    assert {each.id for each in tasks} == {task_id}
    assert tasks[2].artifacts[0].parts[0].root.text == "echo: hello"
    assert list(map(said, await configs(alice, task_id))) == [(webhook.url, TOKEN, "Bearer", CREDENTIALS)]
    assert not any(step["differences"] for step in await replayed(scene, task_id))


async def test_a_task_of_0_3_reaches_a_caller_of_1_0_as_a_stream_response(start, stage, webhook):
    agent = await start(Agent(pairs=[("0.3", "JSONRPC")], strict=True))
    scene = await relayed(stage, agent, hotels={"translate": True}, outbound=False)
    task_id = (await scene.caller().send("ask", webhook=webhook.url)).task
    old = {"kind": "task", "id": task_id, "contextId": "c1", "status": {"state": "completed"}}

    await notify(relay_url(agent), old)
    await webhook.until("completed")
    assert webhook.taken[0].json == task(task_id, "TASK_STATE_COMPLETED")


async def test_a_config_that_cannot_be_relayed_is_refused(by_hand, webhook):
    scene = await by_hand(outbound=False)
    await subscribed(scene, webhook.url)
    for config, cause in (
        ({"token": "a\r\nX-Other: b"}, "token goes in a header"),
        ({"token": 7}, "token goes in a header"),
        ({"authentication": "Bearer"}, "must be an object"),
        ({"authentication": {"schemes": "Bearer"}}, "must be a list"),
        ({"authentication": {"scheme": "Bearer", "credentials": "x" * 9000}}, "at most 8192"),
        ({"config": {"url": f"{webhook.url}/second"}}, "more than one url"),
    ):
        reply = await scene.caller().call("set_push", "t1", webhook=webhook.url, params=config)
        assert (reply.refusal, cause in reply.error["message"]) == ("MALFORMED_REQUEST", True), config
    in_query = scene.caller(binding="HTTP+JSON").raw(
        b"{}", suffix=f"/tasks/t1/pushNotificationConfigs?url={webhook.url}"
    )
    assert "is in the query" in (await in_query.send()).error["message"]
    assert len(scene.agent.seen) == 1
