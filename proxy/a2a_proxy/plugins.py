"""The types for your own interceptors and selectors. docs/policy.md and docs/routing.md have examples."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from a2a_proxy.wire.registry import Record

__all__ = ["AdmittedCall", "Record", "Refuse"]


@dataclass(frozen=True, slots=True)
class AdmittedCall:
    """What an interceptor sees. Text that does not apply is empty."""

    agent: str  # its name in the config
    caller: str  # as in Trust-Caller
    method: str  # as in Trust-Method
    score: float | None
    operation: str  # as A2A 1.0 names it, whatever the version
    binding: str
    version: str
    skill: str
    user: str  # as in Trust-User
    task: str
    context: str
    headers: Mapping[str, str]
    params: Mapping[str, Any]  # as the caller wrote them. Changing them changes nothing that is sent
    user_scope: tuple[str, ...] = ()
    user_claims: Mapping[str, Any] = field(default_factory=dict)  # those of callers.jwt.share_claims
    via: tuple[str, ...] = ()  # as in Trust-Via


class Refuse(Exception):
    """Raise it to refuse a call with `CALLER_DENIED`. The caller sees its text."""
