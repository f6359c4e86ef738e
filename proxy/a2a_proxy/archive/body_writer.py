"""Gathers the bodies of calls in memory, and writes them as packs. No call waits for that."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

from a2a_proxy.archive import packs
from a2a_proxy.archive.bucket import Bucket
from a2a_proxy.archive.packs import Item, PackHeader, Pointer
from a2a_proxy.crypto.keys import Identity, Key
from a2a_proxy.receipts.bodies import Kind
from a2a_proxy.receipts.model import Receipt
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.store.base import Step

PACK_SIZE = 4 << 20
OVERHEAD = 200  # A body takes about this much memory beside its bytes.


@dataclass(slots=True)
class _Filling:
    """A pack that is not yet written."""

    number: int
    at: float = 0
    size: int = 0
    items: list[Item] = field(default_factory=list)
    # A body is written only once a receipt of its call is stored, since erasure finds it by that.
    unconfirmed: dict[int, asyncio.Future[None]] = field(default_factory=dict)


class BodyWriter:
    """One process has one. Its packs are written in order, each until it succeeds."""

    def __init__(self, bucket: Bucket, buffer: int) -> None:
        self.name = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(6)}"
        self.buffer = buffer  # At most this many bytes wait.
        self.waiting = 0
        self.dropped = 0  # This counts the calls whose bodies found no room.
        self.has_full_pack = asyncio.Event()
        self._bucket = bucket
        self._calls = count(1)
        self._open = _Filling(1)
        self._closed: deque[_Filling] = deque()

    def tape(self, kind: Kind, data: bytes) -> "Tape":
        """Begins a call, with its first body."""
        tape = Tape(self, next(self._calls))
        tape.add(kind, data)
        return tape

    def add(self, items: list[Item]) -> _Filling | None:
        """Returns the pack that took them all, or None if there is no room."""
        size = sum(len(item.data) + OVERHEAD for item in items)
        if self.waiting + size > self.buffer:
            self.dropped += 1
            return None
        if self._open.items and self._open.size + size > PACK_SIZE:
            self._close()
            self.has_full_pack.set()
        pack = self._open
        pack.items += items
        pack.at, pack.size, self.waiting = time.time(), pack.size + size, self.waiting + size
        return pack

    async def flush(self, key: Key | None) -> None:
        """Writes all that waits. Raises ArchiveError, and then keeps it. Only one task may call this."""
        await self._write_closed(key)
        if self._open.items:
            self._close()
            await self._write_closed(key)

    def _close(self) -> None:
        self._closed.append(self._open)
        self._open = _Filling(self._open.number + 1)

    async def _write_closed(self, key: Key | None) -> None:
        for _ in range(len(self._closed)):
            pack = self._closed[0]
            if pending := [write for write in pack.unconfirmed.values() if not write.done()]:
                await asyncio.wait(pending)
            failed = {call for call, write in pack.unconfirmed.items() if write.exception()}
            data = await asyncio.to_thread(_written, pack, failed, key)
            # A try that seemed to fail may have been stored, and a body in it erased since.
            await self._bucket.create(packs.name(self.name, pack.number), data)
            self.waiting -= self._closed.popleft().size
        if not self._closed:
            self.has_full_pack.clear()


class Tape:
    """The bodies of one call. They wait here for its first receipt."""

    __slots__ = ("_answers", "_call", "_first", "_held", "_is_broken", "_last", "_writer")

    def __init__(self, writer: BodyWriter, call: int) -> None:
        self._writer, self._call = writer, call
        self._held: list[Item] = []
        self._answers: dict[str, bytes] = {}
        self._first = self._last = 0  # These number the packs that have its bodies.
        self._is_broken = False

    @property
    def held(self) -> int:
        return sum(len(item.data) for item in self._held)

    def add(self, kind: Kind, data: bytes) -> None:
        self._held.append(Item(self._call, kind, data))
        if self._first:
            self._release()

    def begin_attempt(self, request: bytes) -> None:
        """Takes the request of a further attempt. All attempts are one call, and so are erased together."""
        self._held = [Item(self._call, "request", request)]

    def offer_answer(self, answer_hash: str, data: bytes) -> None:
        """Holds an answer until a receipt has its hash. One that an interceptor withholds is not kept."""
        self._answers[answer_hash] = data

    def record(
        self, recorder: Recorder, signer: Identity, receipt: Receipt, steps: Sequence[Step]
    ) -> asyncio.Future[None]:
        """Stores a receipt of the admitted call, which says where its bodies are unless some were dropped."""
        if (answer := self._answers.pop(receipt.get("answer_hash", ""), None)) is not None:
            self._held.append(Item(self._call, "answer", answer))
        is_first, pack = not self._first, self._release()
        if not self._is_broken:
            receipt["bodies"] = str(Pointer(self._writer.name, self._first, self._last, self._call))
        write = recorder.record(signer, "admitted", receipt, steps)
        if not (is_first and pack):
            return write
        pack.unconfirmed[self._call] = write
        write.add_done_callback(self._end_if_failed)
        return asyncio.shield(write)  # The outcome is needed even if the caller leaves.

    def _end_if_failed(self, write: asyncio.Future[None]) -> None:
        self._is_broken |= write.exception() is not None

    def _release(self) -> _Filling | None:
        held, self._held = self._held, []
        if self._is_broken or not held:
            return None
        if pack := self._writer.add(held):
            self._first, self._last = self._first or pack.number, pack.number
        self._is_broken = pack is None
        return pack


def _written(pack: _Filling, failed: set[int], key: Key | None) -> bytes:
    header = PackHeader("bodies", packs.VERSION, int(pack.at * 1000), key.multibase if key else "")
    kept = [item for item in pack.items if item.call not in failed]
    dropped = [Item(call, "dropped", b"") for call in failed]
    return packs.written(header, [*(packs.encrypted(key, kept) if key else kept), *dropped])
