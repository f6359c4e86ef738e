"""Opens gRPC channels to agents, and keeps them between calls."""

import asyncio
import ssl
from pathlib import Path

import grpc
from cachetools import LRUCache
from grpc import ChannelConnectivity
from grpc.aio import Channel

from a2a_proxy.config.models import Limits
from a2a_proxy.config.values import Address
from a2a_proxy.crypto import pem
from a2a_proxy.directory import causes
from a2a_proxy.directory.client import MAX_HEADER, Client
from a2a_proxy.server.upstream import failures
from a2a_proxy.server.upstream.dialer import Dialer, Origin
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.key_pair import KeyPair

MAX_CHANNELS = 256

_NO_CONNECTION = "its gRPC port cannot be connected to"


class _ChannelFailed(ConnectionError):
    """grpcio does not say why."""


class ChannelPool:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._dialer = Dialer(client)
        self._open: LRUCache[tuple[object, ...], Channel] = LRUCache(MAX_CHANNELS)

    async def ready(self, to: Interface, key_pair: KeyPair | None, limits: Limits) -> Channel:
        """A call is made only on a channel that is ready, so that a failure to connect is known as one."""
        key = to.upstream, to.address, to.trusted, to.direct, key_pair, limits.reply
        try:
            async with asyncio.timeout(limits.connect) as timeout:
                if (channel := self._open.get(key)) is None:
                    channel = self._open.setdefault(key, await self._new(self._origin(to, key_pair), limits))
                while (state := channel.get_state(try_to_connect=True)) is not ChannelConnectivity.READY:
                    if state in (ChannelConnectivity.TRANSIENT_FAILURE, ChannelConnectivity.SHUTDOWN):
                        raise _ChannelFailed
                    await channel.wait_for_state_change(state)
                return channel
        except _ChannelFailed:
            self._open.pop(key, None)  # A new one tries at once, where this one would back off.
            why = await self._diagnosed(self._origin(to, key_pair), timeout.when())
        except (OSError, UnicodeError) as error:
            self._open.pop(key, None)
            why = causes.cause(error, through_egress=bool(self._origin(to, key_pair).egress))
        raise failures.unreachable(f"{_NO_CONNECTION}{why and ': '}{why}")

    async def close(self) -> None:
        while self._open:
            await self._open.popitem()[1].close()

    def _origin(self, to: Interface, key_pair: KeyPair | None) -> Origin:
        url = to.upstream
        egress = None if to.direct else self._client.egress.via(url, grpc=True)
        secure = url.scheme == "https"
        return Origin(url.raw_host or "", url.port or 0, secure, to.trusted, key_pair, egress, to.address)

    async def _new(self, origin: Origin, limits: Limits) -> Channel:
        named = Address(origin.host, origin.port)
        options = {
            "grpc.default_authority": str(named),
            # These two keep the environment's proxies and exemptions out of it.
            "grpc.enable_http_proxy": 0,
            "grpc.address_http_proxy_enabled_addresses": "invalid",
            "grpc.enable_retries": 0,
            "grpc.use_local_subchannel_pool": 1,
            "grpc.max_receive_message_length": min(limits.reply, 2**31 - 1),
            "grpc.max_metadata_size": 2 * MAX_HEADER,
            # With the probe, grpcio would take megabytes of each message that nobody has asked it for.
            "grpc.http2.bdp_probe": 0,
        }
        if egress := origin.egress:
            if egress.secure:
                raise causes.Explained("gRPC cannot use an https:// egress proxy; give network.proxy http://")
            if not origin.trusted:
                await self._client.guard.check_for_egress(origin.host)
            # `grpc.http_proxy` would set these, but goes direct for a host in the environment's no_proxy.
            target, options["grpc.http_connect_server"] = f"dns:///{egress.address}", str(named)
            if egress.headers:
                options["grpc.http_connect_headers"] = "\n".join(map(":".join, egress.headers.items()))
        elif origin.address:
            target = _target([origin.address], origin.port)
        else:
            target = f"dns:///{named}" if origin.trusted else await self._permitted(named)
        if not origin.secure:
            return grpc.aio.insecure_channel(target, list(options.items()))
        options["grpc.ssl_target_name_override"] = named.host
        credentials = grpc.ssl_channel_credentials(_roots(self._client.ca_file), *_pems(origin.key_pair))
        return grpc.aio.secure_channel(target, credentials, list(options.items()))

    async def _permitted(self, named: Address) -> str:
        """Returns the addresses themselves, so that gRPC does not look the name up again."""
        return _target(await self._client.guard.addresses(*named, trusted=False), named.port)

    async def _diagnosed(self, origin: Origin, deadline: float | None) -> str:
        """Returns the cause, if a connection of the same kind shows one. Nothing is sent on it."""
        if not (origin.secure or origin.egress):
            return ""
        try:
            async with asyncio.timeout_at(deadline):
                (await self._dialer.connect(origin, lambda _: None, tunnel=True)).close()
        except OSError as error:
            return causes.cause(error, through_egress=bool(origin.egress))
        if origin.secure:
            return f"it closed the connection after the TLS handshake, {causes.MAY_REFUSE_CERTIFICATE}"
        return "no gRPC server answered through the egress proxy of network.proxy"


def _target(hosts: list[str], port: int) -> str:
    family, chosen = ("ipv4", v4) if (v4 := [host for host in hosts if ":" not in host]) else ("ipv6", hosts)
    return f"{family}:" + ",".join(str(Address(host, port)) for host in chosen)


def _pems(key_pair: KeyPair | None) -> list[bytes]:
    """Returns the key and the chain."""
    try:
        files = (key_pair.key_file, key_pair.cert_file) if key_pair else ()
        return [pem.for_grpc(file.read_bytes()) for file in files]
    except OSError:
        raise causes.Explained(causes.UNREADABLE_CERTIFICATE) from None


def _roots(ca_file: Path | None) -> bytes | None:
    """Returns the system's authorities and `network.ca_file`, as for HTTP."""
    if not ca_file:
        return None
    known = ssl.create_default_context().get_ca_certs(binary_form=True)
    return "".join(map(ssl.DER_cert_to_PEM_cert, known)).encode() + pem.for_grpc(ca_file.read_bytes())
