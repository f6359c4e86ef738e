"""What the rules know of a call."""

from dataclasses import dataclass
from typing import NamedTuple

from a2a_proxy.crypto.delegation import Grant
from a2a_proxy.wire.registry import Record

ANONYMOUS = "anonymous"
SIGNED = ("proof", "aletheia")  # the methods that prove a DID


class Caller(NamedTuple):
    name: str = ""  # as in Trust-Caller
    method: str = ANONYMOUS
    sub: str = ""  # which of the caller's own users

    @property
    def did(self) -> str | None:
        return self.name if self.method in SIGNED else None


@dataclass(slots=True)
class Facts:
    caller: Caller
    record: Record | None = None  # the caller's, in the registry
    is_message: bool = False
    skill: str = ""  # that the message names
    task_skill: str | None = None  # of the known task that the message continues
    has_delegation: bool = False
    grant: Grant | None = None  # that delegation, once verified
    webhooks: tuple[str, ...] = ()
    names_foreign_id: bool = False  # a task or context that is unknown or another caller's
    unsigned_task_access: bool = False  # an anonymous get, cancel or subscribe
