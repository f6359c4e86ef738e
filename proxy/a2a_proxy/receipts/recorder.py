"""Writes receipts into hash chains. Each batch ends in a signed checkpoint, which covers the newest."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.model import ChangeReceipt, Receipt
from a2a_proxy.store import clock, keyring, keys
from a2a_proxy.store.base import Entry, Lane, Position, Segment, Step, Store
from a2a_proxy.store.batcher import Batcher
from a2a_proxy.store.probe import Probe
from a2a_proxy.wire.refusal import Refusal


class ChainWriter:
    """The growing end of one chain."""

    def __init__(self, signer: Identity, lane: Lane, chain: str) -> None:
        self._signer = signer
        self._lane = lane
        self._chain = chain
        self._last = lines.START
        self._head = ""
        self._entries: list[Entry] = []

    def is_ahead_of(self, at: int) -> bool:
        """Tells whether the clock has been put back, so that this chain could not state the time."""
        return self._last.at - at > clock.TOLERANCE * 1000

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


class _Pending(Struct, frozen=True):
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
        self.probe = Probe(store)
        self._clock = clock.of(store)
        self._awaited_growth = 0
        self._has_grown = asyncio.Event()

    def record(
        self, signer: Identity, lane: Lane, receipt: Receipt | ChangeReceipt, steps: Sequence[Step] = ()
    ) -> asyncio.Future[None]:
        """Resolves once the receipt and `steps` are stored, or raises `Refusal`. Runs even if cancelled."""
        try:
            return self._batcher.submit(_Pending(signer, lane, lines.dumps(receipt), labels(receipt), steps))
        except Refusal as overloaded:
            future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            future.set_exception(overloaded)
            return future

    async def wait_for_growth(self, size: int) -> None:
        """Returns once about `size` more bytes of receipts are stored. Only one task may wait."""
        self._awaited_growth = size
        self._has_grown.clear()
        await self._has_grown.wait()

    async def drain(self) -> None:
        await self._batcher.drain()

    async def _append(self, batch: list[_Pending]) -> list[None]:
        now = int(self._clock.read().latest * 1000)
        # A failed append may have been applied. Its writers are not put back, so new chains follow it.
        writers: dict[tuple[str, bytes, Lane], ChainWriter] = {}
        steps: list[Step] = []
        for item in batch:
            name = (item.signer.did, item.signer.key.public, item.lane)
            if (writer := writers.get(name)) is None:
                writer = self._writers.pop(name, None)
                if writer is None or writer.is_ahead_of(now):
                    await keyring.before_signing(self._store, item.signer)
                    writer = ChainWriter(item.signer, item.lane, secrets.token_hex(8))
                writers[name] = writer
            writer.add(item.fields, item.labels, now)
            steps += item.steps
            self._awaited_growth -= len(item.fields)
        await self._store.append([writer.segment() for writer in writers.values()], steps)
        self._writers |= writers
        self.probe.note_write()
        if self._awaited_growth <= 0:
            self._has_grown.set()
        return [None] * len(batch)


def labels(receipt: Mapping[str, Any]) -> list[str]:
    found = [keys.label("task", task)] if (task := receipt.get("task")) else []
    return [*found, keys.label("context", context)] if (context := receipt.get("context")) else found
