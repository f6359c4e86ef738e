"""The inbound call that a handle stands for, and its form in the store.

The store has only a hash of the handle. The value is encrypted under a key that needs both the handle and
a secret of the agent's, so a copy of the store shows no user and no token.
"""

import time
from binascii import a2b_base64, b2a_base64
from hashlib import blake2b
from typing import NamedTuple

import orjson
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from a2a_proxy.config.models import Agent
from a2a_proxy.crypto.secrets import Secrets
from a2a_proxy.policy.facts import User
from a2a_proxy.store import keyring, keys
from a2a_proxy.store.base import Key, Store
from a2a_proxy.wire.refusal import Reason, Refusal

_VERSION = "1."
_FAR_AHEAD = 2**53  # A token may name any expiry, and orjson writes no integer past 64 bits.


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


def sealed(secrets: Secrets, handle: str, parent: ParentCall) -> str:
    user = parent.user and _of_user(parent.user)
    text = orjson.dumps((parent.id, parent.txn, parent.expires, user, parent.wallet, parent.task))
    return _VERSION + b2a_base64(_box(secrets, handle).encrypt(text), newline=False).decode()


def _of_user(user: User) -> tuple[object, ...]:
    """Returns the user's stored fields. A scope outside ASCII is dropped, since no chain can carry it."""
    scope, expires = [each for each in user.scope if each.isascii()], min(user.expires, _FAR_AHEAD)
    return user.name, expires, scope, user.claims, user.actors, user.signers, user.links, user.token


async def find(store: Store, agent: Agent, handle: str) -> ParentCall:
    """Raises USER_INVALID unless this agent was given the handle, and it has not ended."""
    key = key_of(agent, handle)
    (stored,) = await store.get([key])
    secrets = await keyring.secrets(store, agent.identity)
    if not (parent := _opened(secrets, handle, stored or "")) or parent.expires <= time.time():
        raise _not_live(
            "is not one of this agent's, or has ended: with its task or reply, with the user's token, "
            "or after limits.context"
        )
    if parent.task:
        (listed,) = await store.get([keys.task_handles(agent.did, parent.task)])
        if mark_of(key) not in (listed or ""):
            raise _not_live("has ended with its task, or after too many later turns of it")
    return parent


def _not_live(cause: str) -> Refusal:
    advice = f"this Trust-Context {cause}. Nothing was sent; pass on that of the call that this one serves"
    return Refusal(Reason.USER_INVALID, advice)


def _opened(secrets: Secrets, handle: str, stored: str) -> ParentCall | None:
    if not stored.startswith(_VERSION):
        return None
    try:
        text = _box(secrets, handle).decrypt(a2b_base64(stored[len(_VERSION) :]))
    except (CryptoError, ValueError):  # The agent's key was replaced outright.
        return None
    call, txn, expires, user, wallet, task = orjson.loads(text)
    if user:
        name, user_expires, scope, claims, actors, signers, links, token = user
        user = User(
            name, user_expires, tuple(scope), claims, tuple(actors), tuple(signers), tuple(links), token
        )
    return ParentCall(call, txn, expires, user, wallet, task)


def _box(secrets: Secrets, handle: str) -> SecretBox:
    secret = secrets.derive("handle")
    return SecretBox(blake2b(handle.encode(), key=secret, digest_size=SecretBox.KEY_SIZE).digest())
