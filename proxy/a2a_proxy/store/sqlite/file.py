"""Opens the database file, and creates or checks its schema."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from a2a_proxy.store.base import FORMAT, TIMEOUT
from a2a_proxy.store.failures import other_format, unavailable
from a2a_proxy.store.sqlite import index

APPLICATION_ID = int.from_bytes(b"A2AP")
LOCK_WAIT = TIMEOUT * 0.75
ROWS_PER_STATEMENT = 1000

SCHEMA = (
    "CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires INTEGER) WITHOUT ROWID",
    "CREATE INDEX state_by_expiry ON state (expires) WHERE expires IS NOT NULL",
    """CREATE TABLE chains (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, lane TEXT NOT NULL, checkpoint BLOB NOT NULL)""",
    """CREATE TABLE receipts (
        chain INTEGER NOT NULL, at INTEGER NOT NULL, seq INTEGER NOT NULL,
        label1 TEXT, label2 TEXT, line BLOB NOT NULL)""",
    "CREATE UNIQUE INDEX receipts_in_order ON receipts (chain, at, seq)",
    "CREATE INDEX receipts_by_label1 ON receipts (chain, label1, at, seq) WHERE label1 IS NOT NULL",
    "CREATE INDEX receipts_by_label2 ON receipts (chain, label2, at, seq) WHERE label2 IS NOT NULL",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)


def connect(path: Path) -> sqlite3.Connection:
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)  # it will hold users' delegations
    db = sqlite3.connect(path, timeout=LOCK_WAIT, isolation_level=None)
    try:
        ready = has_schema(db)
        _use_wal(db)
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute(f"PRAGMA journal_size_limit = {32 << 20}")
        if not ready:
            _create_schema(db)
    except BaseException:
        db.close()
        raise
    return db


def has_schema(db: sqlite3.Connection) -> bool:
    """Returns False for an empty database. Raises Refusal for one of another program or format."""
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables:
        return False
    if application != APPLICATION_ID:
        raise unavailable("the file is another program's database")
    if version != FORMAT:
        raise other_format(version)
    return True


def _use_wal(db: sqlite3.Connection) -> None:
    """Switches to WAL mode, with retries.

    When two processes switch a new file at once, SQLite fails one of them without waiting for the lock.
    """
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _create_schema(db: sqlite3.Connection) -> None:
    with transaction(db):
        if not has_schema(db):  # another process may have got the lock first
            for statement in SCHEMA:
                db.execute(statement)
            index.build_some(db)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def execute_rows(db: sqlite3.Connection, sql: str, rows: Sequence[Sequence[object]]) -> list[sqlite3.Row]:
    """Runs `sql` with `rows` in place of its `{}`.

    `executemany` would give up the GIL for each row, and wait to win it back from a busy event loop.
    """
    found: list[sqlite3.Row] = []
    for start in range(0, len(rows), ROWS_PER_STATEMENT):
        some = rows[start : start + ROWS_PER_STATEMENT]
        marks = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
        found += db.execute(sql.format(f"VALUES {marks}"), [value for row in some for value in row])
    return found
