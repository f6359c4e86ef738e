"""Erases the bodies of some calls. Each pack is written again, with a signed record in their place."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from a2a_proxy.archive import packs, query
from a2a_proxy.archive.body_reader import ERASURE
from a2a_proxy.archive.bucket import ArchiveError, Bucket
from a2a_proxy.archive.packs import Item, Pointer
from a2a_proxy.config.models import Config
from a2a_proxy.crypto.keys import Identity
from a2a_proxy.receipts import lines
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.store.base import Store
from a2a_proxy.wire.outcome import TERMINAL

CALLS_AT_ONCE = 20_000
RECENT = 3600  # Bodies that are absent and younger than so many seconds may still be on their way.
SLACK = 2  # A pack has this many seconds to be written, once its interval is over.


@dataclass(slots=True)
class _Erasable:
    """A call, as its latest receipt has it."""

    pointer: Pointer
    signer: Identity
    at: float
    may_go_on: bool  # A stream may have had events after its last receipt.


class Eraser:
    """Only one may run at a time, since two could each put back what the other has erased."""

    def __init__(self, bucket: Bucket, config: Config, interval: float) -> None:
        self._bucket, self._config, self._interval = bucket, config, interval
        self.erased = 0  # This counts calls.
        self.awaited = 0  # These calls are recent, and some of their bodies have not reached the archive.

    async def erase(self, receipts: AsyncIterator[dict[str, Any]]) -> None:
        """Takes receipts oldest first. Raises ArchiveError."""
        writers: defaultdict[str, dict[int, _Erasable]] = defaultdict(dict)
        async for receipt in receipts:
            if call := self._call_of(receipt):
                calls = writers[call.pointer.writer]
                calls[call.pointer.call] = call
                if len(calls) == CALLS_AT_ONCE:
                    await self._erase_calls(call.pointer.writer, writers.pop(call.pointer.writer))
        for writer, calls in writers.items():
            await self._erase_calls(writer, calls)

    def _call_of(self, receipt: Mapping[str, Any]) -> _Erasable | None:
        try:
            pointer = Pointer.parse(receipt.get("bodies"))
        except ValueError:
            return None
        agents = self._config.agents
        agent = agents.get(str(receipt.get("agent"))) or next(iter(agents.values()))
        may_go_on = receipt.get("part") in ("open", "seal") and receipt.get("state") not in TERMINAL
        return _Erasable(pointer, agent.identity, receipt["at"] / 1000, may_go_on)

    async def _erase_calls(self, writer: str, calls: dict[int, _Erasable]) -> None:
        """Goes through a writer's packs in order, past those that no call can have a body in."""
        newest = max(call.at for call in calls.values())
        await asyncio.sleep(min(newest - time.time(), 0) + self._interval + SLACK)
        starting = sorted(calls.values(), key=lambda call: call.pointer.first, reverse=True)
        erased: set[int] = set()
        going_on: list[_Erasable] = []
        number = 0
        while starting or going_on:
            after = number if going_on else max(number, starting[-1].pointer.first - 1)
            if not (following := await self._next(writer, after)):
                break
            number = following
            while starting and starting[-1].pointer.first <= number:
                going_on.append(starting.pop())
            at = await self._rewrite(writer, number, calls, erased)
            idle = self._config.limits.stream_idle + self._interval
            going_on = [
                call
                for call in going_on
                if number < call.pointer.last or (call.may_go_on and at < call.at + idle)
            ]
        self.erased += len(erased)
        self.awaited += sum(
            call.pointer.last > number and call.at > time.time() - RECENT for call in (*starting, *going_on)
        )

    async def _next(self, writer: str, after: int) -> int:
        """Returns the number of the next pack that is there, or 0."""
        if await self._bucket.get(packs.name(writer, after + 1), size=1):
            return after + 1
        return await anext(packs.numbers(self._bucket, writer, after), 0)

    async def _rewrite(
        self, writer: str, number: int, calls: dict[int, _Erasable], erased: set[int]
    ) -> float:
        """Returns the pack's time."""
        name = packs.name(writer, number)
        if (data := await self._bucket.get(name)) is None:  # It has just expired.
            return 0
        try:
            header, items = packs.header(data), list(packs.items(data))
        except ValueError as error:
            raise ArchiveError(f"{name} cannot be read: {error}. Delete it, and run this again") from None
        named = {item.call for item in items if item.call in calls}
        for call in named:
            calls[call].at = max(calls[call].at, header.at / 1000)
        if due := {
            item.call for item in items if item.call in named and item.kind not in ("erased", "dropped")
        }:
            kept = [item for item in items if item.call not in due]
            await self._bucket.replace(name, packs.written(header, [*kept, *_records(calls, due)]))
            erased |= due
        return header.at / 1000


async def receipts_of(store: Store, bucket: Bucket, wanted: Filter) -> AsyncIterator[dict[str, Any]]:
    """Only the calls that carry a wallet's delegation name that user, so the rest of their tasks follow."""
    tasks: set[tuple[str, str]] = set()
    async for receipt in query.matching(store, bucket, wanted):
        yield receipt
        if wanted.user and "grant" in receipt and "task" in receipt and "agent" in receipt:
            tasks.add((receipt["agent"], receipt["task"]))
    for agent, task in tasks:
        async for receipt in query.matching(store, bucket, Filter(agent=agent, task=task)):
            yield receipt


def _records(calls: Mapping[int, _Erasable], due: set[int]) -> Iterator[Item]:
    for call in sorted(due):
        claims = {"writer": calls[call].pointer.writer, "call": call, "at": int(time.time() * 1000)}
        yield Item(call, "erased", lines.sign(calls[call].signer, ERASURE, claims).encode())
