"""Tracks free space on the database's disk, and reserves enough to prune it when that disk is full.

In WAL mode even a delete needs room. So a file of zeros stands beside the database, and is given up when a
write finds none.
"""

import os
import resource
import sqlite3
from contextlib import suppress
from pathlib import Path

from a2a_proxy.store.room import Room

LARGEST_RESERVE = 8 << 20
CHECKPOINT_PAGES = 1000  # SQLite's default

_FAILED_WRITES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)


def may_be_full(error: sqlite3.Error) -> bool:
    """Tells whether an error may mean a full disk.

    SQLite reports a quota or a limit on the size of files as a plain failure to write.
    """
    return getattr(error, "sqlite_errorcode", None) in _FAILED_WRITES


class Disk:
    def __init__(self, database: Path) -> None:
        self._reserve = Path(f"{database}-reserve")
        self._own = database, Path(f"{database}-wal"), self._reserve

    def room(self, db: sqlite3.Connection) -> Room:
        """Counts the room that the store's own files hold and do not use, since they never shrink."""
        disk = os.statvfs(self._reserve.parent)
        used, _ = _pages(db)
        room = Room(
            disk.f_bavail * disk.f_frsize + sum(map(_size, self._own)) - used, disk.f_blocks * disk.f_frsize
        )
        largest, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        if largest == resource.RLIM_INFINITY:
            return room
        return Room(min(room.free, largest - used), min(room.capacity, largest))

    def prepare(self, db: sqlite3.Connection, room: Room) -> None:
        """Sets the reserve aside if there is room, and keeps the WAL small enough to be moved into it."""
        size, (_, page) = min(LARGEST_RESERVE, room.margin), _pages(db)
        db.execute(f"PRAGMA wal_autocheckpoint = {min(CHECKPOINT_PAGES, size // 2 // page + 1)}")
        disk = os.statvfs(self._reserve.parent)
        if _size(self._reserve) < size < disk.f_bavail * disk.f_frsize // 2:
            with suppress(OSError), self._reserve.open("wb") as file:
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, size)
                else:
                    file.write(bytes(size))

    def make_room(self, db: sqlite3.Connection | None) -> None:
        """Gives up the reserve, and empties the WAL."""
        with suppress(OSError):
            self._reserve.unlink()
        if db:
            with suppress(sqlite3.Error):
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _pages(db: sqlite3.Connection) -> tuple[int, int]:
    """Returns the bytes of the pages that are in use, and of one page."""
    sql = """SELECT (page_count - freelist_count) * page_size, page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    used, page = db.execute(sql).fetchone()
    return used, page


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
