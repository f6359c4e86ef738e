"""Edits a YAML or JSON file without changing its comments or layout."""

import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from a2a_proxy.config import document
from a2a_proxy.config.errors import ConfigError, Fault, Keys
from a2a_proxy.config.registry_file import MAX_BYTES
from a2a_proxy.config.splicing import Splicer, inline


@contextmanager
def editing(path: Path) -> Iterator["Draft"]:
    """Yields a draft, which replaces the file in one step if the block ends without an error.

    Other editors of a file in that folder wait until then, so blocks must not be nested. Raises ConfigError.
    """
    target = path.resolve()
    with _locked(target):
        original = document.content(path, MAX_BYTES)
        draft = Draft(path, original)
        yield draft
        if draft.is_changed:
            if document.content(path, MAX_BYTES) != original:
                raise ConfigError(f"{path}: another program changed it meanwhile; run the command again")
            _replace(target, draft.raw)


class Draft:
    """A file's content. Each change is read back, and raises ConfigError unless nothing else changed."""

    def __init__(self, path: Path, raw: bytes) -> None:
        raw = document.without_escaped_pairs(raw)
        self._document = document.parse(path, raw)
        if self._document.faults:
            raise self._document.error(self._document.faults)
        self._encoding = json.detect_encoding(raw)
        text = raw.decode(self._encoding)
        self._line_end = "\r" if "\r" in text and "\n" not in text else "\n"  # The splicer knows CRLF.
        self._text = text.replace(self._line_end, "\n")
        self.is_changed = False

    @property
    def data(self) -> Any:
        """Returns the content as `document.parse` gives it: scalars are text, and `${VAR}` stays."""
        return self._document.data

    @property
    def raw(self) -> bytes:
        return self._text.replace("\n", self._line_end).encode(self._encoding)

    def get(self, keys: Keys) -> Any:
        """Returns None for what is not in the file."""
        node = self.data
        for key in keys:
            node = node[key] if key in getattr(node, "lines", ()) else None
        return node

    def set(self, keys: Keys, value: Any) -> None:
        """Replaces a value, or adds its key and any sections above it."""
        if len(keys) > 1 and self.get(keys[:-1]) is None:
            self.set(keys[:-1], {keys[-1]: value})
        elif self.get(keys) != (wanted := self._as_read(value)):
            self._change(keys, wanted, lambda splicer: splicer.put(keys, value))

    def append(self, keys: Keys, item: Any) -> None:
        """Adds to a list, which may be missing, or be written as its only item."""
        items = self.get(keys)
        if isinstance(items, list) or (items is None and self._document.line(*keys)):
            wanted = [*(items or ()), self._as_read(item)]
            self._change(keys, wanted, lambda splicer: splicer.put((*keys, len(wanted) - 1), item))
        else:
            self.set(keys, [item] if items is None else [items, item])

    def remove(self, keys: Keys) -> None:
        """Removes a key or a list's item, if it is there, with the comments on its own lines."""
        if self._document.line(*keys):
            wanted = self.get(keys[:-1]).copy()
            del wanted[keys[-1]]
            self._change(keys[:-1], wanted, lambda splicer: splicer.remove(keys))

    def _as_read(self, value: Any) -> Any:
        return document.parse(self._document.path, inline([value]).encode()).data[0]

    def _change(self, keys: Keys, wanted: Any, splice: Callable[[Splicer], str]) -> None:
        with suppress(LookupError, ConfigError):
            text = splice(Splicer(self._text))
            result = document.parse(self._document.path, text.encode())
            if not result.faults and result.data == _with(self.data, keys, wanted):
                self._text, self._document, self.is_changed = text, result, True
                return
        cause = "cannot be changed alone, as when an anchor or an alias shares it; write it out in full"
        raise self._document.error([Fault(keys, f"{cause}. The file was left as it is")])


def _with(data: Any, keys: Keys, value: Any) -> Any:
    """Returns a copy of `data` that has `value` at `keys`."""
    if not keys:
        return value
    changed = data.copy()
    changed[keys[0]] = _with(data[keys[0]], keys[1:], value) if keys[1:] else value
    return changed


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    """Locks the folder, since the file itself is about to be replaced."""
    try:
        folder = os.open(target.parent, os.O_RDONLY)
    except OSError as error:
        raise ConfigError(f"{target}: cannot be read: {error.strerror}") from None
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
        os.fsync(folder)
    finally:
        os.close(folder)


def _replace(target: Path, raw: bytes) -> None:
    """Replaces a file atomically.

    The new file has the old one's mode, and its owner if this user may give it away.
    """
    try:
        target.open("r+b").close()  # Renaming would get round a file's being read-only.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            with (new := Path(folder, target.name)).open("wb") as file:
                file.write(raw)
                file.flush()
                os.fsync(file.fileno())
            old = target.stat()
            for user, group in ((-1, old.st_gid), (old.st_uid, -1)):
                with suppress(PermissionError):
                    os.chown(new, user, group)
            shutil.copymode(target, new)
            new.replace(target)
    except OSError as error:
        raise ConfigError(f"{target}: cannot be written: {error.strerror}") from None
