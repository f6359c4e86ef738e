"""Fleet statistics: counted in memory, added to the store off the call's path, and summed over replicas."""

import asyncio
import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from secrets import token_hex
from typing import Any, NamedTuple

import orjson

from a2a_proxy.store import keys
from a2a_proxy.store.base import Count, Key, Step, Store, Swap
from a2a_proxy.telemetry.summary import BOUNDS_MS, SUM, Minute, summed
from a2a_proxy.wire.refusal import Refusal

MAX_MINUTES = 24 * 60
MAX_PEERS = 100  # a minute, in each process. Anybody can make a DID, so the rest of the unknown count as one
MAX_NAMES = 128 * 1024  # The same goes for a minute's pairs of an agent and a peer past this many characters.
MAX_UNSENT = 100_000  # This many counters wait for a store that is down. Past that the oldest are dropped.
MARK_SECONDS = 600
OTHER = "(other)"

Counters = Counter[tuple[str | int, ...]]


class _Batch(NamedTuple):
    minute: int
    calls: Counters
    remarks: Counters
    mark: Key  # This is written with the counts, so that a batch whose write is in doubt can be sent again.

    @classmethod
    def empty(cls) -> "_Batch":
        minute = _minute()
        return cls(minute, Counter(), Counter(), keys.stats_part(minute, "batch", token_hex(8)))

    def steps(self) -> list[Step]:
        maps = {keys.stats(self.minute): self.calls, _remarks(self.minute): self.remarks}
        life = (MAX_MINUTES + 1) * 60
        counts = (Count(key, _fields(counters), life) for key, counters in maps.items() if counters)
        return [Swap(self.mark, "1", None, MARK_SECONDS), *counts]


class _Room:
    """The names that one kind of peer may have in a minute."""

    def __init__(self, peers: float) -> None:
        self._most, self._characters = peers, MAX_NAMES
        self._peers: set[str] = set()

    def takes(self, agent: str, peer: str) -> bool:
        is_too_many = peer not in self._peers and len(self._peers) >= self._most
        if is_too_many or len(agent) + len(peer) > self._characters:
            return False
        self._characters -= len(agent) + len(peer)
        self._peers.add(peer)
        return True


class Stats:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._open = _Batch.empty()
        self._unsent: deque[_Batch] = deque()  # Only the first can have reached the store.
        self._sending = asyncio.Lock()
        self._forget_names()

    def series(self, side: str, agent: str, peer: str, is_known: Callable[[str], bool]) -> tuple[str, ...]:
        """Returns what a call counts under. Known peers, other DIDs and other names each have their room."""
        if peer and (agent, peer) not in self._pairs:
            room = self._known if is_known(peer) else self._dids if peer.startswith("did:") else self._others
            if not room.takes(agent, peer):
                return side, agent, OTHER
            self._pairs.add((agent, peer))
        return side, agent, peer

    def count(self, series: tuple[str, ...], outcome: str, seconds: float) -> None:
        calls, (side, agent, peer) = self._open.calls, series
        calls[side, agent, peer, outcome, bisect_left(BOUNDS_MS, seconds * 1000)] += 1
        calls[side, agent, peer, outcome, SUM] += int(seconds * 1e6)

    def remark(self, series: tuple[str, ...], remark: str) -> None:
        """Counts `summary.ERROR`, or the reason of a refusal that was waived, for a call that is counted."""
        self._open.remarks[*series, remark] += 1

    def identify(self, agent: str, did: str) -> None:
        """Notes whose counts these are, for the proxies on this store whose config lacks the agent."""
        self._open.remarks[agent, did] = 1

    async def flush(self) -> None:
        """Counts that the store fails to take go with the next flush."""
        self._close_batch()
        async with self._sending:
            while self._unsent:
                batch = self._unsent[0]
                await self._store.apply(batch.steps())
                self._unsent.popleft()

    async def summary(self, minutes: int, local: Mapping[str, str]) -> dict[str, Any]:
        """`local` has the agents' DIDs by name. Without the store, it sums what waits to be stored."""
        now, problem = _minute(), None
        span = range(now - minutes + 1, now + 1)
        try:
            if self._unsent:  # A store that hangs is waited for only once.
                await self._store.get([keys.PING])
            with suppress(Refusal):  # A full store can still be read.
                await self.flush()
            has_failed = bool(self._unsent)
            found = dict(zip(span, await asyncio.gather(*map(self._read, span)), strict=True))
        except Refusal as refusal:
            found, problem, has_failed = {minute: Minute([], []) for minute in span}, refusal.advice, True
        for batch in (*self._unsent, self._open) if has_failed else ():
            if batch.minute in found:
                found[batch.minute].calls.extend(_fields(batch.calls).items())
                found[batch.minute].remarks.extend(_fields(batch.remarks).items())
        return await asyncio.to_thread(summed, found, local) | {"problem": problem}

    async def _read(self, minute: int) -> Minute:
        calls = await self._store.fields(keys.stats(minute))
        remarks = await self._store.fields(_remarks(minute)) if calls else {}
        return Minute([*calls.items()], [*remarks.items()])

    def _close_batch(self) -> None:
        batch, self._open, unsent = self._open, _Batch.empty(), self._unsent
        if batch.minute != self._open.minute:
            self._forget_names()
        if len(unsent) > 1 and unsent[-1].minute == batch.minute:
            unsent[-1].calls.update(batch.calls)
            unsent[-1].remarks.update(batch.remarks)
        elif batch.calls:
            unsent.append(batch)
        while len(unsent) > 2 and sum(len(each.calls) for each in unsent) > MAX_UNSENT:
            del unsent[1]

    def _forget_names(self) -> None:
        self._pairs: set[tuple[str, str]] = set()
        self._known, self._dids, self._others = _Room(MAX_NAMES), _Room(MAX_PEERS), _Room(MAX_PEERS)


def _remarks(minute: int) -> Key:
    return keys.stats_part(minute, "remarks")


def _fields(counters: Counters) -> dict[str, int]:
    return {orjson.dumps(name).decode(): count for name, count in counters.items()}


def _minute() -> int:
    return int(time.time() // 60)
