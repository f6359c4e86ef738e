"""A2A 1.0. The common model is this dialect, plus a few fields that only 0.3 has."""

from a2a_proxy.wire.translation.crossing import Crossing, Path, Steps
from a2a_proxy.wire.translation.dialects import reading
from a2a_proxy.wire.translation.model import Members


def _status_update(crossing: Crossing, members: Members, path: Path) -> Members:
    members.pop("final", None)  # In 1.0 the end of the stream says it.
    return members


def _authentication(crossing: Crossing, members: Members, path: Path) -> Members:
    for index, scheme in enumerate(members.pop("schemes", ())):
        if members.setdefault("scheme", scheme) != scheme:
            crossing.lose(((path, "schemes"), index), scheme, "is a second scheme, and A2A 1.0 has only one")
    return members


def tasks(crossing: Crossing, members: Members, path: Path) -> Members:
    """A list has these even where they are empty, which protobuf leaves out."""
    count = len(members.setdefault("tasks", []))
    return {"nextPageToken": "", "pageSize": count, "totalSize": count} | members


STEPS = Steps(
    readers=reading.SHARED,
    writers={
        "TaskStatusUpdateEvent": _status_update,
        "AuthenticationInfo": _authentication,
        "ListTasksResponse": tasks,
    },
)
