"""Converts one request, answer or event between forms, and tracks what the new form cannot express.

A request that holds such a thing is refused. An answer comes from an agent that has acted already, so the
thing is kept in the metadata of the nearest object that has any.
"""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from a2a_proxy.wire import answers
from a2a_proxy.wire.fields import folded
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import Reason, Refusal, malformed, quoted
from a2a_proxy.wire.text import is_unicode
from a2a_proxy.wire.traffic import Binding
from a2a_proxy.wire.translation import doubles, model, scalars
from a2a_proxy.wire.translation.forms import Form
from a2a_proxy.wire.translation.model import Field, Members

UNTRANSLATED = "urn:a2a-trust-proxy:untranslated:v1"
MAX_OBJECTS = 20_000  # parts, messages, artifacts and tasks
MAX_KEPT = 10_000
MAX_GRPC_VALUES = 200_000
MAX_GRPC_DEPTH = 30  # Protobuf parsers stop at 100 messages, and an object in an object takes three.

KINDS = {
    "Message": "message",
    "Task": "task",
    "TaskStatusUpdateEvent": "status-update",
    "TaskArtifactUpdateEvent": "artifact-update",
}

Path = tuple["Path", str | int] | None  # that of the parent, and the step from there
Step = Callable[["Crossing", Members, Path], Members]

_LONGEST_KEY = 120  # in a name, which is repeated for each loss below it
_NOTHING: Any = object()
_PLAIN_KEY = re.compile(r"[\w-]+", re.ASCII)


class Steps(NamedTuple):
    """How a dialect differs from the model, by the name of a shape.

    A reader gets an object as it came, and does not change it. A writer gets one of the model's, whose
    members are written already, and may change it.
    """

    readers: dict[str, Step]
    writers: dict[str, Step]


class Loss(NamedTuple):
    path: Path
    value: Any
    cause: str


class Crossing:
    def __init__(
        self, source: Form, target: Form, reading: Steps, writing: Steps, task: str, *, is_answer: bool
    ) -> None:
        self.source = source
        self.target = target
        self.task = task  # that the call names
        self.is_answer = is_answer
        # Protobuf has no room for unknown fields, and that of 0.3 is parsed strictly from JSON too. An
        # answer of the other version has them in metadata, where its SDK's clients can see them.
        is_free = target.binding is Binding.JSONRPC or target == (Binding.REST, V10)
        self.carries_unknown = is_free and (not is_answer or source.version == target.version == V10)
        # These tell whether a side has a file's own bytes in the protobuf of 0.3, and not their base64.
        # Between two forms of one dialect the bytes pass untouched.
        self.reads_bare_bytes = self.writes_bare_bytes = reading is writing
        self.moved: dict[str, Path] = {}  # A reader says here where each member that it moved was given.
        self._readers, self._writers = reading.readers, writing.writers
        self._from_grpc, self._to_grpc = source.is_grpc, target.is_grpc
        self._shapes = model.shapes()
        self._losses: list[Loss] = []
        self._objects = self._values = self._kept = 0

    def whole(self, value: Members, name: str) -> Members:
        """Converts the outermost object. Raises Refusal."""
        members = self._object(value, name, None, first_loss=0)
        self.finish()
        return members

    def finish(self) -> None:
        """Raises INVALID_AGENT_RESPONSE for a loss that no metadata has taken."""
        for loss in self._losses:
            raise self.refusal(loss.path, f"{loss.cause}, and it has no metadata to keep that in")

    def carries(self, key: str, shape: str) -> bool:
        """Tells whether an unknown member can pass as it is, and will mean nothing on the other side."""
        if self.source.version == self.target.version == V10:
            return self.carries_unknown
        return self.carries_unknown and folded(key) not in model.names_in(shape)

    def lose(self, path: Path, value: Any, cause: str = "") -> None:
        """Accounts for a value that does not arrive. An empty one is no loss."""
        if is_empty(value):
            return
        cause = cause or f"has no place in {self.target}"
        if not self.is_answer:
            raise self.refusal(path, cause)
        if (kept := self._kept + 1) > MAX_KEPT:
            raise self.too_many(MAX_KEPT, f"values that have no place in {self.target}")
        self._kept = kept
        self._losses.append(Loss(path, value, cause))

    def refusal(self, path: Path, cause: str) -> Refusal:
        name = quoted(_name(path))[1:-1] or "the content"
        if self.is_answer:
            return answers.invalid(f"its answer cannot be translated to {self.target}: {name} {cause}")
        return malformed(
            f"this call must be translated to {self.target}, and {name} {cause}; change it or leave it out"
        )

    def too_many(self, limit: int, what: str) -> Refusal:
        cause = f"has more than {limit} {what}, which is the most that can be translated"
        if self.is_answer:
            return answers.invalid(f"its answer {cause}")
        return Refusal(Reason.TOO_LARGE, f"the call {cause}; send fewer, or call in {self.target}")

    def _object(self, value: Members, name: str, path: Path, first_loss: int) -> Members:
        self._objects += 1
        if self._objects > MAX_OBJECTS:
            raise self.too_many(MAX_OBJECTS, "parts and other objects of A2A")
        moved: dict[str, Path] = {}
        self.moved = moved
        if read := self._readers.get(name):
            value = read(self, value, path)
        fields, members = self._shapes[name].fields, {}
        for key, member in value.items():
            at = moved.get(key) or (path, key)
            if (field := fields.get(key)) is None:
                if key == "kind" and member == KINDS.get(name):
                    continue
                if self.carries(key, name):
                    members[key] = member
                else:
                    self.lose(at, member)
            elif (member is None and field.type != "Value") or (field.type == "id" and member == ""):
                continue  # Agents of 0.3 would take an empty id for one that is given.
            elif not is_empty(members.get(field.name)):
                if member != members[field.name]:
                    self.lose(at, member, f"is a second spelling of {field.name}")
            elif (converted := self._field(member, field, at)) is not _NOTHING:
                members[field.name] = converted
        if write := self._writers.get(name):
            members = write(self, members, path)
        if len(self._losses) > first_loss and "metadata" in fields:
            self._keep(members, path, first_loss)
        return members

    def _field(self, value: Any, field: Field, path: Path) -> Any:
        if not field.is_list:
            return self._value(value, field.type, path)
        if not isinstance(value, list):
            self.lose(path, value, "must be a list")
            return _NOTHING
        items = [self._value(item, field.type, (path, index)) for index, item in enumerate(value)]
        return [item for item in items if item is not _NOTHING]

    def _value(self, value: Any, kind: str, path: Path) -> Any:
        if (read := scalars.READERS.get(kind)) is None:
            if isinstance(value, dict):
                return self._object(value, kind, path, len(self._losses))
            self.lose(path, value, "must be an object")
            return _NOTHING
        try:
            value = read(value)
        except ValueError as error:
            self.lose(path, value, str(error))
            return _NOTHING
        if self._from_grpc:
            return doubles.with_integers(value)
        return self._for_grpc(value, path, 0) if self._to_grpc else value

    def _for_grpc(self, value: Any, path: Path, depth: int) -> Any:
        """Returns the nearest that gRPC can hold. What is kept of a loss is its JSON, as text."""
        self._values += 1
        if self._values > MAX_GRPC_VALUES:
            raise self.too_many(MAX_GRPC_VALUES, "values for gRPC")
        if isinstance(value, str):
            if is_unicode(value):
                return value
            self.lose(path, json.dumps(value), "has a lone surrogate, which gRPC cannot carry")
            return doubles.as_unicode(value)
        if isinstance(value, dict | list):
            if depth >= MAX_GRPC_DEPTH:
                raise self.refusal(_top(path, depth), f"nests deeper than gRPC's {MAX_GRPC_DEPTH} levels")
            if isinstance(value, list):
                return [self._for_grpc(item, (path, index), depth + 1) for index, item in enumerate(value)]
            if not is_unicode("".join(value)):
                raise self.refusal(path, "has a key with a lone surrogate, which gRPC cannot carry")
            return {key: self._for_grpc(member, (path, key), depth + 1) for key, member in value.items()}
        if value is None or isinstance(value, bool) or doubles.fits(value):
            return value
        self.lose(path, doubles.spelling(value), "is a number that gRPC's doubles cannot hold")
        return doubles.nearest(value)

    def _keep(self, members: Members, path: Path, first_loss: int) -> None:
        metadata = members.get("metadata") or {}
        earlier = metadata.get(UNTRANSLATED)  # An answer may have been translated before.
        kept = dict(earlier) if isinstance(earlier, dict) else {}
        while len(self._losses) > first_loss:
            loss = self._losses.pop(first_loss)
            value = self._for_grpc(loss.value, loss.path, 2) if self._to_grpc else loss.value
            kept[_name(loss.path, start=path)] = value
        members["metadata"] = {**metadata, UNTRANSLATED: kept}


def is_empty(value: Any) -> bool:
    return value is None or (not value and isinstance(value, str | list | dict))


def _name(path: Path, start: Path = None) -> str:
    """Writes a path as in `message.parts[2].filename`."""
    steps = []
    while path is not None and path is not start:
        path, step = path
        step = step[:_LONGEST_KEY] if isinstance(step, str) else step
        is_plain = isinstance(step, str) and _PLAIN_KEY.fullmatch(step)
        steps.append(f".{step}" if is_plain else f"[{json.dumps(step)}]")
    return "".join(reversed(steps)).removeprefix(".")


def _top(path: Path, steps: int) -> Path:
    for _ in range(steps):
        path = path[0] if path and path[0] else path
    return path
