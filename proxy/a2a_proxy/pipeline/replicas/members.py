"""Lists each agent's replicas, from its list of URLs or the current addresses of its DNS name."""

import asyncio
import logging
import socket
from collections.abc import Container, Iterable
from math import inf
from random import random
from time import monotonic
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from a2a_proxy.config.models import Agent
from a2a_proxy.config.replicas import MAX_REPLICAS
from a2a_proxy.directory.causes import cause
from a2a_proxy.pipeline.replicas.replica import Condition, Replica
from a2a_proxy.telemetry import logs

LOOKUP_SECONDS = 2
# An address that a name lacks keeps its conversations for this long after a proxy last saw it there. That
# covers a pod's usual time to stop, and the age of a cached answer. Later it may be another pod's address.
GRACE_SECONDS = 30
_NO_ADDRESS = (socket.EAI_NONAME, socket.EAI_NODATA)  # These are answers, unlike a time-out.

# These are the replicas in use, by agent, URL and address, so that a changed list keeps their state.
Known = WeakValueDictionary[tuple[str, str, str], Replica]


class ReplicaSet:
    def __init__(self, agent: Agent, known: Known) -> None:
        self._agent, self._known = agent.name, known
        self._dns_url = agent.urls[0] if agent.is_found_by_dns else ""
        listed = () if self._dns_url else map(self._replica, agent.urls)
        self.listed = {each.name: each for each in listed}  # Under `dns+`, the longest known is first.
        self._unlisted: dict[str, tuple[Replica, float]] = {}  # Each has the time at which its grace ends.
        self._looked_up = -inf
        self._lookup: asyncio.Task[None] | None = None
        self.lookup_failure = ""

    def best(self, but: Container[Replica] = ()) -> Replica | None:
        """Returns a healthy replica with the fewest calls. If none is healthy, any is worth a try."""
        left = (each for each in self.listed.values() if each not in but)
        return min(left, key=lambda each: (each.condition, each.calls, random()), default=None)

    def named(self, name: str) -> Replica | None:
        if replica := self.listed.get(name):
            return replica
        replica, until = self._unlisted.get(name, (None, 0))
        return replica if monotonic() < until else None

    def vouched_for(self, name: str, address: str, age: float) -> Replica | None:
        """Returns the replica at an address that another proxy saw under the name, `age` seconds ago."""
        if not self._dns_url or (replica := self._replica(self._dns_url, address)).name != name:
            return None
        if age < GRACE_SECONDS:
            replica.seen = monotonic() - max(age, 0)
            self._unlisted[name] = replica, replica.seen + GRACE_SECONDS
        return self.named(name)

    async def refresh(self, timeout: float, max_age: float = LOOKUP_SECONDS) -> None:
        """Looks the name up, unless that was done within `max_age`. Concurrent callers share one lookup."""
        if self._dns_url and monotonic() - self._looked_up >= max_age:
            self._lookup = self._lookup or asyncio.create_task(self._look_up(timeout))
            await asyncio.shield(self._lookup)

    def counts(self) -> dict[str, int]:
        up = sum(each.condition is Condition.UP for each in self.listed.values())
        return {"up": up, "down": len(self.listed) - up}

    def to_json(self) -> dict[str, Any]:
        items = [
            {
                "name": each.name,
                "state": each.condition.name.lower(),
                "calls": each.calls,
                "cause": each.cause,
            }
            for each in self.listed.values()
        ]
        return {"agent": self._agent, **self.counts(), "lookupError": self.lookup_failure, "replicas": items}

    async def _look_up(self, timeout: float) -> None:
        try:
            async with asyncio.timeout(timeout):
                addresses = await addresses_of(urlsplit(self._dns_url).hostname or "")
        except (OSError, UnicodeError) as error:
            if not self.lookup_failure:
                detail = f"{cause(error)}; the last {len(self.listed)} addresses stay"
                logs.log(logging.WARNING, "replica lookup failed", agent=self._agent, detail=detail)
            if isinstance(error, socket.gaierror) and error.errno in _NO_ADDRESS:
                self._drop_unseen()
            self.lookup_failure = cause(error)
        else:
            self._replace([self._replica(self._dns_url, each) for each in addresses[:MAX_REPLICAS]])
        finally:
            self._looked_up, self._lookup = monotonic(), None

    def _drop_unseen(self) -> None:
        """Removes the addresses that DNS has not returned within the grace period."""
        before, since = self.listed, monotonic() - GRACE_SECONDS
        self.listed = {name: each for name, each in before.items() if each.seen > since}
        if left := [name for name in before if name not in self.listed]:
            self._log_change([], left)

    def _replace(self, found: list[Replica]) -> None:
        now, before = monotonic(), self.listed
        for each in found:
            each.seen = now
        self.listed = {each.name: each for each in (*before.values(), *found) if each in found}
        left = {name: (each, now + GRACE_SECONDS) for name, each in before.items() if name not in self.listed}
        self._unlisted = {name: each for name, each in self._unlisted.items() if each[1] > now} | left
        if (added := [name for name in self.listed if name not in before]) or left or self.lookup_failure:
            self._log_change(added, list(left))
        self.lookup_failure = ""

    def _log_change(self, added: list[str], removed: list[str]) -> None:
        change = {"added": added, "removed": removed, "replicas": len(self.listed)}
        logs.log(logging.INFO, "replicas found", agent=self._agent, **change)

    def _replica(self, url: str, address: str = "") -> Replica:
        return self._known.setdefault((self._agent, url, address), Replica(self._agent, url, address))


class ReplicaSets:
    """The sets of all agents. They outlive every reload that keeps an agent's name and `url`."""

    def __init__(self) -> None:
        self._sets: dict[object, ReplicaSet] = {}
        self._known = Known()

    def of(self, agent: Agent) -> ReplicaSet:
        if (key := (agent.name, agent.url)) not in self._sets:
            self._sets[key] = ReplicaSet(agent, self._known)
        return self._sets[key]

    def keep_only(self, agents: Iterable[Agent]) -> None:
        self._sets = {(agent.name, agent.url): self.of(agent) for agent in agents}


async def addresses_of(host: str) -> list[str]:
    """Raises OSError. A pod with an address of each family must count once, so IPv4 wins where it exists."""
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = sorted({str(info[4][0]) for info in found})
    return [each for each in addresses if ":" not in each] or addresses
