"""Bounds the fetches that a signature which does not verify can cause, since anybody can send one."""

from collections.abc import Hashable

from cachetools import TTLCache

SECONDS = 1
MOST = 32  # This many may start within those seconds, each for another name.


class RefetchLimit:
    def __init__(self) -> None:
        self._recent: TTLCache[Hashable, bool] = TTLCache(MOST, SECONDS)

    def take(self, name: Hashable) -> bool:
        """Tells whether a fetch for this name may start now, and counts it if so."""
        if name in self._recent or len(self._recent) >= MOST:
            return False
        self._recent[name] = True
        return True
