"""Holds all network lookups and their caches. It survives a reload that leaves its settings unchanged."""

from typing import TYPE_CHECKING

from a2a_proxy.config.models import Config
from a2a_proxy.directory.cards import Cards
from a2a_proxy.directory.client import Client
from a2a_proxy.directory.dids import Resolver
from a2a_proxy.directory.oauth import Tokens
from a2a_proxy.lazy import LazyModule

if TYPE_CHECKING:
    from a2a_proxy.directory import http_registry, issuers, logins
    from a2a_proxy.directory.issuers import Issuers
    from a2a_proxy.directory.logins import Logins
else:
    http_registry = LazyModule("a2a_proxy.directory.http_registry")
    issuers = LazyModule("a2a_proxy.directory.issuers")
    logins = LazyModule("a2a_proxy.directory.logins")


class Directory:
    def __init__(self, config: Config) -> None:
        self.made_from = settings(config)
        registry, timeout = config.registry, config.limits.connect
        self.client = client = Client(config.network, timeout)
        self.registry = http_registry.HttpRegistry(client, registry) if registry.url else None
        self.dids = Resolver(client, registry)
        self._timeout = timeout
        self._issuers: Issuers | None = None
        self._logins: Logins | None = None
        self.tokens = Tokens(client, timeout)
        self.cards = Cards(client, self.tokens, registry, config.limits)

    @property
    def issuers(self) -> "Issuers":
        self._issuers = self._issuers or issuers.Issuers(self.client, self._timeout)
        return self._issuers

    @property
    def logins(self) -> "Logins":
        self._logins = self._logins or logins.Logins(self.client, self._timeout)
        return self._logins

    def forget(self, did: str | None = None) -> None:
        """Drops what is cached of one agent, or of all."""
        for keys in (self.dids.registered, self.dids.strangers):
            keys.forget(lambda key: did in (None, key))
        self.cards.peers.forget(lambda key: did in (None, key.did))
        self.cards.slow.clear()
        if self.registry:
            self.registry.agents.forget(lambda key: did in (None, key))
            self.registry.searches.forget()
        if did is None:
            self.cards.own.forget()
            if self._issuers:
                self._issuers.cache.forget()
            if self._logins:
                self._logins.endpoints.forget()

    async def close(self) -> None:
        """Closes the client and empties the caches, which would otherwise wait for the cycle collector."""
        await self.client.close()
        self.forget()


def settings(config: Config) -> object:
    ca_file = config.network.ca_file
    waits = config.limits.connect, config.limits.card
    return config.registry, config.network, waits, ca_file and ca_file.read_bytes()
