"""One replica of an agent, with its health and its calls as this process sees them."""

import logging
from enum import IntEnum
from time import monotonic

from a2a_proxy.config.replicas import replica_name
from a2a_proxy.telemetry import logs

STRIKES = 3  # A replica that fails this many calls in a row is passed over.
CHECK_SECONDS = 5
RECHECK_SECONDS = 1  # One that is passed over is checked this often.
LONGEST_REST = 16


class Condition(IntEnum):
    """A new conversation goes to the lowest that there is."""

    UP = 0
    FAILING = 1  # It answers, but with errors.
    UNREACHABLE = 2


class Replica:
    __slots__ = (
        *("__weakref__", "_agent", "_rest", "_rests_until", "_strikes"),
        *("address", "calls", "cause", "check_at", "condition", "name", "seen", "url"),
    )

    def __init__(self, agent: str, url: str, address: str = "") -> None:
        self._agent = agent
        self.url = url
        self.address = address  # Under `dns+`, this is connected to in place of the URL's host.
        self.name = replica_name(url, address)
        self.seen = 0.0  # A lookup last gave its address at this monotonic time.
        self.calls = 0  # These are in flight, open streams included.
        self.condition, self.cause = Condition.UP, ""
        self.check_at = 0.0
        self._strikes = 0
        self._rest, self._rests_until = RECHECK_SECONDS, 0.0

    def served(self) -> None:
        self._strikes, self._rest = 0, RECHECK_SECONDS

    def failed(self, cause: str) -> None:
        """Notes a call that reached it and failed, which may be the fault of that one call."""
        self._strikes += 1
        if self._strikes >= STRIKES:
            self.pass_over(Condition.FAILING, f"{STRIKES} calls in a row failed. The last: {cause}")

    def pass_over(self, condition: Condition, cause: str) -> None:
        """Marks the replica as down. If it passes its checks and still fails calls, its backoff doubles."""
        if self.condition is Condition.UP:
            self.check_at = self._rests_until = monotonic() + self._rest
            self._rest = min(2 * self._rest, LONGEST_REST)
            logs.log(logging.WARNING, "replica down", agent=self._agent, replica=self.name, detail=cause)
        self.condition, self.cause = condition, cause

    def check_failed(self, condition: Condition, cause: str) -> None:
        self.pass_over(condition, cause)
        self.check_at, self._rest, self._rests_until = monotonic() + RECHECK_SECONDS, RECHECK_SECONDS, 0.0

    def check_passed(self) -> None:
        if monotonic() < self._rests_until:  # A call failed while the check was under way.
            return
        if self.condition is not Condition.UP:
            logs.log(logging.INFO, "replica up", agent=self._agent, replica=self.name)
            self.condition, self.cause, self._strikes = Condition.UP, "", 0
        self.check_at = monotonic() + CHECK_SECONDS


class Seat:
    """Counts a call at the replica that has it, from the moment of the choice, so that a burst spreads."""

    __slots__ = ("replica",)

    def __init__(self) -> None:
        self.replica: Replica | None = None

    def take(self, replica: Replica) -> None:
        self.leave()
        replica.calls += 1
        self.replica = replica

    def leave(self) -> None:
        if self.replica:
            self.replica.calls -= 1
            self.replica = None
