"""A clock for expiry and retention that ignores sudden jumps of the wall clock.

It runs by the machine's uptime. A step is believed only once it has lasted, since a wrong clock is usually
put right and what it has erased stays erased. The store keeps a reading for the processes that start later.
"""

import math
import secrets
import time
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import orjson

from a2a_proxy.crypto.proof import SKEW_SECONDS
from a2a_proxy.store.base import Delete, Key, Put, Store
from a2a_proxy.wire.refusal import Reason, Refusal

KEY = Key("meta", "clock")

TOLERANCE = SKEW_SECONDS  # A smaller step is followed at once, since clocks may differ by this much anyway.
PROBATION_AHEAD = 86_400
PROBATION_BACK = 900
LONGEST_EXTENSION = 3600
LONGEST_PAUSE = 86_400  # Another machine that finds the store unused for longer takes the pause for a step.

# This counts the time that the machine was suspended too, so that waking up is no step.
_uptime = partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Reading(NamedTuple):
    boot: str  # Uptimes can be compared only within one boot of one machine.
    uptime: float
    time: float  # This is in Unix seconds, without the step.
    step: float = 0  # The wall clock is so far ahead of `time`.
    believed_at: float = 0  # The step is believed if it lasts until `time` reaches this.

    @classmethod
    def of_wall_clock(cls) -> "Reading":
        return cls(_boot(), _uptime(), time.time())

    @property
    def earliest(self) -> float:
        """Returns the time to expire by, which has passed whether or not the clock's jump proves right."""
        return self.time + min(0, self.step)

    @property
    def latest(self) -> float:
        """Returns the time for timestamps, so that nothing looks older than it may be."""
        return self.time + max(0, self.step)

    def extended(self, life: float) -> float:
        """Returns a life, by `time`, that is not cut short when a step ahead comes to be believed."""
        return life + self.step if self.step > 0 and self.time + life >= self.believed_at else life

    def advanced(self) -> "Reading":
        """Returns the present reading, given that this one was taken since the machine booted."""
        wall = Reading.of_wall_clock()
        steady = self.time + wall.uptime - self.uptime
        step, believed_at = wall.time - steady, self.believed_at
        if abs(step) <= TOLERANCE:
            return wall
        if step * self.step <= 0 or not _is_pause(step - self.step):
            believed_at = steady + (PROBATION_AHEAD if step > 0 else PROBATION_BACK)
        return wall if steady >= believed_at else Reading(wall.boot, wall.uptime, steady, step, believed_at)

    def dumps(self) -> str:
        return orjson.dumps(self._asdict()).decode()


def resume(saved: str | None, own: Reading | None = None) -> Reading:
    """Returns the present reading, from the one in the store and the last that this process took."""
    last = _loads(saved)
    if last and last.boot == _boot():
        return last.advanced()
    if own or not last:
        return (own or _AT_START).advanced()
    wall = Reading.of_wall_clock()
    if last.step > 0 and _is_pause(pause := wall.time - last.latest):  # The step has outlasted a reboot.
        last = last._replace(time=last.time + pause)
    elif _is_pause(wall.time - last.time):
        return wall
    return last._replace(boot=wall.boot, uptime=wall.uptime).advanced()


class Forgotten(NamedTuple):
    through: float = 0  # A request that was signed by this time may have lost its replay record.
    cause: str = ""
    further_loss: str = ""  # This sentence tells the operator what else may be gone.


class Clock:
    """One process's view of one store's time, and of the replay records that a step has cost the store."""

    def __init__(self) -> None:
        self._reading = Reading.of_wall_clock()
        self._is_loaded = False
        self.forgotten = Forgotten()
        self.unbroken_since = 0.0  # Before this time the store may have been unused for any while.

    def read(self) -> Reading:
        return self._follow(self._reading.advanced())

    async def load(self, store: Store) -> Reading:
        """Learns of a step that came before this process. It only reads, so it works on a full store."""
        (saved,) = await store.get([KEY])
        own, self._is_loaded = self._reading if self._is_loaded or not saved else None, True
        reading = self._follow(resume(saved, own))
        if not own and reading.step > 0 and (last := _loads(saved)) and last.boot != reading.boot:
            self.unbroken_since = reading.time
        return reading

    async def save(self, store: Store) -> None:
        """Stores the reading, or deletes it if the store's clock disagrees, so as not to mislead others."""
        said, reading = await store.server_time(), self.read()
        times = reading.time, reading.time + reading.step
        is_disputed = said and all(abs(said - own) > TOLERANCE for own in times)
        await store.apply([Delete(KEY) if is_disputed else Put(KEY, reading.dumps(), None)])

    def replay_life(self, life: float) -> float:
        """Returns how long to keep a replay record.

        It is longer while the clock may be ahead, since a request becomes fresh again when the clock is
        corrected.
        """
        return life if self._is_steady() else life + min(max(0, self.read().step), LONGEST_EXTENSION)

    def check_remembered(self, signed_at: float) -> None:
        """Raises Refusal if the store may have forgotten that a request signed at that time was used."""
        if signed_at > self.forgotten.through and self._is_steady():
            return
        reading, (through, cause, _) = self.read(), self.forgotten
        if signed_at - max(0, reading.step) <= through:
            wait = max(1, math.ceil(min(through - reading.earliest, PROBATION_BACK)))
            advice = f"{cause}, so this request cannot be told from a replay; sign it afresh in {wait} s"
            raise Refusal(Reason.STORE_UNAVAILABLE, advice, retry_after=wait)

    def _is_steady(self) -> bool:
        """Tells that there is no step, as a reading would. Every signed call asks, and this costs less."""
        last = self._reading
        return not last.step and abs(time.time() - last.time - _uptime() + last.uptime) <= TOLERANCE

    def _follow(self, reading: Reading) -> Reading:
        if reading.step < min(0, self._reading.step) - TOLERANCE:
            cause = f"the proxy's clock stepped back by {-reading.step:.0f} s"
            self.forgotten = Forgotten(reading.time + TOLERANCE, cause)
        elif self.forgotten.through > reading.time + 2 * TOLERANCE:
            self.forgotten = Forgotten()  # The step back is believed, and is too long to wait out.
        self._reading = reading
        return reading


_clocks: WeakKeyDictionary[Store, Clock] = WeakKeyDictionary()


def of(store: Store) -> Clock:
    return _clocks.get(store) or _clocks.setdefault(store, Clock())


async def time_to_erase_by(store: Store) -> float:
    """Returns a time that has come by every clock at hand, so one wrong clock erases nothing on Redis."""
    earliest = (await of(store).load(store)).earliest
    return min(earliest, await store.server_time() or earliest)


def _is_pause(seconds: float) -> bool:
    return -TOLERANCE <= seconds <= LONGEST_PAUSE


def _loads(saved: str | None) -> Reading | None:
    try:
        fields = orjson.loads(saved or "")
        return Reading(str(fields["boot"]), *(float(fields[name]) for name in Reading._fields[1:]))
    except (KeyError, TypeError, ValueError):
        return None


@cache
def _boot() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return secrets.token_hex(16)


_AT_START = Reading.of_wall_clock()
