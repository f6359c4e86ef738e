"""Decides whether an answer is a stream or a single body."""

import re

from a2a_proxy.wire.answers import invalid
from a2a_proxy.wire.traffic import Binding, Reply

ENOUGH = 16  # This many bytes of a body tell events from JSON.

_JSON_LINES = re.compile(r"application/(x-)?(ndjson|jsonl|jsonlines|json-seq|stream\+json)\b")
_EVENTS = re.compile(rb"(\xef\xbb\xbf)?[\r\n]*(data|event|id|retry|):")


def is_stream(binding: Binding, reply: Reply) -> bool:
    """Judges by the head alone. Raises INVALID_AGENT_RESPONSE for a stream that has no room for a seal."""
    kind = reply.headers.get("Content-Type", "").lower()
    if reply.status >= 300 or kind == "application/json":
        return False
    if binding is not Binding.HTTP and (lines := _JSON_LINES.match(kind)):
        raise invalid(
            f"it streams as {lines[0]}, which cannot carry a seal, and must stream as text/event-stream"
        )
    return kind.startswith("text/event-stream")


def may_be_unlabelled(binding: Binding, reply: Reply) -> bool:
    """Tells whether a body could be events all the same, which the Go SDK reads under any Content-Type."""
    return binding is not Binding.HTTP and reply.status < 300


def starts_as_events(start: bytes) -> bool:
    return _EVENTS.match(start) is not None
