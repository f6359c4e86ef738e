"""One request's part of the limits."""

from collections.abc import Callable

from msgspec import Struct

from a2a_proxy.pipeline.limits.calls import CallLimit, Party
from a2a_proxy.pipeline.limits.memory import Share


class Permit(Struct, eq=False):
    """Holds a place among the calls and a share of the memory, until each of its holders has released it."""

    _calls: CallLimit
    memory: Share
    _holders: int = 1
    _is_call: bool = False
    _parties: list[Party] = []
    _on_release: tuple[Callable[[], None], ...] = ()

    def acquire_call(self) -> None:
        """Raises OVERLOADED."""
        self._calls.acquire()
        self._is_call = True

    def assign_agent(self, side: str, agent: str) -> None:
        """Raises OVERLOADED in the last twentieth, since an agent's callers may all be one stranger."""
        self._calls.assign(party := (side, agent), "agent", 20)
        self._parties.append(party)

    def assign_caller(self, caller: str) -> int:
        """Returns how many calls it has at that agent. Raises OVERLOADED in the last tenth."""
        count = self._calls.assign(party := (*self._parties[0], caller), "caller", 10)
        self._parties.append(party)
        return count

    def on_release(self, callback: Callable[[], None]) -> None:
        self._on_release += (callback,)

    def retain(self) -> None:
        self._holders += 1

    def release(self) -> None:
        self._holders -= 1
        if self._holders:
            return
        if self._is_call:
            self._calls.release(self._parties)
        self.memory.release()
        for callback in self._on_release:
            callback()
