"""Finds out whether the store takes writes, for a call that has nothing of its own to write first."""

import asyncio
from time import monotonic

from a2a_proxy.store import keys
from a2a_proxy.store.base import Store
from a2a_proxy.wire.refusal import Refusal

JUST_NOW = 0.002  # A write that ended within this many seconds needs no probe after it.
TURNS_TO_LEAVE = 2  # of the event loop: one for the probe's task, and one for the store's

# This ends with the store's refusal, or with None if the store took the write.
Probing = asyncio.Task[Refusal | None]


class Probe:
    """The calls that arrive during one round trip share it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._written_at = 0.0
        self._probing: Probing | None = None

    def note_write(self) -> None:
        self._written_at = monotonic()

    async def start(self) -> Probing | None:
        """Returns once a write is on its way, so that the call can be signed meanwhile."""
        if self._probing or monotonic() - self._written_at <= JUST_NOW:
            return self._probing
        self._probing = probing = asyncio.create_task(self._write())
        for _ in range(TURNS_TO_LEAVE):
            await asyncio.sleep(0)
        return probing

    async def _write(self) -> Refusal | None:
        try:
            await self._store.apply([keys.PROBE])
        except Refusal as refusal:
            return refusal.again()
        finally:
            self._probing = None
        self.note_write()
        return None


async def require_success(probing: Probing) -> None:
    """Raises the store's refusal. A caller that leaves does not end the probe, which others may share."""
    if refusal := probing.result() if probing.done() else await asyncio.shield(probing):
        raise refusal.again()
