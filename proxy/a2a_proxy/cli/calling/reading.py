"""Reads a peer's answers, which may have any shape, into what `send` shows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from a2a_proxy.wire import answers
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.cards import objects
from a2a_proxy.wire.codecs import CODECS
from a2a_proxy.wire.errors import FLOW_REQUEST
from a2a_proxy.wire.outcome import WAITING
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.traffic import Binding

_UNSUCCESSFUL = ("failed", "rejected", "canceled")
_WRAPPERS = ("task", "message", "statusUpdate", "artifactUpdate")


class Piece(NamedTuple):
    text: str
    continues: bool = False  # the one before it, as a streamed artifact's chunk does


@dataclass
class Turn:
    """All that is known of the answer so far."""

    trust: dict[str, Any] = field(default_factory=dict)  # Trust-Info
    refusal: str | None = None
    error: str | None = None
    state: str | None = None
    task: str | None = None
    context: str | None = None
    ended: bool = False
    paused: bool = False  # an update, unlike a snapshot of the task, says that it now waits
    flow: Any = None
    result: Any = None
    pieces: list[Piece] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not (self.refusal or self.error or self.state in _UNSUCCESSFUL)

    def read(self, call: Call, status: int, data: bytes) -> None:
        """Takes in a reply's body or a stream's event."""
        document = _parsed(data)
        outcome = answers.of_event(call, data)
        if outcome.is_error or not CODECS[call.binding].succeeded(status):
            self.fail(status, data)
            return
        self.result = _member(document, "result") if call.binding is Binding.JSONRPC else document
        thing = next(filter(None, (_member(self.result, name) for name in _WRAPPERS)), self.result)
        if not (outcome.task or outcome.is_message):
            self.error = "the answer is neither a task nor a message"
            return
        if whole := outcome.is_message or _member(thing, "id"):  # in place of what came before
            self.pieces = []
        self.pieces += _pieces(thing)
        self.state, self.task = outcome.state or self.state, outcome.task or self.task
        self.context = outcome.contexts[0] if outcome.contexts else self.context
        self.ended = outcome.ends_turn or (self.ended and not outcome.state)
        self.paused = outcome.state in WAITING and not whole
        said = _member(thing, "status", "message") or thing
        self.flow = _member(said, "metadata", FLOW_REQUEST) or self.flow

    def fail(self, status: int, data: bytes) -> None:
        """Takes in an error, whoever wrote it."""
        document = _parsed(data)
        error = _member(document, "error") or document
        message = _member(error, "message")
        self.error = message if isinstance(message, str) and message else f"HTTP status {status}"
        if (code := _member(error, "code")) is not None and not self.error.startswith(tuple(Reason)):
            self.error += f" (code {code})"

    def to_json(self) -> dict[str, Any]:
        text = "".join(piece.text if piece.continues else f"\n{piece.text}" for piece in self.pieces)
        return {
            "ok": self.ok,
            "text": text.removeprefix("\n"),
            "state": self.state,
            "taskId": self.task,
            "contextId": self.context,
            "refusal": self.refusal,
            "error": self.error,
            "trust": self.trust,
            "result": self.result,
        }


def _parsed(data: bytes) -> Any:
    try:
        return json.loads(data, parse_constant=str)
    except (ValueError, RecursionError):
        return None


def _member(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _pieces(thing: Any) -> Iterator[Piece]:
    """Of a message, a task or an update. A task's history is left out."""
    appends = _member(thing, "append") is True
    for holder in (
        thing,
        _member(thing, "artifact"),
        *objects(_member(thing, "artifacts")),
        _member(thing, "status", "message"),
    ):
        for part in objects(_member(holder, "parts") or _member(holder, "content")):
            yield Piece(_shown(part), appends)


def _shown(part: dict[str, Any]) -> str:
    if isinstance(text := part.get("text"), str):
        return text
    if "data" in part:
        return json.dumps(part["data"], ensure_ascii=False)
    file = part["file"] if isinstance(part.get("file"), dict) else part
    names = ("filename", "name", "mediaType", "mimeType", "url", "uri", "fileWithUri")
    return f"[{' '.join(['file', *(str(file[name]) for name in names if file.get(name))])}]"
