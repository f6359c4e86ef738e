"""One connection to one Redis server.

This uses redis-py's connection rather than its client, which costs more CPU and may send a command again.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import hiredis
from redis.asyncio.connection import Connection, SSLConnection
from redis.exceptions import ConnectionError, ResponseError

from a2a_proxy.config.values import Address
from a2a_proxy.store.redis.url import RedisUrl

Command = tuple[str | bytes | int, ...]

IDLE = 1.0


class Node:
    """Takes one `send` at a time. The caller sets the deadline."""

    def __init__(self, address: Address, url: RedisUrl) -> None:
        self.address = address
        self._last_used = 0.0
        self._connection = (Connection if url.tls is None else SSLConnection)(
            **address._asdict(),
            **url.login._asdict(),
            **(url.tls or {}),
            db=url.db,
            protocol=2,
            driver_info=None,
            socket_timeout=None,
        )

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        """Sends each command once, in one pipeline. An error reply is returned as a `ResponseError`."""
        # redis-py's packing is far slower.
        packed = [hiredis.pack_command(command) for command in commands]  # type: ignore[arg-type]
        try:
            await self._drop_if_dead()
            await self._connection.send_packed_command(packed)
            replies = [await self._reply() for _ in commands]
        except BaseException:
            await self.close()  # a late reply must not be taken for that of the next command
            raise
        self._last_used = time.monotonic()
        return replies

    async def close(self) -> None:
        await self._connection.disconnect(nowait=True)

    async def _reply(self) -> object:
        try:
            return await self._connection.read_response()
        except ResponseError as error:
            return error

    async def _drop_if_dead(self) -> None:
        """Finds out before a write is sent, since afterwards it is too late to try a new connection.

        A server whose host was replaced closes nothing, so after a pause only a PING can tell.
        """
        if not self._connection.is_connected:
            return
        with suppress(ConnectionError):
            if not await self._connection.can_read():
                if time.monotonic() - self._last_used > IDLE:
                    await self._connection.send_command("PING")
                    await self._reply()
                return
        await self.close()
