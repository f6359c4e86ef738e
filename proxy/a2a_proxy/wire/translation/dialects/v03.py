"""The writers that the two dialects of A2A 0.3 share."""

import re

from a2a_proxy.wire.content import WRAPPED
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.translation.crossing import Crossing, Path
from a2a_proxy.wire.translation.model import Members

# A stream may go on after `auth-required`, and a client that had seen `final` would miss the rest.
_FINAL = frozenset(
    spelling
    for state in ("completed", "canceled", "cancelled", "failed", "rejected", "input-required")
    for spelling in (state, f"TASK_STATE_{state.upper().replace('-', '_')}")
)
_IMPLIED_TYPES = {
    kind: re.compile(rf'{media_type}(?: ?; ?charset=(?:utf-8|"utf-8"))?', re.IGNORECASE)
    for kind, media_type in (("text", "text/plain"), ("data", "application/json"))
}


def part(crossing: Crossing, members: Members, path: Path, file_names: dict[str, str]) -> tuple[str, Members]:
    """Returns the part's kind, and the part. `file_names` gives the dialect's name for each of a file's."""
    if "raw" in members or "url" in members:
        file = {old: members.pop(new) for new, old in file_names.items() if new in members}
        return "file", {"file": file, **members}
    kind = "data" if "data" in members else "text"
    if "filename" in members or "mediaType" in members:
        cause = f"has no place on a {kind} part of A2A 0.3"
        crossing.lose((path, "filename"), members.pop("filename", None), cause)
        if not _IMPLIED_TYPES[kind].fullmatch(media_type := members.pop("mediaType", "")):
            crossing.lose((path, "mediaType"), media_type, cause)
    if not isinstance(content := members.setdefault(kind, ""), dict) and kind == "data":
        if crossing.source.version == V10 and not crossing.is_answer:
            raise crossing.refusal((path, "data"), "must be an object in A2A 0.3")
        members |= {"data": {"value": content}, "metadata": {**members.get("metadata", {}), WRAPPED: True}}
    return kind, members


def send(crossing: Crossing, members: Members, path: Path) -> Members:
    """Agents of 0.3 differ in whether they wait for the task when a call does not say, so each says."""
    members.setdefault("configuration", {"blocking": True})
    return members


def configuration(members: Members, hook_name: str) -> Members:
    members["blocking"] = not members.pop("returnImmediately", False)
    if "taskPushNotificationConfig" in members:
        members[hook_name] = members.pop("taskPushNotificationConfig")
    return members


def hook_of_message(crossing: Crossing, members: Members, path: Path) -> Members:
    if (task := take_task(members)) != crossing.task:
        crossing.lose((path, "taskId"), task)
    return members


def take_task(hook: Members) -> str:
    """Takes a push config's task out of it. Its tenant only said where the call was to go."""
    hook.pop("tenant", None)
    return str(hook.pop("taskId", ""))


def authentication(crossing: Crossing, members: Members, path: Path) -> Members:
    schemes, scheme = members.pop("schemes", []), members.pop("scheme", "")
    return {"schemes": [scheme, *schemes] if scheme and scheme not in schemes else schemes, **members}


def status_update(crossing: Crossing, members: Members, path: Path) -> Members:
    members.setdefault("final", members.get("status", {}).get("state") in _FINAL)
    return members
