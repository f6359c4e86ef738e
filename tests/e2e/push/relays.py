"""What the tests of push notifications share."""

import json
import re

from a2a import types

from tests.support.exchange import fetch
from tests.support.proxy import merged
from tests.support.stub import Stub

RELAY = {"webhooks": {"relay": True, "allow": ["127.0.0.1"]}}
LOOPBACK = {"network": {"allow": ["127.0.0.0/8"]}}
TOKEN, CREDENTIALS = "token-of-the-caller", "credentials-of-the-caller"
SECRETS = {"token": TOKEN, "authentication": {"scheme": "Bearer", "credentials": CREDENTIALS}}
WHOLE_TASK = ["submitted", "working", "artifact", "completed"]

_RELAY_URL = re.compile(rb"http://[\w.:]+/trust-push/\w+/tp1_[\w-]{43}")


async def relayed(stage, agent, hotels=None, targets=None, inbound=None, **options):
    """The usual scene, with a relay on both sides and alice as the one caller."""
    outbound = options.pop("outbound", {"inbound": {}})
    return await stage(
        agent=agent,
        hotels=merged(RELAY, hotels or {}),
        targets=merged(RELAY, targets or {}),
        scores={"alice": 90},
        inbound=merged(LOOPBACK, inbound or {}),
        outbound=outbound,
        **options,
    )


async def send(client, text, config, *, wait=False, streams=False):
    """Sends a message with a push config through the official client, and returns its task's id."""
    message = {"message_id": "m1", "role": "ROLE_USER", "parts": [{"text": text}]}
    configuration = {"return_immediately": not wait, "task_push_notification_config": config}
    request = types.SendMessageRequest(message=message, configuration=configuration)
    client._config.streaming = streams
    events = [event async for event in client.sdk.send_message(request, context=client.context)]
    return events[0].task.id


def relay_url(agent):
    """The last that the agent was given on HTTP."""
    return [url for seen in agent.seen for url in _RELAY_URL.findall(seen.body)][-1].decode()


def task(task_id="t1", state="TASK_STATE_SUBMITTED"):
    return {"task": {"id": task_id, "contextId": "c1", "status": {"state": state}}}


def update(state="COMPLETED", task_id="t1", **more):
    status = {"state": f"TASK_STATE_{state}"}
    return {"statusUpdate": {"taskId": task_id, "contextId": "c1", "status": status, **more}}


def starting_tasks(**card):
    """An agent that starts the task that a message's text names, and leaves notifying to the test."""

    async def start_task(request):
        body = json.loads(await request.read())
        return task(body["params"]["message"]["parts"][0]["text"])

    return Stub(start_task, capabilities={"pushNotifications": True, "streaming": True}, **card)


async def subscribed(scene, webhook_url, task_id="t1", caller=None):
    """Starts a task at such an agent, and returns the URL that it was given."""
    reply = await (caller or scene.caller()).send(task_id, webhook=webhook_url)
    assert reply.task == task_id
    return relay_url(scene.agent)


def notify(url, notification=None, **headers):
    return fetch(url, "POST", json=notification or update(), headers=headers)
