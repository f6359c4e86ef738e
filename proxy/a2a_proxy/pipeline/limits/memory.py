"""`limits.buffered`: one budget for the requests, answers and events that are in memory.

A request that finds no room is refused, since nothing was sent. An answer has been paid for, so it waits.

| With this much held | What is large                                      |
|---------------------|----------------------------------------------------|
| A quarter           | Waits for its reader on disk, and not in memory    |
| Half                | Is read from its agent one at a time, if an answer |
| All                 | Is refused, if a request                           |
"""

import asyncio
from time import monotonic

from msgspec import Struct

from a2a_proxy.pipeline.limits.calls import overloaded

# An answer up to this size never waits. A request up to it may use SMALL_ALLOWANCE past the limit, so that
# large ones cannot crowd out all calls.
SMALL_BODY = 32 * 1024
SMALL_ALLOWANCE = 64 << 20
TINY_BODY = 2048  # A request up to this size is never refused, and its parsed form is too little to count.
STALLED_SECONDS = 2


class Budget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self.spooled = 0  # These bytes are on disk.
        self.has_shut = False  # Until a gate has been shut, no share needs to tell the gates of a change.
        self.reading = Gate(self, 1 / 2)
        self.keeping = Gate(self, 1 / 4)

    def update_gates(self, leaving: "Share | None") -> None:
        self.reading.update(leaving)
        self.keeping.update(leaving)


class Gate:
    """Is open while less than a part of the budget is held.

    While it is shut it still lets one share through, until that leaves. So answers never wait for each other
    in a circle, and one that is larger than the whole budget gets through too. If that one stalls, the next
    may overtake it, up to a further quarter of the budget.
    """

    def __init__(self, budget: Budget, part: float) -> None:
        self._budget = budget
        self._part = part
        self._passing: set[Share] = set()
        self._waiting: dict[Share, asyncio.Future[None]] = {}
        self._overtake_at = 0.0

    @property
    def is_open(self) -> bool:
        return self._budget.held < self._budget.limit * self._part

    def admits(self, share: "Share") -> bool:
        if self.is_open:
            return True
        if not self._passing:
            self._let_through(share)
        return share in self._passing

    async def wait(self, share: "Share") -> None:
        """Returns once the share is admitted. Those that wait get through in their order of arrival."""
        woken = self._waiting[share] = asyncio.get_running_loop().create_future()
        try:
            while not self.admits(share):
                if woken.done():  # The gate has shut again.
                    woken = self._waiting[share] = woken.get_loop().create_future()
                await asyncio.wait([woken], timeout=STALLED_SECONDS)
                if monotonic() >= self._overtake_at:
                    self._let_another_through()
        finally:
            self._waiting.pop(share, None)

    def update(self, leaving: "Share | None") -> None:
        """Lets through whoever can go, after the budget has gained room or a share has left the gate."""
        if not self._passing:  # Nobody waits either.
            return
        if self.is_open:
            self._passing.clear()
            while self._waiting:
                self._waiting.pop(next(iter(self._waiting))).set_result(None)
        elif leaving in self._passing:
            self._passing.remove(leaving)
            self._let_another_through()

    def _let_another_through(self) -> None:
        has_room = not self._passing or self._budget.held < self._budget.limit * (self._part + 1 / 4)
        if self._waiting and has_room:
            self._let_through(share := next(iter(self._waiting)))
            self._waiting.pop(share).set_result(None)

    def _let_through(self, share: "Share") -> None:
        self._passing.add(share)
        self._budget.has_shut = True
        self._overtake_at = monotonic() + STALLED_SECONDS


class Share(Struct, eq=False):
    """What one call holds of the budget, for its request and for its answer."""

    budget: Budget
    request: int = 0
    answer: int = 0
    _reserved: int = 0

    def add_received(self, size: int) -> None:
        """Counts more of the request as it arrives, so a slow sender holds no more than it has sent."""
        self.request += size
        self.budget.held += size
        if self.request > TINY_BODY:
            self._check_room()

    def add_parsed(self, size: int) -> None:
        """Counts what parsing will take. It need not fit, or a request near the limit could never be read."""
        self._check_room()
        self.set_request(self.request + size)

    def set_request(self, size: int) -> None:
        self.budget.held += size - self.request
        self.request = size
        if self.budget.has_shut:
            self.budget.update_gates(None)

    def set_reserved(self, size: int) -> None:
        """Keeps room for copies that are yet to be made, since the call cannot be refused for them later."""
        if size != self._reserved:
            self.budget.held += size - self._reserved
            self._reserved = size
            self.budget.update_gates(None)

    def set_answer(self, size: int) -> None:
        """With no answer left in memory, the share also leaves the gates."""
        self.budget.held += size - self.answer
        self.answer = size
        if self.budget.has_shut:
            self.budget.update_gates(None if size else self)

    def release(self) -> None:
        self.budget.held -= self.request + self._reserved + self.answer
        self.request = self._reserved = self.answer = 0
        if self.budget.has_shut:
            self.budget.update_gates(self)

    def _check_room(self) -> None:
        excess, size = self.budget.held - self.budget.limit, self.request
        if excess > 0 and (size > SMALL_BODY or (size > TINY_BODY and excess > SMALL_ALLOWANCE)):
            raise overloaded("limits.buffered is reached")
