"""A2A 0.3 on JSON-RPC, whose objects say their `kind`."""

from typing import Any

from a2a_proxy.wire.translation import model
from a2a_proxy.wire.translation.crossing import KINDS, Crossing, Path, Step, Steps
from a2a_proxy.wire.translation.dialects import reading, v03, v10
from a2a_proxy.wire.translation.model import Members

_FILE_NAMES = {"raw": "bytes", "url": "uri", "mediaType": "mimeType", "filename": "name"}
_ROLES = {"ROLE_USER": "user", "ROLE_AGENT": "agent"}
_NO_STATUS = {"state": "unknown"}


def _part(crossing: Crossing, members: Members, path: Path) -> Members:
    kind, part = v03.part(crossing, members, path, _FILE_NAMES)
    return {"kind": kind, **part}


def _message(crossing: Crossing, members: Members, path: Path) -> Members:
    """What a request lacks stays missing, for the agent to judge."""
    if role := _ROLES.get(members.pop("role", "")):
        members["role"] = role
    required = {"messageId": "", "role": "agent", "parts": []} if crossing.is_answer else {}
    return {"kind": "message", **required, **members}


def _complete(shape: str, **required: Any) -> Step:
    """Clients of 0.3 insist on fields that protobuf leaves out when they are empty."""
    first = {"kind": KINDS[shape], **required} if shape in KINDS else required
    return lambda crossing, members, path: first | members


def _status_update(crossing: Crossing, members: Members, path: Path) -> Members:
    required = {"kind": "status-update", "taskId": "", "contextId": "", "status": _NO_STATUS}
    return required | v03.status_update(crossing, members, path)


def _status(crossing: Crossing, members: Members, path: Path) -> Members:
    state = members.get("state", "unknown").removeprefix("TASK_STATE_").lower()
    members["state"] = "unknown" if state == "unspecified" else state.replace("_", "-")
    return members


def _hook(crossing: Crossing, members: Members, path: Path) -> Members:
    if crossing.is_answer:
        members.setdefault("url", "")
    return {"taskId": v03.take_task(members), "pushNotificationConfig": members}


def _hook_ids(crossing: Crossing, members: Members, path: Path) -> Members:
    crossing.lose((path, "pageSize"), members.pop("pageSize", None) or None)
    crossing.lose((path, "pageToken"), members.pop("pageToken", None))
    if "id" in members:
        members["pushNotificationConfigId"] = members.pop("id")
    return {"id": members.pop("taskId"), **members}


def _hooks(crossing: Crossing, members: Members, path: Path) -> Members:
    crossing.lose((path, "nextPageToken"), members.pop("nextPageToken", None))
    return members


STEPS = Steps(
    readers=reading.SHARED
    | {"Part": reading.part_of_03, "SendMessageConfiguration": reading.configuration_of_03},
    writers={
        "Part": _part,
        "Message": _message,
        "Artifact": _complete("Artifact", artifactId="", parts=[]),
        "Task": _complete("Task", id="", contextId="", status=_NO_STATUS),
        "TaskStatus": _status,
        "TaskStatusUpdateEvent": _status_update,
        "TaskArtifactUpdateEvent": _complete(
            "TaskArtifactUpdateEvent", taskId="", contextId="", artifact={"artifactId": "", "parts": []}
        ),
        "SendMessageRequest": v03.send,
        "SendMessageConfiguration": lambda _, members, __: v03.configuration(
            members, "pushNotificationConfig"
        ),
        "ListTasksResponse": v10.tasks,
        "AuthenticationInfo": v03.authentication,
        model.HOOK: _hook,
        model.NEW_HOOK: _hook,
        model.HOOK_OF_MESSAGE: v03.hook_of_message,
        "GetTaskPushNotificationConfigRequest": _hook_ids,
        "ListTaskPushNotificationConfigsRequest": _hook_ids,
        "DeleteTaskPushNotificationConfigRequest": _hook_ids,
        "ListTaskPushNotificationConfigsResponse": _hooks,
    },
)
