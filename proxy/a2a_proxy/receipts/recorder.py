"""Writes receipts into hash chains. Each batch ends in a signed checkpoint, which covers the newest."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from time import monotonic
from typing import NamedTuple

from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.model import Receipt
from a2a_proxy.store import keys
from a2a_proxy.store.base import Entry, Lane, Position, Segment, Step, Store
from a2a_proxy.store.batcher import Batcher
from a2a_proxy.wire.refusal import Refusal

JUST_NOW = 0.002  # seconds


class ChainWriter:
    """The growing end of one chain."""

    def __init__(self, signer: Identity, lane: Lane, chain: str) -> None:
        self._signer = signer
        self._lane = lane
        self._chain = chain
        self._last = lines.START
        self._head = ""
        self._entries: list[Entry] = []

    def add(self, fields: bytes, labels: Sequence[str], at: int) -> None:
        self._last = Position(max(at, self._last.at), self._last.seq + 1)
        line = lines.receipt_line(self._chain, self._last, self._head, fields)
        self._head = digest(line)
        self._entries.append(Entry(self._last, line, labels))

    def segment(self) -> Segment:
        """What was added since the last segment, signed."""
        at, seq = self._last
        claims = {"chain": self._chain, "lane": self._lane, "seq": seq, "at": at, "head": self._head}
        entries, self._entries = self._entries, []
        checkpoint = lines.sign(self._signer, lines.CHECKPOINT, claims)
        return Segment(self._chain, self._lane, entries, checkpoint.encode())


class _Pending(NamedTuple):
    signer: Identity
    lane: Lane
    fields: bytes
    labels: list[str]
    steps: Sequence[Step]


class Recorder:
    """Keeps one chain for each signer and lane. No other process writes to them, so they need no lock."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._batcher: Batcher[_Pending, None] = Batcher(self._append)
        self._writers: dict[tuple[str, bytes, Lane], ChainWriter] = {}
        self._stored_at = 0.0

    def record(
        self, signer: Identity, lane: Lane, receipt: Receipt, steps: Sequence[Step] = ()
    ) -> asyncio.Future[None]:
        """Resolves once the receipt and `steps` are stored, or raises `Refusal`. Runs even if cancelled."""
        try:
            return self._batcher.submit(_Pending(signer, lane, lines.dumps(receipt), labels(receipt), steps))
        except Refusal as overloaded:
            future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            future.set_exception(overloaded)
            return future

    async def check(self) -> None:
        """Raises Refusal unless the store takes writes. Under load, the last batch has just shown that."""
        if monotonic() - self._stored_at > JUST_NOW:
            await self._store.apply([keys.PROBE])

    async def drain(self) -> None:
        await self._batcher.drain()

    async def _append(self, batch: list[_Pending]) -> list[None]:
        now = int(time.time() * 1000)
        # A failed append may have been applied. Its writers are not put back, so new chains follow it.
        writers: dict[tuple[str, bytes, Lane], ChainWriter] = {}
        steps: list[Step] = []
        for item in batch:
            name = (item.signer.did, item.signer.key.public, item.lane)
            if (writer := writers.get(name)) is None:
                writer = self._writers.pop(name, None)
                writer = writers[name] = writer or ChainWriter(item.signer, item.lane, secrets.token_hex(8))
            writer.add(item.fields, item.labels, now)
            steps += item.steps
        await self._store.append([writer.segment() for writer in writers.values()], steps)
        self._writers |= writers
        self._stored_at = monotonic()
        return [None] * len(batch)


def labels(receipt: Receipt) -> list[str]:
    ids = ("task", receipt.get("task")), ("context", receipt.get("context"))
    return [keys.label(kind, identifier) for kind, identifier in ids if identifier]
