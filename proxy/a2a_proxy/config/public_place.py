"""Derives an agent's did:web and its proxy's listen address from the agent's public URL."""

from typing import NamedTuple

from yarl import URL

from a2a_proxy.config import parse
from a2a_proxy.config.values import Address
from a2a_proxy.crypto.did import web_url


class PublicPlace(NamedTuple):
    origin: URL
    path: str  # It is empty, or starts with a slash.

    @classmethod
    def parse(cls, text: str) -> "PublicPlace":
        """Raises ValueError."""
        url = URL(parse.base_url(text))
        if ":" in (url.host or ""):
            raise ValueError("a did:web cannot name an IPv6 address; use a host name, or localhost")
        place = cls(url.origin().with_host(parse.host(url.raw_host or "")), parse.path(url.path))
        if url.scheme == "http" and not place.address.loopback:
            raise ValueError("a did:web is fetched over TLS, so only a loopback URL may start with http://")
        if place.address.wildcard:
            raise ValueError(f"nobody can connect to {url.host}; give the host that partners use")
        web_url(place.did)
        return place

    def __str__(self) -> str:
        return f"{self.origin}{self.path}"

    @property
    def address(self) -> Address:
        return Address(self.origin.raw_host or "", self.origin.port or 0)

    @property
    def did(self) -> str:
        port = "" if self.origin.is_default_port() else f"%3A{self.origin.port}"
        return f"did:web:{self.origin.raw_host}{port}{self.path.replace('/', ':')}"

    def listen(self, has_tls: bool) -> Address | None:
        """Returns the address that serves the URL, or None if another server must end its TLS."""
        host, port = self.address
        if self.origin.scheme == "https" and not has_tls:
            return None
        return Address(host.replace("localhost", "127.0.0.1") if self.address.loopback else "0.0.0.0", port)

    def spare_ports(self) -> tuple[int, ...]:
        """Returns five ports that a proxy at another URL of this machine will not pick before this one runs.

        They lie above the ports that people choose, and below those that the kernel gives to clients.
        """
        first = 10_000 + self.address.port % 4_399 * 5
        return tuple(range(first, first + 5))
