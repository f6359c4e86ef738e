"""The readers that all dialects share. Real agents mix the versions' shapes, so these accept any."""

import re
from typing import Any

from a2a_proxy.wire.content import WRAPPED
from a2a_proxy.wire.fields import folded
from a2a_proxy.wire.translation import model
from a2a_proxy.wire.translation.crossing import Crossing, Path, Step, is_empty
from a2a_proxy.wire.translation.model import Members

_CONTENT = {"text": "text", "raw": "file", "url": "file", "data": "data"}  # with its kind in 0.3
_IN_FILE = {
    spelling: new
    for new, olds in {
        "raw": ("bytes", "fileWithBytes"),
        "url": ("uri", "fileWithUri"),
        "mediaType": ("mimeType",),
        "filename": ("name",),
    }.items()
    for old in olds
    for spelling in model.spellings(old)
}
_HOOK_HOLDERS = ("config", *model.spellings("pushNotificationConfig"))
_HOOK_NAME = re.compile(r"tasks/([^/]+)(?:/pushNotificationConfigs?(?:/([^/]*))?)?")


def part(crossing: Crossing, given: Members, path: Path) -> Members:
    if len(given) == 1 and isinstance(given.get("text"), str):
        return given
    members = {key: value for key, value in given.items() if key not in ("kind", "file")}
    if isinstance(file := given.get("file"), dict):
        for key, value in file.items():
            if key in _IN_FILE and members.get(_IN_FILE[key]) is None:
                members[_IN_FILE[key]], crossing.moved[_IN_FILE[key]] = value, ((path, "file"), key)
            elif (
                key not in members and crossing.carries_unknown and folded(key) not in model.names_in("Part")
            ):
                members[key] = value
            else:
                crossing.lose(((path, "file"), key), value)
    else:
        crossing.lose((path, "file"), file, "must be an object")
    content = _only_content(crossing, members, path)
    if members.get("type") == (kind := _CONTENT.get(content)):  # Early versions had this for `kind`.
        members.pop("type", None)
    if given.get("kind", kind) != kind:
        crossing.lose((path, "kind"), given["kind"], "does not name what the part holds")
    return members


def part_of_03(crossing: Crossing, given: Members, path: Path) -> Members:
    members = part(crossing, given, path)
    if "data" not in members:
        return members
    data, metadata = members["data"], members.get("metadata")
    if not isinstance(data, dict):
        if not crossing.is_answer:
            raise crossing.refusal((path, "data"), "must be an object in A2A 0.3")
        return members
    is_marked = isinstance(metadata, dict) and metadata.get(WRAPPED) is True
    if not is_marked or data.keys() != {"value"} or isinstance(data["value"], dict):
        return members
    others = {key: value for key, value in members["metadata"].items() if key != WRAPPED}
    return members | {"data": data["value"], "metadata": others or None}


def configuration_of_03(crossing: Crossing, given: Members, path: Path, blocks: bool = True) -> Members:
    """`blocks` is what the dialect means by a configuration that does not say."""
    members = dict(given)
    if (blocking := members.pop("blocking", None)) is not None and not isinstance(blocking, bool):
        raise crossing.refusal((path, "blocking"), "must be true or false")
    for name in model.spellings("returnImmediately"):
        crossing.lose((path, name), members.pop(name, None) or None, "is not in A2A 0.3, which has blocking")
    return members if (blocks if blocking is None else blocking) else members | {"returnImmediately": True}


def hook(crossing: Crossing, given: Members, path: Path) -> Members:
    """Reads a push config with its task. 0.3 nests the config, and may have the ids in a resource name."""
    members: Members = {}
    task = config = ""
    levels = [(given, path)]
    for level, at in levels:
        for key, value in level.items():
            if key in _HOOK_HOLDERS and isinstance(value, dict):
                levels.append((value, (at, key)))
            elif key in ("name", "parent") and (named := resource(value)):
                task, config = named[0], named[1] or config
            elif not is_empty(value):
                name = "id" if key in ("configId", "config_id") else "taskId" if key == "task_id" else key
                crossing.moved.setdefault(name, (at, key))
                if members.setdefault(name, value) != value:
                    crossing.lose((at, key), value, f"differs from the other {name}")
    members.setdefault("taskId", task or crossing.task)
    if config and config != "None":  # The Python SDK writes that where a config has no id.
        members.setdefault("id", config)
    return members


def resource(name: Any) -> tuple[str, str] | None:
    """Returns the task and the push config, or "", in a resource name of 0.3."""
    match = _HOOK_NAME.fullmatch(name) if isinstance(name, str) else None
    return (match[1], match[2] or "") if match else None


def _only_content(crossing: Crossing, members: Members, path: Path) -> str:
    """Leaves one kind of content in a part, and returns its name. Null is content only in `data`."""
    held = [name for name in members if name in _CONTENT and (name == "data" or members[name] is not None)]
    if not held:
        if not crossing.is_answer:
            raise crossing.refusal(path, "has no text, file or data")
        return ""
    if len(held) > 1:
        held.sort(key=lambda name: (is_empty(members[name]), members[name] is None))
        for name in held[1:]:
            crossing.lose((path, name), members.pop(name), f"cannot be in one part with {held[0]}")
    return held[0]


SHARED: dict[str, Step] = {"Part": part, model.HOOK: hook, model.NEW_HOOK: hook}
