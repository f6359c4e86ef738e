"""Every socket that a config asks for."""

import asyncio
import os
from functools import partial
from typing import TYPE_CHECKING, Literal

from a2a_proxy.config.errors import WordedError
from a2a_proxy.config.models import Config
from a2a_proxy.config.values import Address
from a2a_proxy.server.admin import handler as admin
from a2a_proxy.server.listeners import http
from a2a_proxy.server.listeners.sockets import HttpSocket
from a2a_proxy.server.listeners.tls import client_ca_file
from a2a_proxy.server.listeners.waiting import WaitingRoom
from a2a_proxy.server.state import ServerState

if TYPE_CHECKING:
    from a2a_proxy.server.listeners.grpc import BasePorts, GrpcSocket

SIDES: tuple[Literal["inbound"], Literal["outbound"]] = ("inbound", "outbound")


class StartError(WordedError):
    """The proxy cannot start."""


class Listeners:
    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._http: dict[str, HttpSocket] = {}
        self._grpc: dict[str, GrpcSocket] = {}
        self._base_ports: BasePorts | None = None

    async def open(self) -> None:
        """Admin comes last, so that readiness means that calls are taken."""
        state, config = self._state, self._state.runtime.config
        room = WaitingRoom()
        for side in SIDES:
            if not (listener := getattr(config, side)):
                continue
            self._http[side] = HttpSocket(partial(http.handle, state, side), room, state, listener.tls)
            await _listen(self._http[side], listener.listen, f"{side}.listen")
            if address := listener.grpc_listen:
                from a2a_proxy.server.listeners.grpc import BasePorts, GrpcSocket

                self._grpc[side] = GrpcSocket(state, side, listener.tls)
                await _listen(self._grpc[side], address, f"{side}.grpc_listen")
                if side == "outbound" and address.loopback and not listener.tls:
                    self._base_ports = BasePorts(state, address.host)
                    state.runtime.services.open_grpc_port = self._base_ports.open
        if config.admin:
            self._http["admin"] = HttpSocket(
                partial(admin.handle, state), WaitingRoom(), state, config.admin.tls
            )
            await _listen(self._http["admin"], config.admin.listen, "admin.listen")

    def renew_certificates(self, config: Config) -> None:
        for sockets in (self._http, self._grpc):
            for name, socket in sockets.items():
                socket.use(getattr(config, name).tls)

    def refuse_new_callers(self) -> None:
        """The outbound listener stays while there is an inbound one, since calls under way may need it."""
        for side in SIDES:
            if side in self._http:
                self._http[side].refuse_new()
                if side in self._grpc:
                    self._grpc[side].refuse_new()
                return

    async def close(self) -> None:
        closing = [socket.close() for sockets in (self._http, self._grpc) for socket in sockets.values()]
        await asyncio.gather(*closing, *([self._base_ports.close()] if self._base_ports else []))


def fixed(config: Config) -> dict[str, object]:
    """Returns the settings that only a restart can change."""
    settings: dict[str, object] = {
        "store": config.store,
        "store_prefix": config.store_prefix,
        "traces": config.traces,
        "archive.url": config.archive and config.archive.location,
    }
    for name in (*SIDES, "admin"):
        listener = getattr(config, name)
        for key in ("listen", "grpc_listen"):
            settings[f"{name}.{key}"] = getattr(listener, key, None)
        settings[f"{name}.tls"] = bool(listener and listener.tls)
    inbound = config.inbound  # Whether a gRPC port asks for certificates is settled when it opens.
    settings["inbound.tls.client_ca_file"] = bool(
        inbound and inbound.grpc_listen and client_ca_file(inbound.tls)
    )
    return settings


async def _listen(socket: "HttpSocket | GrpcSocket", address: Address, key: str) -> None:
    try:
        await socket.listen(address)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise StartError(f"{key}: cannot listen on {address}: {cause}") from None
