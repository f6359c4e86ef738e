"""Tracks which receipts have been archived. This is kept in the store, under the archive's URL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from a2a_proxy.receipts.lines import START
from a2a_proxy.store import keys
from a2a_proxy.store.base import LONGEST_TTL, Place, Position, PutFields, Store

# These fields stand beside one for each chain, whose ids are hex digits.
SEGMENT, COMPLETE, FAILURE, IN_USE = "segment", "until", "problem", "used"

_NUMBER = "([0-9]{1,15})"


@dataclass(slots=True)
class ArchiveProgress:
    number: int = 0  # of the newest segment that is known
    hash: str = ""  # of its header
    chains: dict[str, Position] = field(default_factory=dict)  # of each one's newest archived receipt
    complete: int = 0  # All that was stored before this Unix second is archived.
    failure: str = ""  # It says why the last try failed, on whichever replica.
    is_in_use: bool = False  # A proxy has started with this archive, even if it has written nothing.

    def has(self, place: Place) -> bool:
        return place.seq <= self.through(place.chain).seq

    def through(self, chain: str) -> Position:
        return self.chains.get(chain, START)


async def load(store: Store, url: str) -> ArchiveProgress:
    """Loads the progress.

    A value that cannot be read counts as absent. At worst, some receipts are then archived twice.
    """
    fields = await store.fields(keys.archived(url))
    done = ArchiveProgress(failure=fields.pop(FAILURE, ""), is_in_use=IN_USE in fields)
    if found := re.fullmatch(f"{_NUMBER} ([A-Za-z0-9_-]{{43}})", fields.pop(SEGMENT, "")):
        done.number, done.hash = int(found[1]), found[2]
    if found := re.fullmatch(_NUMBER, fields.pop(COMPLETE, "")):
        done.complete = int(found[1])
    for chain, text in fields.items():
        if found := re.fullmatch(f"{_NUMBER} {_NUMBER}", text):
            done.chains[chain] = Position(int(found[1]), int(found[2]))
    return done


async def save(store: Store, url: str, fields: Mapping[str, str | None]) -> None:
    """Stores the progress, even in a full store, so that archiving can make room."""
    await store.append([], [PutFields(keys.archived(url), fields, LONGEST_TTL)])
