"""The types for your own interceptors and selectors. See docs/interceptors.md and docs/routing.md."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from a2a_proxy.wire.registry import Record

__all__ = ["AdmittedCall", "AgentAnswer", "Record", "Refuse"]


@dataclass(frozen=True, slots=True)
class AdmittedCall:
    """What an interceptor sees. Text that does not apply is empty."""

    agent: str  # This is the agent's name in the config.
    caller: str  # This is the value of Trust-Caller.
    method: str  # This is the value of Trust-Method.
    score: float | None
    operation: str  # It has its name in A2A 1.0, whatever the call's version.
    binding: str
    version: str
    skill: str
    user: str  # This is the value of Trust-User.
    task: str
    context: str
    headers: Mapping[str, str]
    params: Mapping[str, Any]  # They are as the caller wrote them. Editing them does not change the call.
    user_scope: tuple[str, ...] = ()
    # These are the claims that callers.jwt.share_claims lists.
    user_claims: Mapping[str, Any] = field(default_factory=dict)
    via: tuple[str, ...] = ()  # These are the values of Trust-Via.
    peer: str = ""  # An outbound or gateway call goes to this DID.


@dataclass(frozen=True, slots=True)
class AgentAnswer:
    """What an answer interceptor sees: a whole answer, or one event of a stream."""

    call: AdmittedCall  # Its `params` are empty.
    status: int | None  # HTTP's or gRPC's, and None for an event
    body: bytes  # For an event this is its data, and on gRPC it is a protobuf message.
    json: Any  # This is the parsed body, or None if it cannot be parsed.
    text: str  # This is all its text parts, joined by newlines.
    data: tuple[Any, ...]  # These are the values of its data parts.


class Refuse(Exception):
    """Refuses a call as `CALLER_DENIED`, or an answer as `INVALID_AGENT_RESPONSE`, with this text."""
