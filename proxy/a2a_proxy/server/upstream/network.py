"""All connections that the proxy makes. They outlive reloads that leave their settings unchanged."""

import asyncio
import weakref
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from a2a_proxy.config.models import Config
from a2a_proxy.config.translation import translates
from a2a_proxy.directory.directory import Directory, settings
from a2a_proxy.lazy import LazyModule
from a2a_proxy.server.upstream.http import AgentClient
from a2a_proxy.server.upstream.pool import Pool

if TYPE_CHECKING:
    from a2a_proxy.server.upstream import grpc
    from a2a_proxy.wire import protobuf
else:
    grpc = LazyModule("a2a_proxy.server.upstream.grpc")
    protobuf = LazyModule("a2a_proxy.wire.protobuf")


class Connections:
    def __init__(self, config: Config) -> None:
        self.directory = Directory(config)
        self.pool = Pool(self.directory.client)
        self.channels: grpc.Channels | None = None

    def add_grpc(self, config: Config) -> None:
        """A reload may turn translation on, which reaches gRPC agents with no gRPC listener."""
        if not self.channels and (config.listens_for_grpc or translates(config)):
            protobuf.types()  # so that no call waits for the import
            self.channels = grpc.Channels(self.directory.client)

    async def close(self) -> None:
        """Ends each call that is left with an error."""
        self.pool.close()
        await self.directory.close()
        if self.channels:
            await self.channels.close()


class Networks:
    """The present Connections, and older ones for as long as a call may use them.

    A call holds its Runtime, and that holds its AgentClient. So a Connections is closed when the last of
    its clients is freed, which costs a call nothing.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._present: Connections | None = None
        self._clients: Counter[Connections] = Counter()
        self._closing: set[asyncio.Task[None]] = set()

    def open(self, config: Config) -> tuple[Directory, AgentClient]:
        """The directory may be used for as long as the client is held."""
        if not self._present or self._present.directory.made_from != settings(config):
            self._present = Connections(config)
        network = self._present
        network.add_grpc(config)
        egress = config.network.egress if config.network.proxy else None
        client = AgentClient(network.pool, network.channels, config.limits, egress)
        self._clients[network] += 1
        weakref.finalize(client, self._freed, network).atexit = False
        return network.directory, client

    async def close(self) -> None:
        """Ends each call that is left with an error."""
        while self._clients:
            await self._clients.popitem()[0].close()
        await asyncio.gather(*self._closing)

    def _freed(self, network: Connections) -> None:
        """Runs in whichever thread let go of the client, and perhaps after the loop has closed."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._release, network)

    def _release(self, network: Connections) -> None:
        if self._clients[network] > 1:
            self._clients[network] -= 1
        elif self._clients.pop(network, 0):
            if network is self._present:
                self._present = None
            self._closing.add(task := asyncio.create_task(network.close()))
            task.add_done_callback(self._closing.discard)
