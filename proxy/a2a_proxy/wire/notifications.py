"""Reads a push notification: a `StreamResponse` in A2A 1.0, and in 0.3 a task."""

from typing import Any, NamedTuple

from a2a_proxy.wire import answers
from a2a_proxy.wire.codecs.over_http import read_json
from a2a_proxy.wire.operations import V03, V10
from a2a_proxy.wire.refusal import malformed
from a2a_proxy.wire.traffic import Binding, Request

OPERATION = "PushNotification"  # Receipts name a notification so.
ID_HEADER = "Trust-Push-Id"
BINDING = Binding.HTTP  # It is a plain POST whichever binding its call had, and so is refused as one.


class Notification(NamedTuple):
    task: str
    context: str
    state: str
    version: str  # This goes by its shape. The Python SDK sends that of 1.0 to callers of 0.3 too.


def read(request: Request, max_depth: int, max_values: int) -> Notification:
    """Raises Refusal unless the body is about one task, however a webhook reads it."""
    document = read_json(request, max_depth, max_values)
    if not isinstance(document, dict):
        raise malformed("a notification must be a JSON object")
    wrapped = [each for key, each in document.items() if key in answers.WRAPPERS and isinstance(each, dict)]
    outcome = answers.of_result(document, "turn")
    if not outcome.task:
        raise malformed("the notification names no task; send a task, or an update with its taskId")
    if any(task != outcome.task for each in (document, *wrapped) for task in _tasks_in(each)):
        raise malformed("the notification names more than one task; send one for each")
    context = outcome.contexts[0] if outcome.contexts else ""
    return Notification(outcome.task, context, outcome.state, V10 if wrapped else V03)


def _tasks_in(members: dict[str, Any]) -> list[str]:
    names = ("taskId", "task_id") if "role" in members else ("taskId", "task_id", "id")
    return [answers.identifier(members[name]) for name in names if members.get(name)]
