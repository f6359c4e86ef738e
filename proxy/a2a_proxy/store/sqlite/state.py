"""Runs transaction steps on the `state` table. A batch reads once, works in memory, and writes once."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import assert_never

import orjson
from msgspec import Struct

from a2a_proxy.store import clock
from a2a_proxy.store.base import (
    LONGEST_TTL,
    Absent,
    Count,
    Delete,
    Denied,
    Enlist,
    Keep,
    Key,
    Once,
    Own,
    Prepend,
    Put,
    PutFields,
    Rate,
    Refund,
    Spend,
    Step,
    Swap,
    milliseconds,
)
from a2a_proxy.store.sqlite.file import execute_rows

SWEEP_STEP = 200


class Row(Struct, frozen=True):
    value: str
    expires: int | None  # Unix milliseconds


class State:
    """The live rows under some keys, and the changes to them that are not yet saved.

    Rows expire by the clock's reading in the file, so that all processes which use it agree after a step.
    """

    def __init__(self, db: sqlite3.Connection, keys: Iterable[Key]) -> None:
        self._db = db
        found = execute_rows(
            db,
            "SELECT key, value, expires FROM ({}) CROSS JOIN state ON key = column1",
            [(key.name,) for key in {clock.KEY, *keys}],
        )
        saved = next((value for name, value, _ in found if name == clock.KEY.name), None)
        self._reading = clock.resume(saved)
        self._now = int(self._reading.time * 1000)
        self._rows: dict[str, Row | None] = {
            name: Row(value, expires)
            for name, value, expires in found
            if expires is None or expires > self._now
        }
        self._changed: set[str] = set()

    def value(self, key: Key) -> str | None:
        row = self._rows.get(key.name)
        return row.value if row else None

    def fields(self, key: Key) -> dict[str, str]:
        return _fields(self._rows.get(key.name))

    def apply(self, steps: Sequence[Step]) -> Denied | None:
        changes: dict[str, Row | None] = {}
        for step in steps:
            name = step.key.name
            old = changes.get(name, self._rows.get(name))
            new = self._after(step, old)
            if isinstance(new, Denied):
                return new
            if new is not old:
                changes[name] = new
        self._rows.update(changes)
        self._changed.update(changes)
        return None

    def save(self) -> None:
        """Writes the changed rows.

        Also sweeps out more expired rows than it can have added, so the sweep keeps up in small steps.
        """
        rows = [(name, self._rows[name]) for name in self._changed]
        execute_rows(
            self._db, "REPLACE INTO state {}", [(n, row.value, row.expires) for n, row in rows if row]
        )
        execute_rows(self._db, "DELETE FROM state WHERE key IN ({})", [(n,) for n, row in rows if not row])
        self._db.execute(
            "DELETE FROM state WHERE key IN (SELECT key FROM state WHERE expires <= ? LIMIT ?)",
            (self._now, SWEEP_STEP + len(rows)),
        )

    def _after(self, step: Step, old: Row | None) -> Row | Denied | None:
        match step:
            case Once():
                return Denied(step) if old else self._row("1", step.ttl)
            case Keep():
                return self._row(old.value if old else step.value, step.ttl)
            case Own():
                if not old:
                    return self._row(step.value, step.ttl)
                return old if old.value.startswith(step.prefix) else Denied(step)
            case Swap():
                is_expected = not old if step.prefix is None else old and old.value.startswith(step.prefix)
                return self._row(step.value, step.ttl) if is_expected else Denied(step)
            case Enlist():
                return self._enlist(step, old)
            case Absent():
                return Denied(step) if old else None
            case Rate():
                return self._take_token(step, old)
            case Spend():
                total = step.units + (int(old.value) if old else 0)
                return Denied(step) if total > step.limit else self._outliving(old, str(total), step.ttl)
            case Refund():
                return Row(str(max(0, int(old.value) - step.units)), old.expires) if old else None
            case Put():
                return self._row(step.value, step.ttl)
            case Prepend():
                return self._outliving(old, (step.text + (old.value if old else ""))[: step.most], step.ttl)
            case PutFields():
                return self._map(old, {**_fields(old), **step.fields}, step.ttl)
            case Count():
                counts = _fields(old)
                sums = {field: str(int(counts.get(field, 0)) + more) for field, more in step.fields.items()}
                return self._map(old, {**counts, **sums}, step.ttl)
            case Delete():
                return None
            case _:
                assert_never(step)

    def _enlist(self, step: Enlist, old: Row | None) -> Row | Denied | None:
        live = {name: until for name, until in _fields(old).items() if int(until) >= step.now}
        if len(live.keys() - {step.member}) >= step.most:
            return Denied(step)
        return self._map(old, {**live, step.member: str(step.until)}, step.ttl)

    def _take_token(self, step: Rate, old: Row | None) -> Row | Denied:
        tokens, then = map(float, old.value.split()) if old else (step.count, self._now)
        if then > self._now + clock.TOLERANCE * 1000:  # It was counted before the clock stepped back.
            tokens = step.count
        per_second = step.count / step.period
        tokens = min(step.count, tokens + max(0, self._now - then) / 1000 * per_second)
        if tokens < 1:
            return Denied(step, (1 - tokens) / per_second if per_second else step.period)
        return self._row(f"{tokens - 1} {self._now}", step.period)

    def _map(self, old: Row | None, fields: dict[str, str | None], ttl: float) -> Row | None:
        kept = {field: value for field, value in fields.items() if value is not None}
        return self._outliving(old, orjson.dumps(kept).decode(), ttl) if kept else None

    def _outliving(self, old: Row | None, value: str, ttl: float) -> Row:
        return Row(value, max(self._expiry(ttl), (old and old.expires) or 0))

    def _row(self, value: str, ttl: float | None) -> Row:
        value.encode()  # text that SQLite cannot hold fails its own transaction here, not the batch in `save`
        return Row(value, None if ttl is None else self._expiry(ttl))

    def _expiry(self, ttl: float) -> int:
        return self._now + milliseconds(self._reading.extended(min(ttl, LONGEST_TTL)))


def _fields(row: Row | None) -> dict[str, str]:
    fields: dict[str, str] = orjson.loads(row.value) if row else {}
    return fields
