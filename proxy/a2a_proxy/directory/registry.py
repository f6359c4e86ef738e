"""Both registries as one. The file wins."""

from cachetools import LRUCache

from a2a_proxy.directory.file_registry import FileRegistry
from a2a_proxy.directory.http_registry import HttpRegistry, Search
from a2a_proxy.wire.registry import Record

Records = tuple[Record, ...]


class CombinedRegistry:
    def __init__(self, file: FileRegistry, http: HttpRegistry | None) -> None:
        self.file = file
        self.http = http
        self._merged: LRUCache[Search, tuple[Records, Records]] = LRUCache(256)

    async def agent(self, did: str) -> Record | None:
        record = self.file.by_did.get(did)
        return record if record or not self.http else await self.http.agents.get(did)

    async def at(self, url: str) -> Record | None:
        url = url.rstrip("/")
        if (record := self.file.by_url.get(url)) or not (self.http and url):
            return record
        found = await self.http.searches.get(Search(url=url))
        return next((record for record in found if record.did not in self.file.by_did), None)

    async def search(self, capability: str, query: str = "") -> Records:
        """Returns the same tuple while nothing has changed, so that callers can keep what they make of it."""
        if not self.http:
            return self.file.search(capability, query)
        search = Search(capability, query)
        remote = await self.http.searches.get(search)
        merged = self._merged.get(search)
        if not merged or merged[0] is not remote:
            others = (record for record in remote if record.did not in self.file.by_did)
            merged = self._merged[search] = remote, (*self.file.search(capability, query), *others)
        return merged[1]
