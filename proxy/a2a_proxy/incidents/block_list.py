"""One replica's copy of the blocks, so that checking a call needs no round trip to the store."""

import logging
from collections.abc import Iterable
from math import inf
from time import monotonic

from a2a_proxy.incidents import blocks
from a2a_proxy.incidents.blocks import LEASE_SECONDS, Block
from a2a_proxy.incidents.names import folded
from a2a_proxy.store import keys
from a2a_proxy.store.base import Store
from a2a_proxy.store.batcher import Batcher
from a2a_proxy.telemetry import logs
from a2a_proxy.wire.refusal import Reason, Refusal

POLL_SECONDS = LEASE_SECONDS / 2  # The lease is renewed well before it ends, so no call waits for that.


class BlockList:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._reader: Batcher[None, None] = Batcher(self._read)
        self._by_name: dict[str, Block] = {}
        self._lease_end = -inf
        self.version: str | None = None  # It changes with the blocks.

    def count(self) -> int:
        return sum(each.holds(self._store) for each in self._by_name.values())

    async def renew(self) -> None:
        """Reads the store, in one round trip for all who wait, unless the blocks have changed."""
        await self._reader.submit(None)

    async def objection(self, names: Iterable[str]) -> Refusal | None:
        """Returns a refusal if one of the names is blocked.

        It knows of each block whose command has returned. Raises Refusal if the store fails.
        """
        if monotonic() > self._lease_end:
            await self.renew()
        return self.known_objection(names)

    async def confirmed_objection(self, name: str) -> Refusal | None:
        """Returns a refusal if the name is blocked. It asks the store only to confirm a known block."""
        return self.known_objection([name]) and await self.objection([name])

    def known_objection(self, names: Iterable[str]) -> Refusal | None:
        """Goes by the copy, however old. The block's reason is only for operators."""
        for name in names if self._by_name else ():
            if (block := self._by_name.get(folded(name))) and block.holds(self._store):
                return Refusal(Reason.BLOCKED, f"{name} is blocked; ask the proxy's operator")
        return None

    async def _read(self, waiting: list[None]) -> list[None]:
        asked_at = monotonic()
        (version,) = await self._store.get([keys.BLOCKS_VERSION])
        if version != self.version:
            # Of two blocks of one name that were made at the same moment, the longer holds.
            by_end = sorted(await blocks.listed(self._store), key=lambda each: each.until or inf)
            self._by_name, self.version = {folded(each.who): each for each in by_end}, version
            logs.log(logging.INFO, "blocks loaded", blocks=len(self._by_name))
        self._lease_end = asked_at + LEASE_SECONDS
        return waiting
