"""Listening sockets for HTTP, with TLS where the config asks for it."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from weakref import WeakSet

from aiohttp.http import HttpProcessingError

from a2a_proxy.config.models import Tls
from a2a_proxy.config.values import Address
from a2a_proxy.directory.client import MAX_HEADER
from a2a_proxy.server import web
from a2a_proxy.server.listeners.tls import RenewableContext
from a2a_proxy.server.listeners.waiting import HttpConnection, WaitingRoom
from a2a_proxy.server.state import ServerState

BACKLOG = 4096

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A request that is not HTTP gets its 400, and no line in the log."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


logging.getLogger("aiohttp.server").addFilter(_is_our_fault)


class HttpSocket:
    def __init__(self, handler: Handler, room: WaitingRoom, state: ServerState, tls: Tls | None) -> None:
        self._handler = handler
        self._protocol = web.Server(self._handle, handler_cancellation=True)
        self._room = room
        self._state = state
        self._context = RenewableContext(ssl.PROTOCOL_TLS_SERVER) if tls else None
        self._server: asyncio.Server | None = None
        self._connections = WeakSet[HttpConnection]()  # Unlike aiohttp's, it has those in their handshake.
        self.use(tls)

    def use(self, tls: Tls | None) -> None:
        """New connections get this certificate. Those that other authorities verified take no more calls."""
        if not (self._context and tls):
            return
        authorities = self._context.client_cas
        self._context.use(tls)
        if authorities and authorities != self._context.client_cas:
            for connection in self._connections:
                connection.retire()

    async def listen(self, address: Address) -> None:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(
            self._new_connection, *address, backlog=BACKLOG, ssl=self._context
        )

    def refuse_new(self) -> None:
        if self._server:
            self._server.close()

    async def close(self) -> None:
        self.refuse_new()
        self._protocol.pre_shutdown()
        await self._protocol.shutdown(0.5)

    def _new_connection(self) -> HttpConnection:
        connection = HttpConnection(
            self._room,
            self._protocol,
            self._state.runtime.config.limits,
            auto_decompress=False,
            access_log=None,
            max_line_size=MAX_HEADER,
            max_field_size=MAX_HEADER,
            read_bufsize=1 << 16,
        )
        if self._context and self._context.client_cas:
            self._connections.add(connection)
        return connection

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        connection: HttpConnection = request.protocol  # type: ignore[assignment]
        connection.began(request)
        try:
            response = await self._handler(request)
            if connection.is_retired:
                response.force_close()
            return response
        finally:
            connection.ended()
