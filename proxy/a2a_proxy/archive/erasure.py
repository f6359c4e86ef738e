"""Erases the bodies of some calls. Each pack is written again, with a signed record in their place."""

import asyncio
import math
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
from a2a_proxy.receipts.model import ANSWERED, CALLER_LEFT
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
    silence: float  # A stream may have had further events, each within so many seconds of the one before.


class Eraser:
    """Only one may run at a time, since two could each put back what the other has erased."""

    def __init__(
        self, bucket: Bucket, config: Config, interval: float, retention: float | None = None
    ) -> None:
        self._bucket, self._config, self._interval = bucket, config, interval
        self._retention = retention or math.inf
        self.erased = 0  # This counts calls.
        self.awaited = 0  # These calls are recent, and some of their bodies have not reached the archive.
        self.absent = 0  # These lack some too, and are older: a crash lost them, or a long outage holds them.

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
        await self._bucket.discard_drafts()

    def _call_of(self, receipt: Mapping[str, Any]) -> _Erasable | None:
        try:
            pointer = Pointer.parse(receipt.get("bodies"))
        except ValueError:
            return None
        agents = self._config.agents
        agent = agents.get(str(receipt.get("agent"))) or next(iter(agents.values()))
        silence = -math.inf
        if receipt.get("part") == "open":  # No receipt ends it, and keep-alives can bridge any time.
            silence = math.inf
        elif receipt.get("part") == "seal" and receipt.get("state") not in TERMINAL:
            silence = self._config.limits.stream_idle + self._interval
        return _Erasable(pointer, agent.identity, receipt["at"] / 1000, silence)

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
            going_on = [
                call for call in going_on if number < call.pointer.last or at < call.at + call.silence
            ]
        self.erased += len(erased)
        ages = [time.time() - call.at for call in (*starting, *going_on) if call.pointer.last > number]
        ages = [age for age in ages if age < self._retention]
        self.awaited += sum(age < RECENT for age in ages)
        self.absent += sum(age >= RECENT for age in ages)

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


async def receipts_of(
    store: Store, bucket: Bucket, wanted: Filter, callee: str = ""
) -> AsyncIterator[dict[str, Any]]:
    """Yields the receipts whose bodies are to be erased.

    A poll or a notification may name no user and no context, so the rest of their own tasks follow.
    """
    tasks: set[tuple[str, str, str]] = set()
    async for receipt in query.matching(store, bucket, wanted):
        if callee in ("", callee_of(receipt)):
            yield receipt
            if not wanted.task and _takes_part(receipt):
                tasks.add((receipt.get("agent", ""), callee_of(receipt), receipt["task"]))
    unnamed = [field for field in ("user", "context") if getattr(wanted, field)]
    for agent, owner, task in tasks:
        async for receipt in query.matching(store, bucket, Filter(agent=agent, task=task)):
            # Those that match come again, so that each call's latest receipt is still the last.
            is_theirs = wanted.matches(receipt) or not any(field in receipt for field in unnamed)
            if is_theirs and callee_of(receipt) == owner:
                yield receipt


def callee_of(receipt: Mapping[str, Any]) -> str:
    """Returns the agent whose task and context a receipt names. At a gateway that is the peer."""
    return str(receipt.get("peer") or receipt.get("callee", ""))


def _takes_part(receipt: Mapping[str, Any]) -> bool:
    """Tells whether a receipt shows that its caller took part in the task.

    Anybody can name another's task, so only a message or a grant that the agent took counts.
    """
    is_taken = receipt.get("outcome") in (ANSWERED, CALLER_LEFT) and "error" not in receipt
    return is_taken and "task" in receipt and ("message" in receipt or "grant" in receipt)


def _records(calls: Mapping[int, _Erasable], due: set[int]) -> Iterator[Item]:
    for call in sorted(due):
        claims = {"writer": calls[call].pointer.writer, "call": call, "at": int(time.time() * 1000)}
        yield Item(call, "erased", lines.sign(calls[call].signer, ERASURE, claims).encode())
