"""The store interface.

State is changed by transactions: short lists of the steps below, which are data. A transaction checks all
of its steps and then applies all of them, or is `Denied` by the first that fails and applies none. So the
rules on replay, rate, ownership and spend are written once, above this interface.

Every method raises `Refusal(STORE_UNAVAILABLE)` when the store fails or takes longer than `TIMEOUT`, and
`Refusal(OVERLOADED)` when too much is queued. A write that failed may have been applied, and is never
retried. Durations are in seconds.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct

from a2a_proxy.wire.refusal import Refusal

FORMAT = 1
TIMEOUT = 2.0
LONGEST_TTL = 10**10  # three centuries


@lru_cache(maxsize=64)  # Most steps have one of a few lives.
def milliseconds(ttl: float) -> int:
    """Converts a lifetime to a number that every store accepts. A grant may name any expiry."""
    return int(ttl * 1000) if 0.001 < ttl < LONGEST_TTL else 1 if ttl < 1 else LONGEST_TTL * 1000


class Key(Struct, frozen=True):
    """Built by `store.keys` alone. Keys with one `shard` share a Redis Cluster slot."""

    shard: str
    name: str


class Once(Struct):
    """Creates the key. Fails if it exists."""

    key: Key
    ttl: float


class Absent(Struct):
    """Fails if the key exists."""

    key: Key


class Own(Struct):
    """Creates the key with `value`. Fails if it exists with a value that does not start with `prefix`."""

    key: Key
    value: str
    prefix: str
    ttl: float


class Swap(Struct):
    """Sets the key. Fails unless its value starts with `prefix`, or for None, unless it has no value."""

    key: Key
    value: str
    prefix: str | None
    ttl: float


class Enlist(Struct):
    """Puts a member in a map, with `until` as its value, and never shortens the map's life.

    It drops members whose time, in Unix seconds, is before `now`, and fails if `most` others are left.
    """

    key: Key
    member: str
    until: int
    now: int
    most: int

    @property
    def ttl(self) -> int:
        return self.until - self.now


class Rate(Struct):
    """Takes one of `count` tokens, which refill evenly over `period` by the store's clock, or fails."""

    key: Key
    count: int
    period: float


class Spend(Struct):
    """Adds `units` to an exact total, never shortening its life. Fails if that would pass `limit`."""

    key: Key
    units: int
    limit: int
    ttl: float


class Refund(Struct):
    """Takes `units` off a `Spend` total, down to zero at most."""

    key: Key
    units: int


class Keep(Struct):
    """Creates the key with `value`. If it exists, keeps the old value and renews its life."""

    key: Key
    value: str
    ttl: float


class Put(Struct):
    """Sets the key, for ever if `ttl` is None."""

    key: Key
    value: str
    ttl: float | None


class Prepend(Struct):
    """Puts ASCII text before the value, keeps the first `most` characters, and never shortens its life."""

    key: Key
    text: str
    most: int
    ttl: float


class PutFields(Struct):
    """Sets some fields of a map, and never shortens the map's life. A value of None removes its field."""

    key: Key
    fields: Mapping[str, str | None]
    ttl: float


class Count(Struct):
    """Adds to some fields of a map, and never shortens the map's life."""

    key: Key
    fields: Mapping[str, int]
    ttl: float


class Delete(Struct):
    """Removes a value or a map."""

    key: Key


Check = Once | Absent | Own | Swap | Enlist | Rate | Spend  # These are the steps that can fail.
Step = Check | Refund | Keep | Put | Prepend | PutFields | Count | Delete


class Denied(NamedTuple):
    step: Step
    retry_after: float = 0  # Only a `Rate` sets this.


Lane = Literal["admitted", "refused"]
LANES: tuple[Lane, ...] = ("admitted", "refused")


class Position(NamedTuple):
    """A receipt's place in its chain. `seq` counts from 1, and `at`, in Unix milliseconds, never falls."""

    at: int
    seq: int


class Entry(NamedTuple):
    position: Position
    line: bytes
    # At most two, from `keys.label`. Written for `read` to filter by, not read back.
    labels: Sequence[str] = ()


class Segment(NamedTuple):
    """The next entries of a chain, and the checkpoint that now ends it."""

    chain: str  # hex digits
    lane: Lane
    entries: Sequence[Entry]
    checkpoint: bytes


class Chain(NamedTuple):
    id: str
    lane: Lane
    first: Position  # This is the oldest entry that is left.
    last: Position
    checkpoint: bytes


class Place(NamedTuple):
    """A receipt's place among those of every chain."""

    at: int
    chain: str
    seq: int

    @property
    def position(self) -> Position:
        return Position(self.at, self.seq)


EARLIEST = Place(0, "", 0)
LATEST = Place(2**53, "", 0)


class Indexed(NamedTuple):
    place: Place
    room: int  # It is the bytes that the receipt takes, and is meaningful only when found by lane.


class Usage(NamedTuple):
    receipts: int
    room: int


class Store(ABC):
    """Concurrent calls to these methods share round trips. None of them blocks the event loop."""

    shortage: Refusal | None = None  # It is set while the store is known to be nearly full.

    def require_room(self) -> None:
        """Raises `StoreFull` while there is a shortage. What would lead to more writes asks this first."""
        if self.shortage:
            raise self.shortage.again()

    @abstractmethod
    async def ping(self) -> None:
        """Connects if need be, and checks that the store holds this `FORMAT`, has room and takes writes."""

    @abstractmethod
    async def close(self) -> None: ...

    async def warnings(self) -> list[str]:
        """Describes the store's settings that weaken a security promise."""
        return []

    async def server_time(self) -> float | None:
        """Returns the Unix seconds on the store's own clock, if it has one."""
        return None

    @abstractmethod
    async def apply(self, steps: Sequence[Step]) -> Denied | None:
        """Runs one transaction, in which a key appears at most once.

        On Redis Cluster each run of steps in one shard is atomic, and the runs happen in order until one
        is denied. So list first what is harmless to apply alone.
        """

    @abstractmethod
    async def get(self, keys: Sequence[Key]) -> list[str | None]:
        """Returns each key's value, or None.

        A `Spend` total reads as a decimal integer, possibly with leading zeros.
        """

    @abstractmethod
    async def fields(self, key: Key) -> dict[str, str]: ...

    @abstractmethod
    async def append(self, segments: Sequence[Segment], steps: Sequence[Step] = ()) -> None:
        """Stores each segment atomically. `steps`, which cannot fail and may repeat a key, go with them.

        These record what has already happened, so even a full store takes them if it has any way to.
        """

    @abstractmethod
    async def chains(self) -> list[Chain]:
        """Returns every chain that has entries. This is the only read whose cost grows with their number."""

    @abstractmethod
    async def read(
        self,
        chain: str,
        first: Position,
        last: Position,
        limit: int,
        *,
        label: str | None = None,
        newest_first: bool = False,
    ) -> list[Entry]:
        """Entries from `first` to `last` inclusive. Neither need exist; their numbers are 0 to 2^53."""

    @abstractmethod
    async def lines(self, places: Sequence[Place]) -> list[bytes | None]:
        """Returns the line at each place, or None if it has been removed."""

    @abstractmethod
    async def remove(self, lane: Lane, places: Sequence[Place]) -> int:
        """Removes entries that are the oldest of their chains, and returns how many were still there.

        `places` is in order. It works on a full store. A chain that is emptied can still be appended to, and
        leaves nothing behind in the end if it is not.
        """

    @abstractmethod
    def room_of(self, entry: Entry) -> int:
        """Returns the bytes that an entry takes in this store, with its share of the indexes."""

    @abstractmethod
    async def find(
        self, topics: Sequence[str], first: Place, last: Place, limit: int, *, newest_first: bool = False
    ) -> list[Indexed]:
        """Looks in the index for the entries of some lanes or of a label, from `first` to `last` inclusive.

        It may stop short of `limit`, and finds nothing only if there is nothing.
        """

    @abstractmethod
    async def usage(self) -> dict[Lane, Usage]:
        """Totals the entries that are in the index."""

    @abstractmethod
    async def is_indexed(self) -> bool:
        """Tells whether the index has every entry. It lacks those of older releases until `build_index`."""

    @abstractmethod
    async def build_index(self) -> bool:
        """Adds what the index lacks, in small steps. Returns False if it stopped for want of room."""
