"""Notices that files have changed. It polls, which also sees a ConfigMap's swap of a symbolic link."""

from collections.abc import Iterable
from pathlib import Path

POLL_SECONDS = 0.25
RETRY_SECONDS = 5

_Mark = tuple[int, int, int, int] | None


class Watch:
    """Its methods look at every file, which may be thousands, so they belong in a thread."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._taken = self._seen = _marks(files)

    def changed(self) -> bool:
        """Tells whether a change has lasted from one poll to the next. A newer one may be half written."""
        before, self._seen = self._seen, _marks(self._taken)
        return self._seen == before and self._seen != self._taken

    def reading(self) -> None:
        """Call before the files are read, so that a change during the reading counts as a new one."""
        self._taken = _marks(self._taken)

    def follow(self, files: Iterable[Path]) -> None:
        self._taken = {path: self._taken.get(path, mark) for path, mark in _marks(files).items()}


def _marks(files: Iterable[Path]) -> dict[Path, _Mark]:
    return {path: _mark(path) for path in files}


def _mark(path: Path) -> _Mark:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
