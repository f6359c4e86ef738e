"""Lets an envelope be used again after a 307 or 308, since an HTTP client then resends the same body.

Its first use stays on record. Whoever redirects has the envelope, which names no receiver, and could
otherwise take it to any other agent. So a repeat has a nonce of its own, which counts at one base URL.
"""

from contextlib import suppress

from a2a_proxy.store import keys
from a2a_proxy.store.base import Once, Put, Store
from a2a_proxy.wire.refusal import Refusal

MAX_REPEATS = 3  # Another replica, or another peer with the capability, may redirect the call once more.
FOLLOW_SECONDS = 60


class Repeats:
    """The repeats of one envelope at one agent's base URL."""

    __slots__ = ("_first", "_number", "_place", "_store")

    def __init__(self, store: Store, first: Once, agent: str, base_url: str) -> None:
        self._store = store
        self._first = first
        self._place = agent, base_url
        self._number = 0  # This is which repeat the call is, or 0 for the first use.

    async def allow_next(self) -> None:
        if self._number < MAX_REPEATS:
            key = keys.repeat(self._first.key, *self._place)
            with suppress(Refusal):  # If the store fails, the repeated call is taken for a replay.
                await self._store.apply([Put(key, str(self._number + 1), FOLLOW_SECONDS)])

    async def nonce(self) -> Once | None:
        """Returns what the call must claim in place of its used nonce, if a repeat was allowed."""
        [allowed] = await self._store.get([keys.repeat(self._first.key, *self._place)])
        if not allowed:
            return None
        self._number = int(allowed)
        return Once(keys.repeat(self._first.key, *self._place, allowed), self._first.ttl)
