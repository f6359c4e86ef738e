"""How far a store's receipts are archived. The store itself keeps this, under the archive's URL."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from a2a_proxy.receipts.lines import START
from a2a_proxy.store import keys
from a2a_proxy.store.base import LONGEST_TTL, Place, Position, PutFields, Store

# These fields stand beside one for each chain, whose ids are hex digits.
SEGMENT, COMPLETE, FAILURE = "segment", "until", "problem"


@dataclass(slots=True)
class ArchiveProgress:
    number: int = 0  # of the newest segment that is known
    hash: str = ""  # of its header
    chains: dict[str, Position] = field(default_factory=dict)  # of each one's newest archived receipt
    complete: int = 0  # All that was stored before this Unix second is archived.
    failure: str = ""  # It says why the last try failed, on whichever replica.

    def has(self, place: Place) -> bool:
        return place.seq <= self.through(place.chain).seq

    def through(self, chain: str) -> Position:
        return self.chains.get(chain, START)


async def load(store: Store, url: str) -> ArchiveProgress:
    fields = await store.fields(keys.archived(url))
    number, _, header = fields.pop(SEGMENT, "0").partition(" ")
    failure, complete = fields.pop(FAILURE, ""), int(fields.pop(COMPLETE, 0))
    chains = {chain: Position(*map(int, text.split())) for chain, text in fields.items()}
    return ArchiveProgress(int(number), header, chains, complete, failure)


async def save(store: Store, url: str, fields: Mapping[str, str | None]) -> None:
    """Even a full store takes it, so that archiving can make room."""
    await store.append([], [PutFields(keys.archived(url), fields, LONGEST_TTL)])
