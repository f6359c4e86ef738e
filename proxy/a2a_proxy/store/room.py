"""Decides when a store counts as nearly full."""

from typing import NamedTuple

LARGEST_MARGIN = 64 << 20


class Room(NamedTuple):
    """The bytes that a store can still take, and the size of its memory or disk."""

    free: int
    capacity: int

    @property
    def margin(self) -> int:
        """Returns the bytes that are reserved for pruning, and for the receipts of calls under way."""
        return min(self.capacity // 16, LARGEST_MARGIN)

    @property
    def is_short(self) -> bool:
        return self.free < self.margin

    @property
    def is_ample(self) -> bool:
        """Tells whether there is room for work that can wait, which must never cause a shortage."""
        return self.free >= 2 * self.margin
