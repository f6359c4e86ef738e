"""The official SDKs' push senders reach a caller's webhook through both proxies."""

import pytest
from a2a import types
from a2a.compat.v0_3.types import Task
from a2a.utils.errors import A2AError, InvalidParamsError
from google.protobuf.json_format import ParseDict

from tests.e2e.push.relays import SECRETS, TOKEN, WHOLE_TASK, relayed, send
from tests.e2e.trust.audit import exported, receipts, replayed
from tests.interop.sdks import FORMS, JsAgent
from tests.support.agent import Agent
from tests.support.names import PAIRS
from tests.support.waiting import eventually
from tests.support.webhook import Webhook


async def test_a_task_completes_on_record_although_each_proxy_is_killed(start, stage):
    agent, webhook = await start(Agent(pushes=True)), await start(Webhook())
    scene = await relayed(stage, agent, process=True)
    task = await send(await scene.client(), "hold", {"url": webhook.url, **SECRETS})
    await scene.outbound.logged(event="push", outcome="DELIVERED", state="working")
    await scene.inbound.logged(event="push", outcome="DELIVERED", state="working")

    await scene.outbound.kill()
    await agent.release()
    await scene.inbound.logged(document="push", outcome="ACCEPTED", state="completed")
    await scene.inbound.logged(event="push", outcome="RETRYING")
    await scene.inbound.kill()
    await scene.outbound.start()
    await scene.inbound.start()

    await webhook.until("completed")
    once = {
        seen.headers["Trust-Push-Id"]: state
        for seen, state in zip(webhook.taken, webhook.states, strict=True)
    }
    assert list(once.values()) == WHOLE_TASK
    last = ParseDict(webhook.taken[-1].json, types.StreamResponse())
    assert last.status_update.task_id == task
    assert {seen.headers["X-A2A-Notification-Token"] for seen in webhook.taken} == {TOKEN}
    assert {seen.headers["Trust-Push-From"] for seen in webhook.taken} == {scene.did}

    exports = [await exported(proxy) for proxy in (scene.outbound, scene.inbound)]
    for _, recorded in exports:
        assert max(recorded, key=lambda each: (each["at"], each["seq"]))["state"] == "completed"
    steps = await replayed(scene, task)
    assert len(steps) == 5 and all(step["send"] and step["receive"] for step in steps)
    table = await receipts("replay", *(file for file, _ in exports), "--task", task)
    assert "ACCEPTED (completed)" in table.splitlines()[-1] and table.count("both, equal") == 5


@pytest.mark.parametrize("sdk", ["js-1.3", "js-0.3"])
async def test_the_javascript_senders_in_each_form(start, stage, sdk):
    """The caller speaks 1.0 to the agent of 0.3, and so gets its tasks translated."""
    agent, webhook = await start(JsAgent(sdk, FORMS[sdk])), await start(Webhook())
    scene = await relayed(stage, agent, hotels={"translate": True}, grpc=True)
    for form in [("1.0", "JSONRPC"), ("1.0", "HTTP+JSON"), ("1.0", "GRPC"), ("0.3", "JSONRPC")]:
        alice = await scene.client("alice", *form)
        webhook.taken.clear()
        task = await send(alice, "hello", {"url": webhook.url, **SECRETS}, wait=True)
        await webhook.until("completed")
        if (sdk, form[0]) == ("js-0.3", "0.3"):
            assert Task.model_validate(webhook.taken[-1].json).id == task
        else:
            assert task in str(ParseDict(webhook.taken[-1].json, types.StreamResponse()))
        assert webhook.taken[-1].headers["X-A2A-Notification-Token"] == TOKEN

        listing = types.ListTaskPushNotificationConfigsRequest(task_id=task)
        [config] = (
            await alice.sdk.list_task_push_notification_configs(listing, context=alice.context)
        ).configs
        assert (config.url, config.token) == (webhook.url, TOKEN)
        await eventually(lambda task=task: scene.outbound.receipts(task=task, outcome="ACCEPTED"))


@pytest.mark.parametrize("side", ["inbound", "outbound"])
@pytest.mark.parametrize("translator", [None, "hotels", "targets"])
async def test_an_error_that_repeats_the_relay_url_is_masked_in_each_form(start, stage, side, translator):
    agent = await start(Agent(pushes=True, pairs=[("1.0", "GRPC")] if translator else PAIRS))

    async def refuse(task_id, config, context):
        raise InvalidParamsError(f"Bad: {config.url}")

    options = {"hotels": {"webhooks": {"relay": side == "inbound"}}}
    options["targets"] = {"webhooks": {"relay": side == "outbound"}}
    if translator:
        options[translator]["translate"] = True
    scene, config = await relayed(stage, agent, grpc=True, **options), {"url": (await start(Webhook())).url}
    agent._push_configs.set_info = refuse
    for form in PAIRS:
        alice = await scene.client("alice", *form)
        for streams in (False, True):
            with pytest.raises(A2AError) as raised:
                await send(alice, "hello", config, streams=streams)
            # The client of 0.3 leaves a REST error's text in the response that caused it.
            response = getattr(raised.value.__cause__, "response", None)
            shown = response.text if response else str(raised.value)
            assert "Bad: " + "*" * 47 in shown and "tp1_" not in shown and "trust-push" not in shown, form
