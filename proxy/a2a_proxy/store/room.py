"""Decides when a store counts as nearly full."""

from typing import NamedTuple

LARGEST_MARGIN = 64 << 20


class Room(NamedTuple):
    """The bytes that a store can still take, and the size of its memory or disk."""

    free: int
    capacity: int

    @property
    def margin(self) -> int:
        """This much is left for the receipts of the calls under way, and for pruning."""
        return min(self.capacity // 16, LARGEST_MARGIN)

    @property
    def is_short(self) -> bool:
        return self.free < self.margin

    @property
    def is_ample(self) -> bool:
        """Work that can wait is done only with this much room, so that it never causes a shortage."""
        return self.free >= 2 * self.margin
