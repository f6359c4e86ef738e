"""Reads, adds and removes the blocks in the store.

Each block has a field of its own in one map. A change removes only fields that it has read, so it never
undoes a block that another operator makes at the same time.
"""

import asyncio
import json
from collections.abc import Iterable
from math import ceil
from secrets import token_hex
from typing import Any, Literal, NamedTuple

from a2a_proxy.incidents import names
from a2a_proxy.incidents.trail import Trail
from a2a_proxy.receipts.lines import iso
from a2a_proxy.receipts.model import ChangeFields
from a2a_proxy.store import clock, keys
from a2a_proxy.store.base import LONGEST_TTL, Put, PutFields, Store
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.text import is_unicode

# A replica trusts its copy of the blocks for this long, so a change waits as long before it returns.
LEASE_SECONDS = 1
MAX_BLOCKS = 10_000
MAX_REASON = 500

_VERSION = "1."


class Block(NamedTuple):
    who: str
    reason: str
    since: int  # in Unix milliseconds
    until: int | None  # It is None for a block that lasts until it is lifted.

    def holds(self, store: Store) -> bool:
        return self.until is None or clock.of(store).read().earliest * 1000 < self.until

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"since": iso(self.since), "until": self.until and iso(self.until)}


async def listed(store: Store) -> list[Block]:
    """Returns the blocks that hold, oldest first."""
    holding = (each for each in (await _fields(store)).values() if each.holds(store))
    return sorted(holding, key=lambda each: each.since)


async def add(store: Store, trail: Trail, who: str, reason: str, seconds: float | None) -> Block:
    """Replaces any block of the same name, and returns once the new one holds on every replica.

    Raises ValueError for a reason or a time that cannot be kept.
    """
    if len(reason) > MAX_REASON or not is_unicode(reason):
        raise ValueError(f"the reason must be text of at most {MAX_REASON} characters")
    if seconds and seconds > LONGEST_TTL:
        raise ValueError("the time is too long; leave it out for a block that lasts until it is lifted")
    known = await _fields(store)
    gone = [field for field, each in known.items() if each.who == who or not each.holds(store)]
    if len(known) - len(gone) >= MAX_BLOCKS:
        raise Refusal(Reason.TOO_LARGE, f"there are {MAX_BLOCKS} blocks; move some to a `deny` list")
    now = int(clock.of(store).read().latest * 1000)
    block = Block(who, reason, now, now + ceil(seconds * 1000) if seconds else None)
    change = _change("block", who)
    if reason:
        change["reason"] = reason
    if block.until:
        change["until"] = iso(block.until)
    await _publish(trail, change, gone, block)
    return block


async def remove(store: Store, trail: Trail, who: str) -> bool:
    """Returns once no replica has the block any more, and tells whether there was one."""
    own = [field for field, each in (await _fields(store)).items() if each.who == who and each.holds(store)]
    if own:
        await _publish(trail, _change("unblock", who), own)
    return bool(own)


def _change(operation: Literal["block", "unblock"], who: str) -> ChangeFields:
    """Returns the receipt's fields for a change, with the name where receipt filters look for it."""
    change: ChangeFields = {"operation": operation, "caller": who}
    if names.is_user(who):
        change["user"] = who
    return change


async def _publish(trail: Trail, change: ChangeFields, gone: Iterable[str], new: Block | None = None) -> None:
    fields: dict[str, str | None] = dict.fromkeys(gone)
    if new:
        fields[token_hex(12)] = _VERSION + json.dumps(new._asdict())
    steps = PutFields(keys.BLOCKS, fields, LONGEST_TTL), Put(keys.BLOCKS_VERSION, token_hex(12), None)
    await trail.record(change, steps)
    await asyncio.sleep(LEASE_SECONDS)


async def _fields(store: Store) -> dict[str, Block]:
    return {
        field: Block(**json.loads(value.removeprefix(_VERSION)))
        for field, value in (await store.fields(keys.BLOCKS)).items()
        if value.startswith(_VERSION)
    }
