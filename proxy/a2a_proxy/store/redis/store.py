"""The store's methods, as jobs for script.lua."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from a2a_proxy.store import clock, keys
from a2a_proxy.store.base import (
    Chain,
    Denied,
    Entry,
    Indexed,
    Key,
    Lane,
    Place,
    Position,
    Segment,
    Step,
    Store,
    Usage,
)
from a2a_proxy.store.batcher import Batcher
from a2a_proxy.store.failures import StoreFull, located
from a2a_proxy.store.redis import errors, index, settings
from a2a_proxy.store.redis.jobs import CHAIN_SHARDS, Job, Jobs
from a2a_proxy.store.redis.runner import FORMAT_KEY, Runner
from a2a_proxy.store.redis.url import RedisUrl
from a2a_proxy.store.room import Room
from a2a_proxy.wire.refusal import Refusal


class RedisStore(Store):
    def __init__(self, url: RedisUrl, prefix: str) -> None:
        self._place = "Redis at " + ",".join(map(str, url.addresses))
        self._jobs = Jobs(prefix)
        self._runner = Runner(url, prefix, clock.of(self))
        self._batcher = Batcher[Job, Any](self._runner.run)
        self._index = index.Index(self._jobs, self._all)

    async def ping(self) -> None:
        self._runner.recheck_format()
        try:
            # Two shards, so that a cluster under a plain URL fails here and not at the first call.
            await self._all([self._jobs.write([keys.PROBE]), self._jobs.on_keys([FORMAT_KEY], "get")])
            if any(room.is_short for room in await self._rooms()):
                raise errors.out_of_memory()
        except Refusal as refusal:
            self.shortage = refusal.again() if isinstance(refusal, StoreFull) else None
            raise located(refusal, self._place) from None
        self.shortage = None

    async def close(self) -> None:
        await self._batcher.drain()
        await self._runner.topology.close()

    async def warnings(self) -> list[str]:
        await self.ping()
        return await settings.warnings(self._runner)

    async def server_time(self) -> float:
        return float(await self._one(self._jobs.on_keys([FORMAT_KEY], "time")))

    async def apply(self, steps: Sequence[Step]) -> Denied | None:
        try:
            await self._learn_sharding()
            for run in self._runs(steps):
                if denial := await self._batcher.submit(self._jobs.write(run)):
                    return Denied(run[denial[0] - 1], float(denial[1]))
        except StoreFull as refusal:
            self.shortage = refusal.again()
            raise
        return None

    async def get(self, keys: Sequence[Key]) -> list[str | None]:
        if not keys:
            return []
        await self._learn_sharding()
        groups = [[key] for key in keys] if self._runner.sharded else [keys]
        values = await self._all(self._jobs.on_keys(group, "get") for group in groups)
        return [None if value is None else value.decode() for value in values]

    async def fields(self, key: Key) -> dict[str, str]:
        flat = await self._one(self._jobs.on_keys([key], "fields"))
        return {name.decode(): value.decode() for name, value in _pairs(flat)}

    async def append(self, segments: Sequence[Segment], steps: Sequence[Step] = ()) -> None:
        segments = [segment for segment in segments if segment.entries]
        write, was_full = partial(self._jobs.write, forced=True), []
        await self._learn_sharding()
        if self._runner.sharded:
            was_full = await self._all([*map(write, self._runs(steps)), *(write((), [s]) for s in segments)])
        elif segments or steps:
            was_full = await self._batcher.submit(write(steps, segments))
        if was_full:
            self.shortage = errors.out_of_memory()

    async def chains(self) -> list[Chain]:
        chains: list[Chain] = []
        listings = (self._jobs.on_keys([Key(shard, "chains")], "field_names") for shard in CHAIN_SHARDS)
        for ids in index.groups([name.decode() for names in await self._all(listings) for name in names]):
            ends = await self._all(self._jobs.on_chain(chain, "ends") for chain in ids)
            chains += [_chain(chain, *found) for chain, found in zip(ids, ends, strict=True) if found]
        return chains

    async def read(
        self,
        chain: str,
        first: Position,
        last: Position,
        limit: int,
        *,
        label: str | None = None,
        newest_first: bool = False,
    ) -> list[Entry]:
        if limit < 1:
            return []
        start, end = (last, first) if newest_first else (first, last)
        flat = await self._one(
            self._jobs.on_chain(chain, "read", [*start], [*end], limit, newest_first, label)
        )
        return [Entry(_position(stream_id), line) for stream_id, line in _pairs(flat)]

    async def lines(self, places: Sequence[Place]) -> list[bytes | None]:
        chains = _by_chain(places)
        found = await self._all(self._jobs.on_chain(chain, "lines", own) for chain, own in chains.items())
        lines = dict(zip(chains, map(iter, found), strict=True))
        return [next(lines[place.chain]) for place in places]

    async def remove(self, lane: Lane, places: Sequence[Place]) -> int:
        chains = _by_chain(places).items()
        return sum(await self._all(self._jobs.on_chain(chain, "remove", lane, own) for chain, own in chains))

    def room_of(self, entry: Entry) -> int:
        return index.room_of(len(entry.line), entry.position.seq)

    async def find(
        self, topics: Sequence[str], first: Place, last: Place, limit: int, *, newest_first: bool = False
    ) -> list[Indexed]:
        return await self._index.find(topics, first, last, limit, newest_first)

    async def usage(self) -> dict[Lane, Usage]:
        return await self._index.usage()

    async def is_indexed(self) -> bool:
        return await self._index.is_complete()

    async def build_index(self) -> bool:
        async def has_room() -> bool:
            return all(room.is_ample for room in await self._rooms())

        try:
            return await self._index.build(has_room)
        except StoreFull:
            return False

    async def _rooms(self) -> list[Room]:
        """Returns the room on each server that holds receipts, has a limit, and allows INFO."""
        shards = CHAIN_SHARDS if self._runner.sharded else CHAIN_SHARDS[0]
        infos = await self._all(self._jobs.on_keys([Key(shard, "chains")], "memory") for shard in shards)
        return [room for info in infos if (room := _room(info))]

    async def _learn_sharding(self) -> None:
        """Work can be split by shard only once the server has shown whether it needs that."""
        if not self._runner.has_answered:
            await self._one(self._jobs.on_keys([FORMAT_KEY], "get"))

    def _runs(self, steps: Sequence[Step]) -> Sequence[Sequence[Step]]:
        if self._runner.sharded:
            return [list(run) for _, run in groupby(steps, lambda step: step.key.shard)]
        return [steps] if steps else []

    async def _one(self, job: Job) -> Any:
        return (await self._batcher.submit(job))[1]

    async def _all(self, jobs: Iterable[Job]) -> list[Any]:
        """The answers of all their operations."""
        results = await asyncio.gather(*map(self._batcher.submit, jobs))
        return [answer for result in results if result for answer in result[1:]]


def _pairs(flat: list[bytes]) -> Iterable[tuple[bytes, bytes]]:
    return zip(flat[::2], flat[1::2], strict=True)


def _by_chain(places: Sequence[Place]) -> dict[str, list[tuple[int, int]]]:
    chains: dict[str, list[tuple[int, int]]] = {}
    for at, chain, seq in places:
        chains.setdefault(chain, []).append((at, seq))
    return chains


def _room(info: bytes) -> Room | None:
    """Under any policy but `noeviction` it is normal for Redis to be full."""
    said = dict(line.partition(b":")[::2] for line in info.split())
    limit = int(said.get(b"maxmemory", 0))
    if not limit or said.get(b"maxmemory_policy") != b"noeviction":
        return None
    return Room(
        limit - int(said.get(b"used_memory", 0)) + int(said.get(b"mem_not_counted_for_evict", 0)), limit
    )


def _position(stream_id: bytes) -> Position:
    return Position(*map(int, stream_id.split(b"-")))


def _chain(chain: str, first: bytes, last: bytes, listing: bytes) -> Chain:
    lane, _, checkpoint = listing.partition(b" ")
    return Chain(
        chain, "refused" if lane == b"refused" else "admitted", _position(first), _position(last), checkpoint
    )
