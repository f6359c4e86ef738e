"""Reads the registry file at the start and at each reload, and reuses what has not changed."""

from dataclasses import fields
from hashlib import sha256
from operator import attrgetter
from pathlib import Path

from a2a_proxy.config.document import content
from a2a_proxy.config.errors import ConfigError
from a2a_proxy.config.registry_file import MAX_BYTES, parse_registry
from a2a_proxy.directory.file_registry import FileRegistry
from a2a_proxy.server.turns import Turns
from a2a_proxy.wire.registry import Record

_values = attrgetter(*(field.name for field in fields(Record)))


class RegistryReader:
    def __init__(self) -> None:
        self._registry = FileRegistry()  # the last good one
        self._read: tuple[Path, bytes] | None = None  # the last file, with its hash
        self._failure = ""  # of that file

    @property
    def has_failed(self) -> bool:
        return bool(self._failure)

    def read(self, path: Path | None, turns: Turns) -> FileRegistry:
        """Raises ConfigError. An unchanged file gives the same registry, or the same error."""
        if not path:
            self._registry, self._read, self._failure = FileRegistry(), None, ""
            return self._registry
        try:
            raw = content(path, MAX_BYTES)
        except ConfigError as error:
            self._read, self._failure = None, str(error)
            raise
        if (read := (path, sha256(raw).digest())) != self._read:
            try:
                records = parse_registry(path, raw, self._shared, turns.pause)
                self._registry, self._failure = FileRegistry(records, turns.paced), ""
            except ConfigError as error:
                self._failure = str(error)
            self._read = read
        if self._failure:
            raise ConfigError(self._failure)
        return self._registry

    def _shared(self, record: Record) -> Record:
        """Reuses the old record of an unchanged entry, so that a reload needs little extra memory."""
        old = self._registry.by_did.get(record.did)
        return old if old and _values(old) == _values(record) else record
