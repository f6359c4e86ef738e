"""Counts the calls in flight, and keeps the last tenth of `limits.calls` from those that hold the rest."""

from a2a_proxy.wire.refusal import Reason, Refusal

Party = tuple[str, ...]


class CallLimit:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.in_flight = 0
        self._by_party: dict[Party, int] = {}

    def acquire(self) -> None:
        """Counts a call of which nothing is known yet. Raises OVERLOADED."""
        if self.in_flight >= self.limit:
            raise overloaded("limits.calls is reached")
        self.in_flight += 1

    def assign(self, party: Party, kind: str, part: int) -> int:
        """Counts an acquired call as this party's, and returns how many that now has. Raises OVERLOADED.

        In the last 1/`part` of the limit, a party must leave as many places free as it holds.
        """
        count = self._by_party.get(party, 0)
        if (free := self.limit - self.in_flight) < count and free < self.limit // part:
            raise overloaded(f"this {kind} has most of limits.calls, and the rest is kept for others")
        self._by_party[party] = count + 1
        return count + 1

    def release(self, parties: list[Party]) -> None:
        """Ends an acquired call, which was assigned to these."""
        self.in_flight -= 1
        for party in parties:
            if left := self._by_party.pop(party) - 1:
                self._by_party[party] = left


def overloaded(cause: str) -> Refusal:
    return Refusal(Reason.OVERLOADED, f"{cause}. Nothing was sent; retry shortly")
