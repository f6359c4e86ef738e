"""`webhooks.allow`, wherever a push URL can appear. The test agent keeps such URLs and never calls them."""

import pytest
from a2a import types

from tests.support.exchange import fetch
from tests.support.names import HTTP_PAIRS

HOOKS = {"webhooks": {"allow": ["*.example.com"]}}
GOOD, BAD = "https://hooks.example.com/a", "https://example.net/a"


@pytest.mark.parametrize(("version", "binding"), HTTP_PAIRS)
async def test_on_a_message_and_on_the_push_config_method(stage, version, binding):
    scene = await stage(hotels=HOOKS, outbound=False)
    alice = scene.caller("alice", version, binding)
    task = (await alice.send("ask")).task

    for operation, named in (("send", None), ("stream", None), ("set_push", task)):
        refused = await alice.call(operation, named, webhook=BAD)
        assert (refused.status, refused.refusal) == (403, "WEBHOOK_NOT_ALLOWED"), operation
        assert "'example.net'" in refused.error["message"]
        assert (await alice.call(operation, named, webhook=GOOD)).refusal is None

    assert [seen.operation for seen in scene.agent.seen] == ["send", "send", "stream", "set_push"]


@pytest.mark.parametrize(("version", "binding"), HTTP_PAIRS)
async def test_in_the_other_versions_spelling_and_in_snake_case(stage, version, binding):
    scene = await stage(hotels=HOOKS, outbound=False)
    for name in (
        *("taskPushNotificationConfig", "pushNotificationConfig", "pushNotification"),
        *("task_push_notification_config", "push_notification_config", "push_notification"),
    ):
        reply = await scene.caller("alice", version, binding).send(
            params={"configuration": {name: {"url": BAD}}}
        )
        assert reply.refusal == "WEBHOOK_NOT_ALLOWED", name
    for url in ([GOOD], {"host": "example.net"}, 7):
        assert (
            await scene.caller("alice", version, binding).send(webhook=url)
        ).refusal == "MALFORMED_REQUEST"
    assert scene.agent.seen == []


@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_on_grpc(stage, version):
    scene = await stage(hotels=HOOKS, grpc=True)
    alice = await scene.client("alice", version, "GRPC")
    task = (await alice.send("ask")).id

    def on_message(url):
        message = {"message_id": url, "role": "ROLE_USER", "parts": [{"text": "direct"}]}
        configuration = {"task_push_notification_config": {"url": url}}
        request = types.SendMessageRequest(message=message, configuration=configuration)
        return anext(alice.sdk.send_message(request, context=alice.context))

    def on_task(url):
        request = types.TaskPushNotificationConfig(task_id=task, id="p1", url=url)
        return alice.sdk.create_task_push_notification_config(request, context=alice.context)

    for call in (on_message, on_task):
        with pytest.raises(Exception, match="WEBHOOK_NOT_ALLOWED"):
            await call(BAD)
        await call(GOOD)
    assert [seen.operation for seen in scene.agent.seen] == ["send", "send", "set_push"]


@pytest.mark.parametrize(("hotels", "offered"), [({}, None), (HOOKS, True), ({"mode": "audit"}, True)])
async def test_the_card_offers_push_only_if_some_url_would_pass(stage, hotels, offered):
    scene = await stage(hotels=hotels, outbound=False)
    card = (await fetch(f"{scene.url}/.well-known/agent-card.json")).json
    assert card["capabilities"].get("pushNotifications") is offered
