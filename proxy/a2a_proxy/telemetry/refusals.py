"""Recent refusals: noted in memory, merged into the store off the call's path, and shared by replicas.

Each reason has lists of its own, and so has each standing of a caller. In a full list, the source that has
the most entries loses the oldest of its busiest caller. So a flood pushes out only refusals like its own.
"""

import asyncio
import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import compress, product
from secrets import token_hex
from typing import NamedTuple, NotRequired, TypedDict

from a2a_proxy.store import keys
from a2a_proxy.store.base import Key, Store, Swap
from a2a_proxy.wire.refusal import Reason, Refusal

ROOM = 50  # entries in each list
KEEP_SECONDS = 86_400

_FORMAT = "1"
_TRIES = 3


class RefusedCall(TypedDict):
    at: int  # Unix milliseconds
    request_id: str
    side: str
    agent: str | None
    outcome: str  # the reason
    status: int | None
    detail: str
    caller: str | None
    verified: bool  # Without this, `caller` is only what the call claimed.
    callee: str | None
    peer: str | None  # the agent behind a gateway
    operation: str | None
    rule: str | None
    setting: str | None
    line: str | None
    waived: bool
    has_receipt: bool
    source: NotRequired[int]  # This tells apart the clients that only claim a name. It is not listed.


class _Kind(NamedTuple):
    reason: str
    is_waived: bool
    is_verified: bool
    is_known: bool  # The registry or the config has the caller's name.

    @property
    def key(self) -> Key:
        return keys.refusals(self.reason, "".join(str(int(flag)) for flag in self[1:]))


class RefusalLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._own: defaultdict[_Kind, list[RefusedCall]] = defaultdict(list)
        self._changed: set[_Kind] = set()

    def add(self, refused: RefusedCall, is_known: bool) -> None:
        kind = _Kind(refused["outcome"], refused["waived"], refused["verified"], is_known)
        self._changed.add(kind)
        (own := self._own[kind]).append(refused)
        if len(own) > 4 * ROOM:
            self._own[kind] = _kept(own)

    async def flush(self) -> None:
        """A merge can be repeated, so what fails, or keeps losing to other replicas, goes with the next."""
        if self._store.shortage or not self._changed:
            return
        left, self._changed = self._changed, set()
        try:
            for _ in range(_TRIES):
                if kinds := list(left):
                    stored = await self._store.get([kind.key for kind in kinds])
                    denials = await asyncio.gather(*map(self._merge, kinds, stored))
                    left = set(compress(kinds, denials))
        finally:
            self._changed |= left

    async def recent(self) -> tuple[list[RefusedCall], str | None]:
        """Returns them newest first, and why the store failed if it did. They are then this replica's own."""
        try:
            stored, problem = (
                dict(zip(_keys(), await self._store.get([*_keys().values()]), strict=True)),
                None,
            )
        except Refusal as refusal:
            stored, problem = {}, refusal.advice
        lists = [(stored.get(kind), self._own.get(kind, [])[:]) for kind in _keys()]
        return await asyncio.to_thread(_listed, lists), problem

    async def _merge(self, kind: _Kind, old: str | None) -> bool:
        """Returns True if another replica has written the list since it was read."""
        merged = json.dumps(_kept([*_read(old), *self._own[kind]]), separators=(",", ":"))
        revision = old and old.partition(" ")[0]
        step = Swap(kind.key, f"{_FORMAT}.{token_hex(8)} {merged}", revision, KEEP_SECONDS)
        return bool(await self._store.apply([step]))


@cache
def _keys() -> dict[_Kind, Key]:
    flags = (False, True)
    return {kind: kind.key for kind in map(_Kind._make, product(map(str, Reason), flags, flags, flags))}


def _read(stored: str | None) -> list[RefusedCall]:
    is_ours = stored and stored.startswith(f"{_FORMAT}.")
    return json.loads(stored.partition(" ")[2]) if stored and is_ours else []


def _kept(entries: list[RefusedCall]) -> list[RefusedCall]:
    """Shares the room among the sources, and each one's part among its callers, whose newest are kept."""
    oldest = (time.time() - KEEP_SECONDS) * 1000
    unique = {(each["at"], each["request_id"], each["side"]): each for each in entries if each["at"] > oldest}
    by_caller = _in_turns(_newest_first(unique.values()), "source", "agent", "caller")
    return _in_turns(by_caller, "source")[:ROOM]


def _in_turns(entries: list[RefusedCall], *fields: str) -> list[RefusedCall]:
    """Groups them by these fields, and returns each group's first, then each one's second, and so on."""
    seen: Counter[tuple[object, ...]] = Counter()

    def turn(entry: RefusedCall) -> int:
        seen[whose := tuple(map(entry.get, fields))] += 1
        return seen[whose]

    return sorted(entries, key=turn)


def _listed(lists: list[tuple[str | None, list[RefusedCall]]]) -> list[RefusedCall]:
    """Where one local agent has refused another, only the receiver's entry is listed, which says more."""
    entries = [each.copy() for stored, own in lists for each in _kept([*_read(stored), *own])]
    for each in entries:
        each.pop("source", None)
    received = {_call(each) for each in entries if each["side"] == "inbound"}
    return _newest_first(each for each in entries if each["side"] == "inbound" or _call(each) not in received)


def _call(entry: RefusedCall) -> tuple[object, ...]:
    return entry["request_id"], entry["outcome"], entry["waived"], entry["caller"], entry["callee"]


def _newest_first(entries: Iterable[RefusedCall]) -> list[RefusedCall]:
    return sorted(entries, key=lambda each: each["at"])[::-1]
