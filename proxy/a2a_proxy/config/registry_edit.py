"""Adds a peer to the registry file, or removes one. A card cannot take another entry's name or URL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yarl import URL

from a2a_proxy.config.editing import Draft, editing
from a2a_proxy.config.registry_file import parse_registry
from a2a_proxy.wire import urls
from a2a_proxy.wire.registry import Record


@contextmanager
def editing_registry(path: Path) -> Iterator["RegistryDraft"]:
    """Opens the registry file for editing. Raises ConfigError unless it is valid before and after."""
    with editing(path) as draft:
        yield RegistryDraft(path, draft)


class RegistryDraft:
    def __init__(self, path: Path, draft: Draft) -> None:
        self._path, self._draft = path, draft
        self._read()

    def entry(self, did: str) -> Record | None:
        return next((each for each in self.records if each.did == did), None)

    def at(self, url: str) -> list[Record]:
        return [each for each in self.records if is_same_url(each.url, url)]

    def named(self, name: str) -> list[Record]:
        return [each for each in self.records if each.name.casefold() == name.casefold()]

    def free_name(self, name: str, url: str) -> str | None:
        """Adds the host to a name that is taken. Returns None if that is taken too."""
        names = name, f"{name}@{URL(url).host_port_subcomponent}"
        return next((each for each in names if not self.named(each)), None)

    def put(self, did: str, fields: dict[str, Any]) -> Sequence[str]:
        """Adds an entry, or changes these keys of it, and returns those that changed. None removes a key."""
        if not (old := self.entry(did)):
            given = {key: value for key, value in fields.items() if value not in (None, [])}
            self._draft.append(("agents",), {"did": did, **given})
            changed = list(given)
        else:
            place, changed = self.records.index(old), []
            for key, value in fields.items():
                if getattr(old, key) == (tuple(value) if isinstance(value, list) else value):
                    continue
                changed.append(key)
                if value is None:
                    self._draft.remove(("agents", place, key))
                else:
                    self._draft.set(("agents", place, key), value)
        self._read()
        return changed

    def remove(self, entry: Record) -> None:
        self._draft.remove(("agents", self.records.index(entry)))
        self._read()

    def _read(self) -> None:
        self.records = parse_registry(self._path, self._draft.raw)


def is_same_url(one: str | None, other: str) -> bool:
    """Compares two URLs. Letter case in the host, a default port and a last slash do not count."""
    first, second = (urls.web_url((text or "").rstrip("/")) for text in (one, other))
    return bool(first and second and urls.same_origin(first, second) and first.path == second.path)
