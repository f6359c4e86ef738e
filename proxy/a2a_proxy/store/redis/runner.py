"""Runs a batch of jobs in one round trip: one script call, or in a cluster one for each shard."""

import asyncio
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from redis.exceptions import MovedError, NoScriptError, ReadOnlyError, RedisError, SlotNotCoveredError

from a2a_proxy.store.base import FORMAT, TIMEOUT, Key
from a2a_proxy.store.clock import Clock
from a2a_proxy.store.failures import other_format, timed_out
from a2a_proxy.store.redis import errors, jobs, topology
from a2a_proxy.store.redis.canary import UNSHARDED, Canary
from a2a_proxy.store.redis.jobs import Job
from a2a_proxy.store.redis.node import ScriptCall
from a2a_proxy.store.redis.url import RedisUrl

FORMAT_KEY = Key("meta", "format")


class Runner:
    def __init__(self, url: RedisUrl, prefix: str, clock: Clock | None = None) -> None:
        self.url = url
        self.topology = topology.of(url)
        # This also turns true when a single endpoint proves to have a cluster behind it.
        self.sharded = isinstance(self.topology, topology.Cluster)
        self.has_answered = False  # Until then, `sharded` is only what the URL says.
        builder = jobs.Jobs(prefix)
        self._canary = Canary(builder, clock or Clock())
        self._format_job = builder.on_keys([FORMAT_KEY], "get_or_put", str(FORMAT))
        self._format_checked = False
        self._is_pinged = False

    def recheck_format(self) -> None:
        """Makes the next batch check the format first, and renew the canary if that is due."""
        self._format_checked, self._is_pinged = False, True

    async def run(self, batch: list[Job]) -> list[Any]:
        try:
            async with asyncio.timeout(TIMEOUT):
                if not self._format_checked:
                    await self._check_format()
                results = await self._run(batch, may_wait=self.url.wait_replicas > 0)
        except TimeoutError:
            raise timed_out() from None
        except (RedisError, SlotNotCoveredError, OSError) as error:
            raise errors.refusal(error, self.url) from None
        return [errors.refusal(r, self.url) if isinstance(r, Exception) else r for r in results]

    async def _check_format(self) -> None:
        # The second job is of another slot, which shows whether this endpoint is a cluster's.
        result, _ = await self._run([self._format_job, self._canary.reader("A")])
        if isinstance(result, Exception):
            raise result
        if (found := result[1].decode(errors="replace")) != str(FORMAT):
            raise other_format(found)
        if self._is_pinged and (renewals := self._canary.renewals(self.sharded)):
            for result in await self._run(renewals):
                if isinstance(result, MovedError):  # This endpoint is only one node of a cluster.
                    self._canary.expedite()
                    raise result
        self._format_checked = self.has_answered = True

    async def _run(self, batch: list[Job], may_wait: bool = False) -> list[Any]:
        """Returns each job's result or error. One script call will do unless there are shards or replicas."""
        if self.sharded or may_wait:
            return await self._run_in_shares(batch, may_wait)
        (reply,) = await self._evaluate([_call([self._canary.reader(UNSHARDED), *batch], False)])
        if errors.is_cross_slot(reply):
            return await self._run_as_cluster(batch, may_wait)
        return await self._results(reply, len(batch))

    async def _run_in_shares(self, batch: list[Job], may_wait: bool) -> list[Any]:
        """Writes that wait for replicas get their own script calls, so that reads do not fail with them."""
        shares: dict[tuple[str, bool], list[int]] = {}
        for index, job in enumerate(batch):
            waits = may_wait and job.awaited
            shares.setdefault((job.shard if self.sharded else UNSHARDED, waits), []).append(index)
        calls = [
            _call([self._canary.reader(shard), *[batch[i] for i in share]], waits)
            for (shard, waits), share in shares.items()
        ]
        results: list[Any] = [None] * len(batch)
        unrun: list[int] = []
        for share, reply in zip(shares.values(), await self._evaluate(calls), strict=True):
            if errors.is_cross_slot(reply):
                unrun += share
            for index, answer in zip(share, await self._results(reply, len(share)), strict=True):
                results[index] = answer
        if unrun and not self.sharded:
            again = await self._run_as_cluster([batch[i] for i in unrun], may_wait)
            for index, result in zip(unrun, again, strict=True):
                results[index] = result
        return results

    async def _run_as_cluster(self, unrun: list[Job], may_wait: bool) -> list[Any]:
        """Runs the jobs whose refusal has shown that the endpoint has a cluster behind it."""
        self.sharded = True
        self._canary.expedite()
        return await self._run_in_shares(unrun, may_wait)

    async def _results(self, reply: Any, count: int) -> list[Any]:
        """Splits the reply to a script call that held the canary's reader and `count` jobs."""
        canary, *results = [reply] * (1 + count) if isinstance(reply, Exception) else reply
        self._canary.judge(canary)
        if ReadOnlyError in map(type, results):
            await self.topology.reconnect()  # The host's name may lead to the new master by now.
        return results

    async def _evaluate(self, calls: Sequence[ScriptCall]) -> list[Any]:
        """A script that the server did not know has not run, so it is safe to send again."""
        replies = await self.topology.send(calls)
        if NoScriptError in map(type, replies):
            unknown = [i for i, reply in enumerate(replies) if isinstance(reply, NoScriptError)]
            again = [replace(calls[i], command=jobs.with_source(calls[i].command)) for i in unknown]
            for index, reply in zip(unknown, await self.topology.send(again), strict=True):
                replies[index] = reply
        return replies


def _call(group: Sequence[Job], waits: bool) -> ScriptCall:
    return ScriptCall(group[0].keys[0], jobs.command(group), waits)
