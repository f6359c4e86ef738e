"""The inbound call that a handle stands for, and its form in the store.

The store has only a hash of the handle. The value is encrypted under a key that needs both the handle and
the agent's own key, so a copy of the store shows no user and no token.
"""

import hmac
import json
import time
from typing import Any, NamedTuple

from nacl.exceptions import CryptoError
from nacl.secret import Aead

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto.encoding import b64, unb64
from a2a_proxy.policy.facts import User
from a2a_proxy.store import keys
from a2a_proxy.store.base import Key, Store

_VERSION = "1."
_OF_A_USER = ("name", "expires", "scope", "claims", "actors", "signers", "links", "token")


class ParentCall(NamedTuple):
    id: str  # This is the `parent` of the calls that serve it.
    txn: str
    expires: float  # This is in Unix seconds.
    user: User | None
    wallet: str  # A delegation names this user, who never travels in a chain.
    task: str = ""  # Once this is known, the handle lives only while that task lists it.

    @property
    def user_name(self) -> str:
        return self.user.name if self.user else self.wallet


def key_of(agent: Agent, handle: str) -> Key:
    return keys.handle(agent.did, agent.name, handle)


def mark_of(key: Key) -> str:
    """Returns what stands for a handle in its task's list. All marks have one length."""
    return key.name[-11:] + " "


def sealed(agent: Agent, handle: str, parent: ParentCall) -> str:
    user = parent.user and {name: getattr(parent.user, name) for name in _OF_A_USER}
    text = json.dumps(parent._asdict() | {"user": user}, separators=(",", ":"))
    return _VERSION + b64(_box(agent, handle).encrypt(text.encode()))


async def find(store: Store, agent: Agent, handle: str) -> ParentCall | None:
    """Returns None unless this agent was given the handle, and it has not ended."""
    key = key_of(agent, handle)
    (stored,) = await store.get([key])
    if not (parent := _opened(agent, handle, stored or "")) or parent.expires <= time.time():
        return None
    if parent.task:
        (listed,) = await store.get([keys.task_handles(agent.did, parent.task)])
        if mark_of(key) not in (listed or ""):
            return None
    return parent


def _opened(agent: Agent, handle: str, stored: str) -> ParentCall | None:
    if not stored.startswith(_VERSION):
        return None
    try:
        values = json.loads(_box(agent, handle).decrypt(unb64(stored.removeprefix(_VERSION))))
    except (CryptoError, ValueError):  # The agent has another key by now.
        return None
    return ParentCall(**values | {"user": values["user"] and _user(values["user"])})


def _user(stored: dict[str, Any]) -> User:
    """JSON has made lists of the tuples."""
    tuples: dict[str, Any] = {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
    return User(**stored | tuples)


def _box(agent: Agent, handle: str) -> Aead:
    return Aead(hmac.digest(agent.identity.key.derive("handle"), handle.encode(), "sha256"))
