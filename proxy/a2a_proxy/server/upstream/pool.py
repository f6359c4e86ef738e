"""Keeps connections to agents open between calls."""

import asyncio
from collections import defaultdict
from functools import partial

from a2a_proxy.directory.causes import MAY_REFUSE_CERTIFICATE, cause
from a2a_proxy.directory.client import IDLE_SECONDS, Client
from a2a_proxy.server.upstream import failures
from a2a_proxy.server.upstream.connection import Connection
from a2a_proxy.server.upstream.dialer import Dialer, Origin


class Pool:
    def __init__(self, client: Client) -> None:
        self._dialer = Dialer(client)
        self.clock = asyncio.get_running_loop().time  # Asking for the loop costs a system call each time.
        self._open: set[Connection] = set()
        self._idle: defaultdict[Origin, dict[Connection, None]] = defaultdict(dict)

    async def take(self, origin: Origin, timeout: float, tunnel: bool = False) -> Connection:
        """Raises NotSent. A connection that must `tunnel` through an egress proxy is always a new one."""
        idle = None if tunnel else self._idle.get(origin)
        while idle:
            connection, _ = idle.popitem()  # the last used, so that spare ones expire
            if connection.resume():
                return connection
            connection.close()
        try:
            async with asyncio.timeout(timeout):
                connection = await self._dialer.connect(origin, partial(self._forget, origin), tunnel)
        except (OSError, UnicodeError) as error:
            why = cause(error, through_egress=bool(origin.egress))
            raise failures.unreachable(why).at(f"{origin.address or origin.host}:{origin.port}") from None
        if not connection.resume():
            raise failures.unreachable(_closed_at_once(origin, connection))
        self._open.add(connection)
        return connection

    def give_back(self, origin: Origin, connection: Connection) -> None:
        if connection.rest(self.clock() + IDLE_SECONDS):
            self._idle[origin][connection] = None
        else:
            connection.close()

    def close(self) -> None:
        for connection in list(self._open):
            connection.close()

    def _forget(self, origin: Origin, connection: Connection) -> None:
        self._open.discard(connection)
        self._idle[origin].pop(connection, None)
        if not self._idle[origin]:
            del self._idle[origin]


def _closed_at_once(origin: Origin, connection: Connection) -> str:
    if origin.secure:
        return connection.refused_certificate or f"it closed the connection at once, {MAY_REFUSE_CERTIFICATE}"
    return f"{'the egress proxy of network.proxy' if origin.egress else 'it'} closed the connection at once"
