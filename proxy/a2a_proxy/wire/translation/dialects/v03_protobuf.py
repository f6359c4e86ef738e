"""A2A 0.3 on HTTP+JSON and gRPC, whose objects are those of its protobuf.

The Python and Go SDKs put a file's base64 text in `fileWithBytes`, and JavaScript's puts the bytes there.
Both are read, and bytes that are base64 text are taken for the first. The first is also written, except to
a caller that has shown itself to be of the second kind.
"""

from base64 import b64encode
from binascii import a2b_base64

from a2a_proxy.wire.translation import model, scalars
from a2a_proxy.wire.translation.crossing import Crossing, Path, Steps
from a2a_proxy.wire.translation.dialects import reading, v03, v10
from a2a_proxy.wire.translation.model import Members

_FILE_NAMES = {"raw": "fileWithBytes", "url": "fileWithUri", "mediaType": "mimeType", "filename": "name"}


def _read_part(crossing: Crossing, given: Members, path: Path) -> Members:
    if "kind" in given:  # Some clients and agents have the shapes of JSON-RPC on HTTP+JSON too.
        return reading.part_of_03(crossing, given, path)
    if isinstance(data := given.get("data"), dict) and data.keys() <= {"data"}:
        given = given | {"data": data.get("data") or {}}
    members = reading.part_of_03(crossing, given, path)
    if members.get("raw") and not crossing.reads_bare_bytes:
        if text := _base64_in(members["raw"]):
            members["raw"] = text
        else:
            crossing.reads_bare_bytes = True
    return members


def _base64_in(value: object) -> str:
    """Returns the base64 text that the bytes of a file are, or else ""."""
    try:
        text = a2b_base64(scalars.READERS["bytes"](value)).decode("ascii")
    except ValueError:
        return ""
    return text if scalars.is_base64(text) else ""


def _read_configuration(crossing: Crossing, given: Members, path: Path) -> Members:
    """Protobuf leaves out a `blocking` that is false, and its `historyLength` of 0 sets no limit."""
    members = reading.configuration_of_03(crossing, given, path, blocks=False)
    return {k: v for k, v in members.items() if not (k in ("historyLength", "history_length") and v == 0)}


def _part(crossing: Crossing, members: Members, path: Path) -> Members:
    if "raw" in members and not crossing.writes_bare_bytes:
        members["raw"] = b64encode(members["raw"].encode()).decode()
    kind, part = v03.part(crossing, members, path, _FILE_NAMES)
    if kind == "data":
        part["data"] = {"data": part["data"]}
    return part


def _message(crossing: Crossing, members: Members, path: Path) -> Members:
    crossing.lose((path, "referenceTaskIds"), members.pop("referenceTaskIds", None))
    return {"content" if name == "parts" else name: value for name, value in members.items()}


def _status(crossing: Crossing, members: Members, path: Path) -> Members:
    if members.get("state") == "TASK_STATE_CANCELED":
        members["state"] = "TASK_STATE_CANCELLED"
    return members


def _segment(crossing: Crossing, value: str, path: Path) -> str:
    if not value or "/" in value:
        problem = "has a slash, which cannot be in" if value else "is missing, and is needed for"
        raise crossing.refusal(path, f"{problem} a resource name of A2A 0.3")
    return value


def _task_name(crossing: Crossing, task: str, path: Path) -> str:
    return f"tasks/{_segment(crossing, task, path)}"


def _hook_name(crossing: Crossing, task: str, config: str, path: Path) -> str:
    parent = _task_name(crossing, task, (path, "taskId"))
    return f"{parent}/pushNotificationConfigs/{_segment(crossing, config, (path, 'id'))}"


def _task_request(crossing: Crossing, members: Members, path: Path) -> Members:
    crossing.lose((path, "metadata"), members.pop("metadata", None))
    return {"name": _task_name(crossing, members.pop("id"), (path, "id")), **members}


def _hook(crossing: Crossing, members: Members, path: Path) -> Members:
    """Agents give a config that has no id that of its task."""
    task = v03.take_task(members)
    name = _hook_name(crossing, task, members.get("id") or task, path)
    return {"name": name, "pushNotificationConfig": members}


def _new_hook(crossing: Crossing, members: Members, path: Path) -> Members:
    parent = _task_name(crossing, members["taskId"], (path, "taskId"))
    config = {"configId": members["id"]} if "id" in members else {}
    return {"parent": parent, **config, "config": _hook(crossing, members, path)}


def _hook_request(crossing: Crossing, members: Members, path: Path) -> Members:
    return {"name": _hook_name(crossing, members["taskId"], members.get("id", ""), path)}


def _hooks_request(crossing: Crossing, members: Members, path: Path) -> Members:
    return {"parent": _task_name(crossing, members.pop("taskId"), (path, "taskId")), **members}


STEPS = Steps(
    readers=reading.SHARED | {"Part": _read_part, "SendMessageConfiguration": _read_configuration},
    writers={
        "Part": _part,
        "Message": _message,
        "TaskStatus": _status,
        "TaskStatusUpdateEvent": v03.status_update,
        "SendMessageRequest": v03.send,
        "SendMessageConfiguration": lambda _, members, __: v03.configuration(members, "pushNotification"),
        "GetTaskRequest": _task_request,
        "CancelTaskRequest": _task_request,
        "SubscribeToTaskRequest": _task_request,
        "ListTasksResponse": v10.tasks,
        "AuthenticationInfo": v03.authentication,
        model.HOOK: _hook,
        model.NEW_HOOK: _new_hook,
        model.HOOK_OF_MESSAGE: v03.hook_of_message,
        "GetTaskPushNotificationConfigRequest": _hook_request,
        "ListTaskPushNotificationConfigsRequest": _hooks_request,
        "DeleteTaskPushNotificationConfigRequest": _hook_request,
    },
)
