"""Prevents server-side request forgery, by keeping untrusted URLs away from private addresses.

It checks the address that the connection is made to.
"""

import asyncio
import re
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from aiohttp import AddrInfoType
from aiohttp.abc import AbstractResolver, ResolveResult

from a2a_proxy.wire.refusal import NotSent, Reason

FORBIDDEN = 100_403  # an errno of our own, which is all of an error that survives aiohttp's connector

LOOKUP_SECONDS = 1  # Behind an egress proxy, this machine's resolver may never answer for outside names.

_PLAIN_HOST = re.compile(r"[a-z0-9_.:-]+")
_ENDS_IN_NUMBER = re.compile(r"(.*\.)?([0-9]+|0x[0-9a-f]*)")
_NAT64 = IPv6Network("64:ff9b::/96")

Query = tuple[str, int, socket.AddressFamily]


class Guard(AbstractResolver):
    """Strangers' names resolve in threads of their own, so that slow ones hold up nothing else."""

    def __init__(self, allow: Sequence[IPv4Network | IPv6Network], timeout: float) -> None:
        self._timeout = timeout
        self._allow = allow
        self._threads = ThreadPoolExecutor(32, thread_name_prefix="resolve")
        self._lookups: dict[Query, asyncio.Task[list[ResolveResult]]] = {}

    def permits(self, host: str) -> bool:
        address = ip_address(host.partition("%")[0])
        if isinstance(address, IPv6Address):
            carried = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
            address = address.ipv4_mapped or address.sixtofour or carried or address
        if any(address in network for network in self._allow):
            return True
        site_local = isinstance(address, IPv6Address) and address.is_site_local
        return address.is_global and not (address.is_multicast or address.is_reserved or site_local)

    def open_socket(self, info: AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = info
        try:
            permitted = self.permits(str(address[0]))
        except ValueError:  # a spelling such as 127.1, which only the system would make sense of
            permitted = False
        if not permitted:
            raise OSError(FORBIDDEN, "address not allowed")
        return socket.socket(family, kind, protocol)

    async def addresses(self, host: str, port: int, trusted: bool) -> list[str]:
        """Returns the addresses that may be connected to. Raises OSError, or NotSent if none may."""
        if trusted:
            with suppress(ValueError):  # An address needs no lookup, which would take a thread.
                return [str(ip_address(host))]
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
            return [str(info[4][0]) for info in found]
        if permitted := [
            each["host"] for each in await self.resolve(host, port) if self.permits(each["host"])
        ]:
            return permitted
        raise forbidden(host)

    async def check_for_egress(self, host: str) -> None:
        """Raises NotSent for a host that is known here not to be allowed.

        The egress proxy picks the address, so all of a name's must be allowed. One with none here passes.
        """
        name = host.rstrip(".").lower()
        if not _PLAIN_HOST.fullmatch(name):  # The egress proxy might read another host out of it.
            raise forbidden(host)
        try:
            if ":" in name or _ENDS_IN_NUMBER.fullmatch(name):
                found = [name]
            elif name.rpartition(".")[2] == "localhost":
                found = ["127.0.0.1"]
            else:
                async with asyncio.timeout(min(LOOKUP_SECONDS, self._timeout / 2)):
                    found = [each["host"] for each in await self.resolve(host)]
            if all(map(self.permits, found)):
                return
        except OSError:
            return
        except ValueError:  # Programs disagree on what a spelling such as 0177.1 means.
            pass
        raise forbidden(host)

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        """Resolves a name. Concurrent lookups of it are shared, so one that hangs takes only one thread."""
        if not (lookup := self._lookups.get(query := (host, port, family))):
            lookup = self._lookups[query] = asyncio.create_task(self._look_up(*query))
            lookup.add_done_callback(partial(self._forget, query))
        return list(await asyncio.shield(lookup))

    def _forget(self, query: Query, lookup: asyncio.Task[list[ResolveResult]]) -> None:
        del self._lookups[query]
        if not lookup.cancelled():
            lookup.exception()  # All who waited may have left, and asyncio would then log it.

    async def _look_up(self, host: str, port: int, family: socket.AddressFamily) -> list[ResolveResult]:
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(self._timeout):  # aiohttp shields this from the fetch's own
            found = await loop.run_in_executor(
                self._threads, socket.getaddrinfo, host, port, family, socket.SOCK_STREAM
            )
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        return [
            ResolveResult(
                hostname=host, host=str(at[0]), port=int(at[1]), family=kind, proto=proto, flags=flags
            )
            for kind, _, proto, _, at in found
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def forbidden(host: object) -> NotSent:
    advice = "the agent's address is private, loopback or link-local; add its range to network.allow"
    return NotSent(Reason.ADDRESS_NOT_ALLOWED, advice).at(host)
