"""All connections that the proxy makes. They outlive reloads that leave their settings unchanged."""

from typing import TYPE_CHECKING

from a2a_proxy.config.models import Config
from a2a_proxy.directory.directory import Directory
from a2a_proxy.server.upstream.pool import Pool
from a2a_proxy.wire import protobuf

if TYPE_CHECKING:
    from a2a_proxy.server.upstream.grpc import Channels


class Connections:
    def __init__(self, config: Config) -> None:
        self.directory = Directory(config)
        self.pool = Pool(self.directory.client)
        self.channels: Channels | None = None
        if any(listener and listener.grpc_listen for listener in (config.inbound, config.outbound)):
            from a2a_proxy.server.upstream import grpc

            protobuf.types()  # so that no call waits for the import
            self.channels = grpc.Channels(self.directory.client)

    async def close(self) -> None:
        """Ends each call that is left with an error."""
        self.pool.close()
        await self.directory.client.close()
        if self.channels:
            await self.channels.close()
