"""The index of receipts across chains.

Triggers keep it, so it also follows the writes of a release that knows nothing of it. The receipts that a
file held before it had the index are added in small steps, from the highest rowid down.
"""

import sqlite3
from collections.abc import Sequence

from a2a_proxy.store.base import LANES, Indexed, Lane, Place, Usage

STEP = 500
PAGE = 4096
MOST_IN_LEAF = 4061  # SQLite moves the rest of a longer row to overflow pages.
LEAST_IN_LEAF = 489
ROW_OVERHEAD = 64  # the columns beside the line
INDEX_OVERHEAD = 500  # a receipt's entries in every index
CHAIN_OVERHEAD = 640


def room_of(size: int, seq: int) -> int:
    """Estimates the bytes that a receipt takes.

    A row takes its overflow pages, and its share of a leaf. `_ROOM` is the same rule, for the triggers.
    """
    overflow, in_leaf = divmod(max(size + ROW_OVERHEAD - LEAST_IN_LEAF, 0), PAGE)
    in_leaf += LEAST_IN_LEAF
    share = PAGE // (MOST_IN_LEAF // in_leaf) if in_leaf <= MOST_IN_LEAF else PAGE + LEAST_IN_LEAF
    return overflow * PAGE + share + INDEX_OVERHEAD + CHAIN_OVERHEAD * (seq == 1)


_REST = f"max(length(new.line) + {ROW_OVERHEAD - LEAST_IN_LEAF}, 0)"
_IN_LEAF = f"({_REST} % {PAGE} + {LEAST_IN_LEAF})"
_ROOM = f"""{_REST} / {PAGE} * {PAGE}
    + coalesce({PAGE} / nullif({MOST_IN_LEAF} / {_IN_LEAF}, 0), {PAGE + LEAST_IN_LEAF})
    + {INDEX_OVERHEAD} + {CHAIN_OVERHEAD} * (new.seq = 1)"""


def _listing(source: str) -> list[str]:
    """Returns the statements that index the receipts named `new` in `source`, a FROM clause with a WHERE."""
    return [
        f"INSERT OR IGNORE INTO timeline SELECT lane, new.at, id, new.seq, {_ROOM} {source}",
        *(
            f"INSERT OR IGNORE INTO labels SELECT {label}, new.at, id, new.seq {source} AND {label} NOT NULL"
            for label in ("new.label1", "new.label2")
        ),
    ]


_OLD_PLACE = "at = old.at AND chain = (SELECT id FROM chains WHERE number = old.chain) AND seq = old.seq"
_SCHEMA = (
    """CREATE TABLE timeline (lane TEXT, at INTEGER, chain TEXT, seq INTEGER, room INTEGER,
        PRIMARY KEY (lane, at, chain, seq)) WITHOUT ROWID""",
    """CREATE TABLE labels (label TEXT, at INTEGER, chain TEXT, seq INTEGER,
        PRIMARY KEY (label, at, chain, seq)) WITHOUT ROWID""",
    "CREATE TABLE lanes (lane TEXT PRIMARY KEY, receipts INTEGER, room INTEGER) WITHOUT ROWID",
    "INSERT INTO lanes VALUES ('admitted', 0, 0), ('refused', 0, 0)",
    "CREATE TABLE unindexed (through INTEGER)",
    "INSERT INTO unindexed SELECT coalesce(max(rowid), 0) FROM receipts",
    f"""CREATE TRIGGER receipt_added AFTER INSERT ON receipts BEGIN
        {"; ".join(_listing("FROM chains WHERE number = new.chain"))}; END""",
    f"""CREATE TRIGGER receipt_removed AFTER DELETE ON receipts BEGIN
        DELETE FROM timeline WHERE lane IN ('admitted', 'refused') AND {_OLD_PLACE};
        DELETE FROM labels WHERE label IN (old.label1, old.label2) AND {_OLD_PLACE}; END""",
    """CREATE TRIGGER receipt_counted AFTER INSERT ON timeline BEGIN
        UPDATE lanes SET receipts = receipts + 1, room = room + new.room WHERE lane = new.lane; END""",
    """CREATE TRIGGER receipt_uncounted AFTER DELETE ON timeline BEGIN
        UPDATE lanes SET receipts = receipts - 1, room = room - old.room WHERE lane = old.lane; END""",
)


def exists(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master WHERE name = 'timeline'").fetchone() is not None


def is_complete(db: sqlite3.Connection) -> bool:
    return exists(db) and db.execute("SELECT through FROM unindexed").fetchone() == (0,)


def build_some(db: sqlite3.Connection) -> None:
    """Creates the index, or adds to it. The caller holds a transaction."""
    if not exists(db):
        for statement in _SCHEMA:
            db.execute(statement)
    (through,) = db.execute("SELECT through FROM unindexed").fetchone()
    sql = "SELECT rowid FROM receipts WHERE rowid <= ? ORDER BY rowid DESC LIMIT 1 OFFSET ?"
    (rest,) = db.execute(sql, (through, STEP)).fetchone() or (0,)
    source = "FROM receipts AS new CROSS JOIN chains ON number = new.chain WHERE new.rowid BETWEEN ? AND ?"
    for statement in _listing(source):
        db.execute(statement, (rest + 1, through))
    db.execute("UPDATE unindexed SET through = ?", (rest,))


def find(
    db: sqlite3.Connection, topics: Sequence[str], first: Place, last: Place, limit: int, newest_first: bool
) -> list[Indexed]:
    order = "at DESC, chain DESC, seq DESC" if newest_first else "at, chain, seq"
    found: list[Indexed] = []
    for topic in topics if exists(db) else ():
        source = "room FROM timeline WHERE lane" if topic in LANES else "0 FROM labels WHERE label"
        rows = db.execute(
            f"""SELECT at, chain, seq, {source} = ?
            AND (at, chain, seq) >= (?, ?, ?) AND (at, chain, seq) <= (?, ?, ?) ORDER BY {order} LIMIT ?""",
            (topic, *first, *last, limit),
        )
        found += [Indexed(Place(*place), room) for *place, room in rows]
    return sorted(found, reverse=newest_first)[:limit]


def usage(db: sqlite3.Connection) -> dict[Lane, Usage]:
    if not exists(db):
        return dict.fromkeys(LANES, Usage(0, 0))
    return {lane: Usage(*used) for lane, *used in db.execute("SELECT lane, receipts, room FROM lanes")}
