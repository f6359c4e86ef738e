"""Converts the result of an answer or event, which each form wraps in its own way."""

from typing import Any

from a2a_proxy.wire import cards
from a2a_proxy.wire.operations import V03, Operation
from a2a_proxy.wire.refusal import TASK_NOT_FOUND
from a2a_proxy.wire.traffic import Binding
from a2a_proxy.wire.translation import failure, model
from a2a_proxy.wire.translation.crossing import KINDS, Crossing
from a2a_proxy.wire.translation.dialects import reading
from a2a_proxy.wire.translation.failure import Failure
from a2a_proxy.wire.translation.model import Members

_WRAPPERS = {
    "Task": "task",
    "Message": "message",
    "TaskStatusUpdateEvent": "statusUpdate",
    "TaskArtifactUpdateEvent": "artifactUpdate",
}
_BY_WRAPPER = {each: shape for shape, name in _WRAPPERS.items() for each in model.spellings(name)}
_BY_WRAPPER["msg"] = "Message"
_BY_KIND = {kind: shape for shape, kind in KINDS.items()}
_LISTS = {"ListTasksResponse": "tasks", "ListTaskPushNotificationConfigsResponse": "configs"}


def converted(crossing: Crossing, operation: Operation, result: Any, drops_history: bool) -> Any:
    """Raises INVALID_AGENT_RESPONSE."""
    shape = model.answer_of(operation)
    is_bare = crossing.target == (Binding.JSONRPC, V03)
    if shape == "Empty":
        return None if is_bare else {}
    if shape in _LISTS and (result is None or isinstance(result, list)):
        result = {_LISTS[shape]: result}
    if not isinstance(result, dict):
        raise crossing.refusal((None, "result"), "must be an object")
    beside: Members = {}
    if operation.gives in ("turn", "task"):
        shape, result, beside = _unwrapped(crossing, operation, result)
    if drops_history:
        result.pop("history", None)
    members = crossing.whole(result, shape)
    if operation.gives == "turn" and not is_bare:
        return {_WRAPPERS[shape]: members, **beside}
    if shape == "ListTaskPushNotificationConfigsResponse" and is_bare:
        return members.get("configs", [])
    return members


def default_hook(listed: Any, task: str) -> Members | Failure:
    """Chooses from a task's push configs as a2a-sdk does. One that was given no id has the task's."""
    hooks = cards.objects(cards.members(listed).get("configs"))
    if not hooks:
        return failure.of_code(TASK_NOT_FOUND, "The task has no push notification config", None, 200)
    for hook in hooks:
        if hook.get("id") == task or reading.resource(hook.get("name")) == (task, task):
            return hook
    return hooks[0]


def _unwrapped(crossing: Crossing, operation: Operation, result: Members) -> tuple[str, Members, Members]:
    """Returns the shape, the object, and what is carried beside it."""
    beside = {}
    wrapper = next((key for key in result if key in _BY_WRAPPER and isinstance(result[key], dict)), None)
    if wrapper and "status" not in result and "role" not in result:
        shape = _BY_WRAPPER[wrapper]
        for key, value in result.items():
            if key == wrapper or (key == "kind" and value == KINDS[shape]):
                continue
            if crossing.carries_unknown and operation.gives == "turn" and key not in _BY_WRAPPER:
                beside[key] = value
            else:
                crossing.lose((None, key), value)
        result = result[wrapper]
    else:
        shape = "Task" if operation.gives == "task" else _shape_of(result)
    expected = (
        _WRAPPERS if operation.streams else ("Task", "Message") if operation.gives == "turn" else ["Task"]
    )
    if shape not in expected:
        names = " or ".join(_WRAPPERS[each] for each in expected)
        raise crossing.refusal((None, "result"), f"is no {names}")
    return shape, result, beside


def _shape_of(result: Members) -> str:
    """A message ends a turn, so nothing is taken for one unless `answers` does too, and asks for its seal."""
    if isinstance(kind := result.get("kind"), str) and kind in _BY_KIND:
        return _BY_KIND[kind]
    if kind is None and "role" in result:
        return "Message"
    if "id" in result:
        return "Task"
    if "artifact" in result:
        return "TaskArtifactUpdateEvent"
    return "TaskStatusUpdateEvent" if "status" in result else ""
