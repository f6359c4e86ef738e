"""One connection to one Redis server.

This uses redis-py's connection rather than its client, which costs more CPU and may send a command again.
"""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hiredis
from msgspec import Struct
from redis.asyncio.connection import Connection, SSLConnection
from redis.exceptions import ConnectionError, ResponseError

from a2a_proxy.config.files import read_secret
from a2a_proxy.config.values import Address
from a2a_proxy.store.base import TIMEOUT
from a2a_proxy.store.redis.errors import SettingError
from a2a_proxy.store.redis.url import RedisUrl

Command = tuple[str | bytes | int, ...]

IDLE = 1.0
READ_PASSWORD_EVERY = 1.0
REPLICA_WAIT = TIMEOUT / 2
REPLICA_RECHECK = 0.1


class ScriptCall(Struct, frozen=True):
    key: str  # It is one of the command's keys, which all have one slot in a cluster.
    command: Command
    waits: bool  # It fails unless `wait_replicas` replicas acknowledge it.


class Node:
    """Takes one `send` at a time. The caller sets the deadline."""

    def __init__(self, address: Address, url: RedisUrl) -> None:
        self.address = address
        self._url = url
        self._last_used = self._password_read = 0.0
        self._lacks_replicas = False
        self._connection = (Connection if url.tls is None else SSLConnection)(
            **address._asdict(),
            **url.login._asdict(),
            **(url.tls or {}),
            db=url.db,
            protocol=2,
            driver_info=None,
            socket_timeout=None,
        )

    async def run(self, calls: Sequence[ScriptCall]) -> list[Any]:
        """Returns a reply or an error for each call, after one WAIT for all those that need it.

        Once replicas have been missed, no such call is sent until they are back. It would be refused anyway,
        after a long wait, and would still use up a nonce and some budget.
        """
        if not (self._url.wait_replicas and any(call.waits for call in calls)):
            return await self.send([call.command for call in calls])
        if self._lacks_replicas:
            (count,) = await self.send([self._wait(REPLICA_RECHECK)])
            failure = self._check_replicas(count)
            if self._lacks_replicas:
                others = iter(await self.send([call.command for call in calls if not call.waits]))
                return [failure if call.waits else next(others) for call in calls]
        *replies, count = await self.send([*(call.command for call in calls), self._wait(REPLICA_WAIT)])
        failure = self._check_replicas(count)
        return [
            failure if failure and call.waits and not isinstance(reply, Exception) else reply
            for call, reply in zip(calls, replies, strict=True)
        ]

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        """Sends each command once, in one pipeline. An error reply is returned as a `ResponseError`."""
        packed = list(map(hiredis.pack_command, commands))  # type: ignore[arg-type]  # redis-py's is far slower.
        replies = []
        try:
            await self._drop_if_dead()
            if self._url.password_file:
                await self._follow_password(self._url.password_file)
            await self._connection.send_packed_command(packed)
            for _ in commands:
                replies.append(await self._reply())
        except BaseException:
            await self.close()  # a late reply must not be taken for that of the next command
            raise
        self._last_used = time.monotonic()
        return replies

    async def close(self) -> None:
        await self._connection.disconnect(nowait=True)

    def _wait(self, seconds: float) -> Command:
        return ("WAIT", self._url.wait_replicas, int(seconds * 1000))

    def _check_replicas(self, count: int | ResponseError) -> SettingError | None:
        """Takes the reply to WAIT."""
        wanted = self._url.wait_replicas
        if isinstance(count, ResponseError):
            self._lacks_replicas = False
            return SettingError(f"wait_replicas sent WAIT, and Redis said: {count}")
        self._lacks_replicas = count < wanted
        cause = (
            f"wait_replicas is {wanted}, and only {count} of Redis's replicas acknowledged a write in time"
        )
        return SettingError(cause) if self._lacks_replicas else None

    async def _follow_password(self, file: Path) -> None:
        """Logs in again when the file changes, since a server may close a connection whose token expires."""
        connection = self._connection
        if connection.is_connected and time.monotonic() - self._password_read < READ_PASSWORD_EVERY:
            return
        self._password_read = time.monotonic()
        try:
            password = (await asyncio.to_thread(read_secret, file)).text
        except ValueError as error:
            if connection.is_connected:
                return  # The file may be half written, and the old login still holds.
            raise SettingError(f"the password_file in its URL{str(error).removeprefix(str(file))}") from None
        if connection.is_connected and password != connection.password:
            await connection.send_command("AUTH", *filter(None, [connection.username]), password)
            await connection.read_response()
        connection.password = password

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
        try:
            if await self._connection.can_read():
                await self.close()
            elif time.monotonic() - self._last_used > IDLE:
                await self._connection.send_command("PING")
                await self._reply()
        except ConnectionError:
            await self.close()
