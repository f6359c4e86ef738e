"""The embedded registry."""

from collections import defaultdict
from collections.abc import Iterable

from a2a_proxy.config.registry_file import RegistryEntry
from a2a_proxy.wire.registry import Record


class FileRegistry:
    def __init__(self, entries: Iterable[RegistryEntry] = ()) -> None:
        self.records = tuple(map(_record, entries))
        self.by_did = {record.did: record for record in self.records}
        self.by_url = {record.url.rstrip("/"): record for record in reversed(self.records) if record.url}
        able = defaultdict(list)
        for record in self.records:
            for capability in dict.fromkeys(record.capabilities or ()):
                able[capability].append(record)
        self._by_capability = {capability: tuple(records) for capability, records in able.items()}

    def search(self, capability: str, query: str) -> tuple[Record, ...]:
        records = self._by_capability.get(capability, ()) if capability else self.records
        if not (words := query.casefold().split()):
            return records
        return tuple(record for record in records if all(word in _searchable(record) for word in words))


def _searchable(record: Record) -> str:
    return " ".join((record.name, record.description, *(record.capabilities or ()))).casefold()


def _record(entry: RegistryEntry) -> Record:
    score = entry.trust_score
    return Record(
        did=entry.did,
        name=entry.name,
        url=entry.url,
        status=entry.status,
        trust_score=int(score) if score is not None and score == int(score) else score,
        battle_tested=entry.battle_tested,
        description=entry.description,
        capabilities=entry.capabilities,
        protocol=entry.protocol,
        trusted=True,
    )
