"""Combines the registry file and the HTTP registry. The file's entries take precedence."""

from typing import TYPE_CHECKING

from a2a_proxy.directory.file_registry import FileRegistry
from a2a_proxy.directory.listing import Found
from a2a_proxy.lazy import LazyModule
from a2a_proxy.wire.registry import Record

if TYPE_CHECKING:
    from a2a_proxy.directory import http_registry
    from a2a_proxy.directory.http_registry import HttpRegistry
else:
    http_registry = LazyModule("a2a_proxy.directory.http_registry")


class CombinedRegistry:
    def __init__(self, file: FileRegistry, http: "HttpRegistry | None") -> None:
        self.file = file
        self.http = http

    async def agent(self, did: str) -> Record | None:
        record = self.file.by_did.get(did)
        return record if record or not self.http else await self.http.agents.get(did)

    async def caller(self, name: str, ask_http: bool) -> Record | None:
        """Finds a caller of any kind, by its name as in `Trust-Caller`."""
        return await self.agent(name) if ask_http else self.file.by_did.get(name)

    async def at(self, url: str) -> Record | None:
        url = url.rstrip("/")
        if (record := self.file.by_url.get(url)) or not (self.http and url):
            return record
        found = await self.http.searches.get(http_registry.Search(url=url))
        return next((record for record in found.records if record.did not in self.file.by_did), None)

    async def find(
        self, capability: str, query: str = "", min_trust: float = 0, only_live: bool = False
    ) -> Found:
        """Searches both registries.

        `min_trust` and `only_live` narrow only what the HTTP registry returns, so each record must still be
        checked.
        """
        remote = None
        if self.http:
            search = http_registry.Search(capability, query, min_trust=min_trust, only_live=only_live)
            remote = await self.http.searches.get(search)
        return Found(self.file.having(capability), remote, self.file.by_did, query)
