"""The files of an agent's keys, which are numbered: `hotels.key`, `hotels.v2.key`, `hotels.v3.key`."""

import os
import re
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from a2a_proxy.cli.keygen import write_key

_NAME = re.compile(r"(.+?)(?:\.v([0-9]{1,9}))?(?:\.[^.]*)?", re.DOTALL)


def is_newer(file: Path, than: Path) -> bool | None:
    """Returns None if the names do not tell."""
    (stem, number), (other_stem, other_number) = _numbered(file), _numbered(than)
    return number > other_number if stem == other_stem and number != other_number else None


def next_name(present: Path) -> Path:
    """Returns a path beside the present key that nothing has, not even a broken link."""
    stem, number = _numbered(present)
    paths = (present.with_name(f"{stem}.v{later}.key") for later in count(number + 1))
    return next(path for path in paths if not os.path.lexists(path))


def write(file: Path, like: Path) -> None:
    """Makes a key that whoever reads the present one can read. It is on the disk before a config names it."""
    write_key(file)
    present = like.stat()
    with suppress(PermissionError):
        os.chown(file, present.st_uid, -1)
    with suppress(PermissionError):  # The mode is for that group, so without the group it is not copied.
        os.chown(file, -1, present.st_gid)
        shutil.copymode(like, file)
    for path in (file, file.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _numbered(file: Path) -> tuple[str, int]:
    match = _NAME.fullmatch(file.name)
    return (match[1], int(match[2] or 1)) if match else (file.name, 1)
