"""Every key in the store. docs/formats.md lists them, and they are part of the stored format.

A key is a kind and a hash, so callers' text never appears in one and no two lists of names collide.
"""

from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import orjson
from msgspec.structs import replace

from a2a_proxy.crypto.encoding import b64
from a2a_proxy.store.base import Key, Put


def fingerprint(*names: str, size: int = 18) -> str:
    return b64(blake2b(orjson.dumps(names), digest_size=size).digest())


def _key(kind: str, *names: str, beside: str | None = None) -> Key:
    """Builds a key. There are 64 shards: enough to spread over a cluster, and few enough to batch."""
    name = fingerprint(*names)
    return Key(name[0] if beside is None else _shard(beside), f"{kind}:{name}")


@lru_cache(maxsize=1024)
def _shard(name: str) -> str:
    return fingerprint(name)[0]


def replay(caller: str, nonce: str) -> Key:
    return _key("once", caller, nonce, beside=caller)


def repeat(first: Key, *names: str) -> Key:
    """Returns the key of a call that is repeated after a redirect. `first` is its first `replay` key."""
    return replace(_key("once", first.name, *names), shard=first.shard)


def rate(agent: str, caller: str) -> Key:
    return _key("rate", agent, caller, beside=caller)


def owner(namespace: str, kind: str, identifier: str) -> Key:
    return _key("owner", namespace, kind, identifier)


def affinity(namespace: str, kind: str, identifier: str) -> Key:
    return _key("pin", namespace, kind, identifier)


def replica(agent: str, kind: str, identifier: str) -> Key:
    return _key("replica", agent, kind, identifier)


def revocation(user: str, nonce: str | None) -> Key:
    """Returns the key that revokes one grant, or all of a user's.

    `user` is a checksummed address, or a token's subject.
    """
    return _key("revoked", user, *(() if nonce is None else (nonce,)), beside=user)


def spend(user: str, nonce: str, currency: str) -> Key:
    return _key("spent", user, nonce, currency, beside=user)


def scope_conversations(agent: str, scope: str, user: str = "") -> Key:
    return _key("scope", agent, scope, *filter(None, [user]))


def scope_delegations(agent: str, scope: str, user: str = "") -> Key:
    return _key("grants", agent, scope, *filter(None, [user]))


def handle(agent: str, agent_name: str, text: str) -> Key:
    """Returns a handle's key.

    An agent's handles and their lists share a shard, so that a handle and its list change together.
    """
    return _key("handle", agent, agent_name, text, beside=agent)


def task_handles(agent: str, task: str) -> Key:
    return _key("handles", agent, task, beside=agent)


def grant(agent: str, binding: str) -> Key:
    return _key("grant", agent, binding, beside=agent)


def request(agent: str, request_id: str) -> Key:
    """Returns the key of a request on the consent page.

    All of an agent's keys for the consent page share a shard, so that they change together.
    """
    return _key("request", agent, request_id, beside=agent)


def message(agent: str, request_id: str) -> Key:
    return _key("message", agent, request_id, beside=agent)


def listing(agent: str, *names: str) -> Key:
    """Lists some of an agent's requests or grants."""
    return _key("list", agent, *names, beside=agent)


def secrets(agent: str, *names: str) -> Key:
    """Returns the key of the secrets that an agent derived from its first key."""
    return _key("secrets", agent, *names, beside=agent)


class PushKeys(NamedTuple):
    """The keys of one agent's relay in one direction. They share a shard, so that they change together."""

    agent: str
    agent_name: str
    side: str

    def subscription(self, subscription_id: str) -> Key:
        return self._key("webhook", subscription_id)

    def config(self, peer: str, task: str, config_id: str) -> Key:
        """Lists the subscriptions of one push config."""
        return self._key("webhooks", peer, task, config_id)

    def queues(self) -> Key:
        """Lists the queues that are not empty."""
        return self._key("queues")

    def queue(self, name: str) -> Key:
        return self._key("queue", name)

    def lease(self, queue: str) -> Key:
        return self._key("lease", queue)

    def notification(self, queue: str, number: int) -> Key:
        return self._key("push", queue, str(number))

    def body(self, queue: str, number: int) -> Key:
        return self._key("body", queue, str(number))

    def room(self, share: str) -> Key:
        """Totals the queues whose names start with `share`."""
        return self._key("queued", share)

    def received(self, peer: str, notification_id: str) -> Key:
        return self._key("once", peer, notification_id)

    def _key(self, kind: str, *names: str) -> Key:
        return _key(kind, *self, *names, beside=self.agent)


def archived(url: str) -> Key:
    """Says how far the receipts are in this archive. The number is the version of the map."""
    return _key("archived", "1", url)


def archiver(url: str, job: str) -> Key:
    return _key("lease", "archive", url, job)


def stats(minute: int) -> Key:
    return _key("stats", str(minute))


def stats_part(minute: int, *names: str) -> Key:
    """Returns the key of one part of a minute's statistics.

    It shares the shard of its minute's `stats`, so that the two change together.
    """
    return _key("stats", str(minute), *names, beside=str(minute))


def refusals(reason: str, kind: str) -> Key:
    return _key("refusals", reason, kind, beside="refusals")


BLOCKS = _key("blocks", beside="blocks")
BLOCKS_VERSION = _key("blocks", "version", beside="blocks")  # It changes whenever the blocks do.
REVOCATIONS = _key("revocations")  # This lists them. Each also has the key that calls are checked against.

PING = _key("probe")  # written to learn whether the store takes writes
PROBE = Put(PING, "1", 60)  # the same, as a step for a call that has nothing else to claim
OLD_PING = _key("ping")  # This is the PING of the releases that do not keep the index of receipts.


def label(kind: str, identifier: str) -> str:
    """Returns the short hash that receipts are indexed by. A reader must still compare the id itself."""
    return fingerprint(kind, identifier, size=9)
