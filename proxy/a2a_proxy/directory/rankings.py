"""Ranks each local agent's candidates for a capability, once for each search result."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import aclosing
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from a2a_proxy.config.values import Plugin
from a2a_proxy.directory.listing import Found, Listing
from a2a_proxy.wire.registry import Record

MAX_AGENTS = 256  # for each result
ENOUGH = 1000  # A selector with a fixed order never gets past this many.


class Candidates(NamedTuple):
    total: int  # of the agents that have the capability
    ranked: tuple[Record, ...]  # those that pass the rules that need no network
    dropped: Counter[str]  # by rule


class Rankings:
    """A ranking lasts only as long as the result that it was made from, so the registries bound it."""

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[Listing, LRUCache[str, Candidates]] = WeakKeyDictionary()
        self._ranking = asyncio.Lock()

    def known(self, found: Found, agent: str) -> Candidates | None:
        by_agent = self._known.get(found.source)
        return None if by_agent is None else by_agent.get(agent)

    async def rank(
        self, found: Found, agent: str, selector: str | Plugin, rule_against: Callable[[Record], str]
    ) -> Candidates:
        """Ranks the candidates. Concurrent calls share one ranking."""
        async with self._ranking:
            if not (candidates := self.known(found, agent)):
                candidates = await _rank(found, selector, rule_against)
                self._known.setdefault(found.source, LRUCache(MAX_AGENTS))[agent] = candidates
        return candidates


async def _rank(found: Found, selector: str | Plugin, rule_against: Callable[[Record], str]) -> Candidates:
    fit: list[Record] = []
    dropped: Counter[str] = Counter()
    async with aclosing(found.parts(by_trust=selector == "highest_trust")) as parts:
        async for part in parts:
            rules = list(map(rule_against, part))
            fit += (record for record, rule in zip(part, rules, strict=True) if not rule)
            dropped.update(filter(None, rules))
            if len(fit) >= ENOUGH and selector in ("highest_trust", "first"):
                break
    return Candidates(found.total(), tuple(fit), dropped)
