"""Merges the task lists of an agent's replicas, with the latest change first, as A2A orders them.

Its page token holds the place in each replica's own list. The replicas are asked in turn, since they share
the call's part of `limits.buffered`.
"""

import heapq
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from itertools import islice
from math import inf
from typing import Any, NamedTuple

from a2a_proxy.pipeline import cleanup
from a2a_proxy.pipeline.inbound.page_tokens import PageTokens
from a2a_proxy.pipeline.inbound.task_pages import MAX_SCANS, SCAN_SIZE, TaskPage, TaskPages
from a2a_proxy.store import keys
from a2a_proxy.wire import fields
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.cards import members
from a2a_proxy.wire.refusal import AFTER_FORWARDING, NotSent, Reason, Refusal, malformed
from a2a_proxy.wire.traffic import Reply

MISSING = "Replicas-Missing"  # This header counts the replicas whose tasks an answer lacks.


class _Resume(NamedTuple):
    """A place in one replica's list."""

    token: str = ""  # the replica's own
    skip: int = 0  # So many of the caller's tasks after it were given already.
    last: str = ""  # This marks the last of those.


class _Listed(NamedTuple):
    task: Any
    replica: str
    token: str  # of the page that has it
    place: int  # in that page
    number: int  # among the caller's tasks in that page


class _Part(NamedTuple):
    """What one replica has from its place on."""

    pages: TaskPages
    listed: list[_Listed]  # It is enough to fill a page.
    found: int
    next: str  # This token follows what was read.


class MergedLister:
    """`replicas` has None for one that cannot be asked."""

    def __init__(self, call: Call, tokens: PageTokens, replicas: Mapping[str, TaskPages | None]) -> None:
        self._call = call
        self._tokens = tokens
        self._replicas = {keys.fingerprint(name, size=6): pages for name, pages in replicas.items()}

    async def reply(self) -> Reply:
        """Raises Refusal only if no replica gives its list."""
        token = fields.known(self._call.params, "the parameters").get("pageToken")
        places, given, total = await self._opened(token)
        parts, failure = await self._parts(places, counts=not token)
        if not parts:
            if isinstance(failure, Reply):
                return failure
            raise failure.again()
        first = next(iter(parts.values())).pages
        merged = heapq.merge(*(part.listed for part in parts.values()), key=_changed_at, reverse=True)
        page = list(islice(merged, first.size if first.is_paged else None))
        resumed = {name: await _after(part, name, places[name], page) for name, part in parts.items()}
        following = {name: place for name, place in resumed.items() if place}
        missing = {name: place for name, place in places.items() if name not in parts}
        total = max(total, given + sum(part.found for part in parts.values()))
        if not token:
            total = max(total, sum(part.pages.stated_total for part in parts.values()))
        given += len(page)
        # A replica that is down gets another chance on each page, and does not keep the list from ending.
        rest = {name: tuple(place) for name, place in (following | missing).items()}
        token = await self._tokens.sealed((rest, given, total)) if following else ""
        reply = first.written([each.task for each in page], token, total if following else given)
        if missing:
            reply.headers[MISSING] = str(len(missing))
        return reply

    async def _opened(self, token: object) -> tuple[dict[str, _Resume], int, int]:
        """Returns the place in each list that has not ended, how many tasks were given, and their total."""
        if not token:
            return dict.fromkeys(self._replicas, _Resume()), 0, 0
        places, given, total = await self._tokens.opened(token)
        if not (isinstance(places, dict) and places.keys() & self._replicas.keys()):
            raise malformed("the agent's replicas have changed since this pageToken; list from the start")
        return {name: _Resume(*place) for name, place in places.items()}, given, total

    async def _parts(
        self, places: Mapping[str, _Resume], counts: bool
    ) -> tuple[dict[str, _Part], Reply | Refusal]:
        """Returns each replica's part of the list, and the failure to report if a replica gave none.

        An agent's own error is preferred, since it says the most.
        """
        advice = "no replica that has more tasks can be reached. Nothing was sent; retry later"
        parts: dict[str, _Part] = {}
        failure: Reply | Refusal = Refusal(Reason.AGENT_UNREACHABLE, advice)
        for name, place in places.items():
            if not (pages := self._replicas.get(name)):
                continue
            try:
                if page := await pages.first(place.token):
                    parts[name] = await _read(pages, page, name, place, counts)
                else:
                    failure = pages.reply
            except Refusal as refusal:
                if not (isinstance(refusal, NotSent) or refusal.reason in AFTER_FORWARDING):
                    raise
                failure = failure if isinstance(failure, Reply) else refusal.again()
                cleanup.forget_frames(refusal)
        return parts, failure


async def _read(pages: TaskPages, page: TaskPage, name: str, start: _Resume, counts: bool) -> _Part:
    """Reads on until a page could be filled or, if it `counts` a caller's own tasks, to the end."""
    listed, token, seen = list[_Listed](), start.token, 0
    skip, is_placed = start.skip, not start.last
    for scans in range(MAX_SCANS + 1):
        if not is_placed and start.last in (marks := list(map(_mark, page.tasks))):
            # Newer tasks push the last one down the list. If it has moved up, the count holds.
            skip, is_placed = max(skip, seen + marks.index(start.last) + 1), True
        if len(listed) <= pages.size + skip or not is_placed:
            own = enumerate(zip(page.tasks, page.places, strict=True))
            listed += [_Listed(task, name, token, place, number) for number, (task, place) in own]
        seen += len(page.tasks)
        is_enough = is_placed and seen - skip >= pages.size and not (counts and pages.is_filtered)
        if not page.next or is_enough or scans == MAX_SCANS:
            break
        page = await pages.fetch(token := page.next, SCAN_SIZE)
    return _Part(pages, listed[skip:], max(seen - skip, 0), page.next)


async def _after(part: _Part, name: str, start: _Resume, page: list[_Listed]) -> _Resume | None:
    """Returns the place after the last task that the page takes from this replica, or None at the end."""
    taken = [each for each in page if each.replica == name]
    if len(taken) == part.found:
        return _Resume(part.next) if part.next else None
    if not taken:
        return start
    last = taken[-1]
    try:
        exact = await part.pages.fetch(last.token, min(last.place + 1, SCAN_SIZE))
        if exact.next and exact.tasks and exact.tasks[-1].get("id") == last.task.get("id"):
            return _Resume(exact.next)
    except Refusal as refusal:
        cleanup.forget_frames(refusal)
    # The replica has no token for that place, so the tasks before it are counted off.
    return _Resume(last.token, last.number + 1, _mark(last.task))


def _mark(task: Any) -> str:
    return keys.fingerprint(str(task.get("id")), size=6)


def _changed_at(listed: _Listed) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        return datetime.fromisoformat(members(listed.task.get("status")).get("timestamp", "")).timestamp()
    return -inf
