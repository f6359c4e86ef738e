"""The conversation that each official client holds, and its steps with the Python SDK."""

from base64 import b64decode

from a2a import types
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.support.client import state

DATA = {"nights": 3, "price": 99.5, "guests": ["Zoë"], "room_type": {"smoking": False}}
FILE = "iVBORw0KGgr7/w=="
HOOK = ["hook", True, "secret"]

RESULTS = {
    "send": ["completed", "echo: hello"],
    "stream": ["completed", "echo: again"],
    "get": ["completed", "echo: hello"],
    "data": [DATA, DATA],
    "file": [FILE, "image/png"],
    "unknown": "TaskNotFoundError",
    "finished": "TaskNotCancelableError",
    "hold": True,
    "set_push": HOOK,
    "get_push": HOOK,
    "list_push": [HOOK],
    "delete_push": [],
    "cancel": ["canceled", "canceled"],
    "extended_card": ["search", "book", "refund"],
}


class Conversation:
    """It has a method for each key of `RESULTS`."""

    def __init__(self, client, webhook):
        self._client, self._sdk, self._webhook = client, client.sdk, webhook

    async def results(self):
        """A step that fails gives its error in place of a result."""
        results = {}
        for step in RESULTS:
            try:
                results[step] = await getattr(self, step)()
            except Exception as error:
                results[step] = f"{type(error).__name__}: {error}"
        return results

    async def send(self):
        parts = [{"text": "hello"}, ParseDict({"data": DATA}, types.Part())]
        self._sent = await self._client.send("hello", parts=parts, metadata={"trip": DATA})
        return _outcome(self._sent)

    async def stream(self):
        *_, update, last = [event async for event in self._client.stream("again")]
        return [state(last.status_update), update.artifact_update.artifact.parts[0].text]

    async def get(self):
        return _outcome(await self._client.get(self._sent.id))

    async def data(self):
        message = await self._first_message(self._sent)
        return [message["parts"][1]["data"], message["metadata"]["trip"]]

    async def file(self):
        parts = [{"text": "file"}, {"raw": b64decode(FILE), "media_type": "image/png"}]
        _, part = (await self._first_message(await self._client.send("file", parts=parts)))["parts"]
        return [part["raw"], part["mediaType"]]

    async def unknown(self):
        return await _failure(self._client.get("unknown"))

    async def finished(self):
        return await _failure(self._client.cancel(self._sent.id))

    async def hold(self):
        self._held = await self._client.send("hold", wait=False)
        return state(self._held) in ("submitted", "working")

    async def set_push(self):
        config = types.TaskPushNotificationConfig(
            task_id=self._held.id, id="hook", url=self._webhook, token="secret"
        )
        return self._hook(await self._sdk.create_task_push_notification_config(config))

    async def get_push(self):
        request = types.GetTaskPushNotificationConfigRequest(task_id=self._held.id, id="hook")
        return self._hook(await self._sdk.get_task_push_notification_config(request))

    async def list_push(self):
        request = types.ListTaskPushNotificationConfigsRequest(task_id=self._held.id)
        return list(map(self._hook, (await self._sdk.list_task_push_notification_configs(request)).configs))

    async def delete_push(self):
        request = types.DeleteTaskPushNotificationConfigRequest(task_id=self._held.id, id="hook")
        await self._sdk.delete_task_push_notification_config(request)
        return await self.list_push()

    async def cancel(self):
        """It gives the state in the answer, and that in the last event of a subscription."""
        events = self._client.subscribe(self._held.id)
        await anext(events)
        cancelled = await self._client.cancel(self._held.id)
        *_, last = [event async for event in events]
        return [state(cancelled), state(getattr(last, last.WhichOneof("payload")))]

    async def extended_card(self):
        return [skill.id for skill in (await self._client.extended_card()).skills]

    async def _first_message(self, task):
        """A message in a task's history has crossed in both directions."""
        task = await self._sdk.get_task(types.GetTaskRequest(id=task.id, history_length=10))
        return MessageToDict(task.history[0])

    def _hook(self, config):
        return [config.id, config.url == self._webhook, config.token]


def _outcome(task):
    return [state(task), task.artifacts[0].parts[0].text]


async def _failure(call):
    try:
        await call
    except (TaskNotFoundError, TaskNotCancelableError) as error:
        return type(error).__name__
    return "no error"
