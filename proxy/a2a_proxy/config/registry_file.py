"""Loads the registry file."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from a2a_proxy.config import document, registry_shortcut
from a2a_proxy.config.document import MAX_FAULTS, Document, Streamed
from a2a_proxy.config.errors import Fault
from a2a_proxy.config.files import Folder
from a2a_proxy.config.kinds import Many, Section, key
from a2a_proxy.config.registry_entry import RegistryEntry, record_of
from a2a_proxy.config.validation import faults_in
from a2a_proxy.wire.registry import Record

MAX_BYTES = 128 * 2**20


class RegistryFile(Section):
    # Needed, so that a file that is caught empty while it is being saved is not an empty registry.
    agents: Many[RegistryEntry] = key("The registered agents.")


def load_registry(path: Path) -> tuple[Record, ...]:
    """Raises ConfigError."""
    return parse_registry(path, document.content(path, MAX_BYTES))


def parse_registry(
    path: Path,
    raw: bytes,
    keep: Callable[[Record], Record] = lambda record: record,
    pause: Callable[[], None] = lambda: None,
) -> tuple[Record, ...]:
    """Raises ConfigError. For each entry it calls `pause`, and asks `keep` which record to keep."""
    folder = Folder(path.parent)
    raw = document.without_escaped_pairs(raw)

    def convert(item: Any) -> Record:
        pause()
        return keep(record_of(item, folder))

    if (records := registry_shortcut.records_in(raw, convert)) is not None:
        return records
    entries = _Entries(path, convert)
    rest = document.parse(path, raw, streamed=Streamed(("agents",), entries.take))
    faults = [*rest.faults]
    try:
        if RegistryFile.model_validate(rest.data).agents:  # These came through `<<`, so were not streamed.
            for place, item in enumerate(rest.data["agents"]):
                entries.take(item, rest.line("agents", place) or 1)
    except ValidationError as error:
        faults += faults_in(RegistryFile, rest, error)
    if faults or entries.faults:
        raise rest.error(faults + entries.faults, entries.more_faults)
    return tuple(entries.records)


class _Entries:
    """Checks each entry as it is read, so that only its record stays in memory."""

    def __init__(self, path: Path, convert: Callable[[Any], Record]) -> None:
        self.records: list[Record] = []
        self.faults: list[Fault] = []
        self.more_faults = 0
        self._path, self._convert = path, convert
        self._place = -1
        self._lines: dict[str, int] = {}  # by DID

    def take(self, item: Any, line: int) -> None:
        self._place += 1
        try:
            record = self._convert(item)
        except ValidationError as error:
            part = Document(self._path, item, (), line)
            self._report(part, faults_in(RegistryEntry, part, error), error.error_count())
            return
        if first := self._lines.get(record.did):
            fault = Fault(("did",), f"duplicate DID; also on line {first}")
            self._report(Document(self._path, item, (), line), [fault], 1)
        else:
            self._lines[record.did] = item.lines["did"]
            self.records.append(record)

    def _report(self, part: Document, faults: Iterable[Fault], count: int) -> None:
        """Faults that will not be shown are only counted, since a hint takes long to find."""
        if len(self.faults) >= MAX_FAULTS:
            self.more_faults += count
            return
        for fault in faults:
            self.faults.append(Fault(("agents", self._place, *fault.keys), fault.message, part.near(fault)))
