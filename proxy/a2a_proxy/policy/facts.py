"""The facts of a call, which are the input of every rule."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from a2a_proxy.crypto.delegation import Grant
from a2a_proxy.wire.caller_names import SIGNED
from a2a_proxy.wire.operations import HTTP_REQUEST, Operation
from a2a_proxy.wire.registry import Record

ANONYMOUS = "anonymous"


class Caller(Struct, frozen=True):
    name: str = ""  # This is the value of Trust-Caller.
    method: str = ANONYMOUS
    sub: str = ""  # This says which of the caller's own users the call is for.

    @property
    def did(self) -> str | None:
        return self.name if self.method in SIGNED else None


@dataclass(frozen=True, slots=True)
class User:
    """Whom a call is for, by a token that this proxy verified or by a chain that it believes."""

    name: str  # It has the form `jwt:ISSUER#SUBJECT`.
    expires: float  # This is in Unix seconds: the token's `exp`, or that of the chain's last link.
    scope: tuple[str, ...] = ()
    claims: Mapping[str, Any] = field(default_factory=dict)  # These are the ones to share, and no others.
    actors: tuple[str, ...] = ()  # The token's `act` claim names these, first to last, as header text.
    signers: tuple[str, ...] = ()  # These DIDs brought the user here: a chain's signers, or the caller.
    links: tuple[str, ...] = field(default=(), repr=False)  # These are of the chain that named the user.
    token: str = field(default="", repr=False)  # This is the bearer token, if this proxy verified it.

    @property
    def via(self) -> tuple[str, ...]:
        """Returns all who acted for the user, first to last."""
        return self.actors + self.signers


class Facts(Struct, frozen=True):
    caller: Caller
    record: Record | None = None  # This is the caller's record in the registry.
    is_message: bool = False  # It asks for work, as any request to a service that is not A2A may.
    skill: str = ""  # The message names this skill.
    task_skill: str | None = None  # The message continues a known task that has this skill.
    has_delegation: bool = False
    grant: Grant | None = None  # This is the verified delegation, or else a grant from the consent page.
    webhooks: tuple[str, ...] = ()
    names_foreign_id: bool = False  # It names a task or context that is unknown, or another caller's.
    unsigned_task_access: bool = False  # It is an unsigned get, cancel or subscribe.
    identities: tuple[str, ...] = ()  # These are the names that its credentials prove, accepted or not.
    is_opaque: bool = False  # It is not A2A, so no skill or delegation can be read from it.
    configures_push: bool = False
    agent_has_push: bool = True  # The agent's own card offers push notifications.
    user: User | None = None  # A wallet is not one of these, but is in `grant`.
    by_chain: User | None = None  # A valid chain names this one, whether or not it is believed.
    claims: Mapping[str, Any] = {}  # These are all those of the call's verified token.
    target: str = ""  # At a gateway, this is the peer or the capability that the call's URL names.
    is_outgoing: bool = False  # The caller is the local agent.
    wallet: str = ""  # An outgoing call serves one that had this wallet's grant.

    @property
    def user_name(self) -> str:
        """Returns the user of any kind, as in Trust-User."""
        return self.grant.user if self.grant else self.user.name if self.user else self.wallet

    @property
    def parties(self) -> tuple[str, ...]:
        """Returns the names by which the call can be blocked: who makes it, for whom, and through whom."""
        return self.caller.name, *self.identities, self.user_name, *(self.user.via if self.user else ())

    @property
    def user_scope(self) -> tuple[str, ...]:
        """Returns the scopes of the user's token and of the grant."""
        granted = self.grant.scope.split() if self.grant else ()
        return tuple(dict.fromkeys((*(self.user.scope if self.user else ()), *granted)))


def facts_of(operation: Operation, caller: Caller, **known: Any) -> Facts:
    """Adds to the `known` facts those that follow from the operation and the caller."""
    opaque = operation is HTTP_REQUEST
    return Facts(
        caller,
        is_message=opaque or operation.takes == "message",
        unsigned_task_access=is_unsigned_task_access(operation, caller),
        is_opaque=opaque,
        configures_push=operation.configures_push,
        **known,
    )


def is_unsigned_task_access(operation: Operation, caller: Caller) -> bool:
    """Tells whether the call is an unsigned get, cancel or subscribe.

    A client certificate does not count as a signature, since a service mesh adds one to every call.
    """
    return caller.method in (ANONYMOUS, "mtls") and operation.takes == "task"
