"""Determines a connection's client address, and which of its forwarding headers to trust."""

import logging
from ipaddress import ip_address

from a2a_proxy.config.listeners import Inbound
from a2a_proxy.pipeline.context import Remote
from a2a_proxy.telemetry import logs
from a2a_proxy.wire import forwarding
from a2a_proxy.wire.forwarding import Claim
from a2a_proxy.wire.traffic import Headers

UNKNOWN = "unknown"  # in place of an address

# Istio's sidecar connects from these, and itself removes a certificate that a caller claims.
_ISTIO_SIDECAR = ("127.0.0.6", "::6")


class Clients:
    def __init__(self) -> None:
        self._has_warned = False

    def identify(
        self, inbound: Inbound | None, headers: Headers, address: str, certificate: bytes | None
    ) -> Remote:
        """Rewrites the request's forwarding headers. `inbound` is None on the outbound listener."""
        client = Remote(address, inbound is not None and inbound.trusts(address), certificate)
        if not forwarding.has_any(headers):
            return client
        if inbound is None:  # A peer learns no address of this network.
            is_local = address != UNKNOWN and ip_address(address).is_loopback
            forwarding.rewrite(headers, Claim.URL, address if is_local else None)
        elif inbound.trusted_proxies is not None:
            forwarding.rewrite(headers, Claim.ALL if client.is_trusted_proxy else Claim.NONE, address)
        else:
            believed = Claim.URL | Claim.MESH_CERTIFICATE if address in _ISTIO_SIDECAR else Claim.URL
            if doubted := forwarding.rewrite(headers, believed, address):
                self._warn(address, doubted[0])
        return client

    def _warn(self, address: str, header: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            detail = "if that address is your balancer's or your mesh's, list it in inbound.trusted_proxies"
            logs.log(
                logging.WARNING, "header not believed", header=header[:64], address=address, detail=detail
            )
