"""Opens a connection to an agent: directly, to an egress proxy, or through that proxy's tunnel."""

import asyncio
import ssl
from collections.abc import Callable
from math import inf
from typing import NamedTuple

from a2a_proxy.config.egress import EgressProxy
from a2a_proxy.config.values import Address
from a2a_proxy.directory import causes
from a2a_proxy.directory.client import USER_AGENT, Client
from a2a_proxy.server.upstream.connection import MAX_AHEAD, Connection, NotHttp, TcpConnection, TlsConnection
from a2a_proxy.wire.key_pair import KeyPair

NEXT_ADDRESS_SECONDS = 1  # how long one of a name's addresses may take while another is left to try

Lost = Callable[[Connection], object]


class Origin(NamedTuple):
    """Only calls that agree in all of this may share a connection."""

    host: str
    port: int
    secure: bool
    trusted: bool
    key_pair: KeyPair | None = None
    egress: EgressProxy | None = None
    address: str = ""  # If it is set, the host is not looked up.


class Dialer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._buffer = memoryview(bytearray(MAX_AHEAD))  # Its size bounds what one read takes in.

    async def connect(self, origin: Origin, lost: Lost, tunnel: bool = False) -> Connection:
        """Raises OSError, or NotSent for an address that is not allowed.

        Without TLS there is a `tunnel` only if asked for, since egress proxies allow few ports for CONNECT.
        """
        tls = self._client.tls(origin.key_pair) if origin.secure else None
        if not (egress := origin.egress):
            to = Address(origin.host, origin.port)
            return await self._direct(to, origin.trusted, tls, lost, origin.address)
        if not origin.trusted:
            await self._client.guard.check_for_egress(origin.host)
        try:
            outer_tls = self._client.tls() if egress.secure else None
            outer = await self._direct(egress.address, True, outer_tls, lost)
        except OSError as error:
            raise causes.Explained(causes.egress_unreachable(error)) from None
        try:
            if tls or tunnel:
                await _open_tunnel(outer, Address(origin.host, origin.port), egress)
            return await TlsConnection(lost).inside(outer, tls, origin.host.rstrip(".")) if tls else outer
        except BaseException:
            outer.close()
            raise

    async def _direct(
        self, to: Address, trusted: bool, tls: ssl.SSLContext | None, lost: Lost, known: str = ""
    ) -> Connection:
        async def dial(address: str) -> Connection:
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: TlsConnection(lost) if tls else TcpConnection(lost, self._buffer),
                address,
                to.port,
                ssl=tls,
                server_hostname=to.host.rstrip(".") if tls else None,
            )
            return connection

        *others, last = [known] if known else await self._client.guard.addresses(to.host, to.port, trusted)
        for address in others:
            try:
                return await asyncio.wait_for(dial(address), NEXT_ADDRESS_SECONDS)
            except OSError:
                continue
        return await dial(last)


async def _open_tunnel(connection: Connection, to: Address, egress: EgressProxy) -> None:
    if not connection.resume():
        raise causes.Explained("the egress proxy of network.proxy closed the connection at once")
    headers = {"Host": str(to), "User-Agent": USER_AGENT, **egress.headers}
    lines = [f"CONNECT {to} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    connection.send("\r\n".join(lines).encode(), b"")
    try:
        while not connection.status:
            await connection.wait(inf)
    except (NotHttp, ConnectionError):
        raise causes.Explained("the egress proxy of network.proxy gave no HTTP answer to CONNECT") from None
    if connection.status >= 300:
        raise causes.Explained(causes.refused_by_egress(connection.status))
    connection.enter_tunnel()
