"""Chooses the egress proxy for a URL, by `network.proxy`. No error here quotes a user name or password."""

import os
import re
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

from a2a_proxy.config.values import Address

if TYPE_CHECKING:
    from yarl import URL

_NAME = re.compile(r"[a-z0-9_*-]+(\.[a-z0-9_*-]+)*")
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")


@dataclass(frozen=True)
class EgressProxy:
    address: Address
    secure: bool  # The connection to the egress proxy itself has TLS.
    login: bytes = field(default=b"", repr=False)  # This is `user:password`.

    @classmethod
    def parse(cls, text: str) -> "EgressProxy":
        """Parses a proxy's URL.

        As with curl, the scheme may be left out. A login may be percent-encoded, and need not be.
        """
        scheme = _SCHEME.match(text)
        kind = scheme[1].lower() if scheme else "http"
        if kind not in ("http", "https"):
            raise ValueError("only an http:// or https:// egress proxy is supported, and no SOCKS")
        login, _, authority = text[scheme.end() if scheme else 0 :].rpartition("@")
        with suppress(ValueError):
            parts = urlsplit(f"//{authority}")
            host, port = parts.hostname or "", parts.port
            is_bare = parts.netloc == authority.rstrip("/") and (scheme or port)
            if is_bare and port != 0 and (":" in host or _NAME.fullmatch(host.rstrip("."))):
                address = Address(host, port or (443 if kind == "https" else 80))
                login += ":" if login and ":" not in login else ""
                return cls(address, kind == "https", unquote_to_bytes(login))
        raise ValueError("expected `env`, or a URL with no path, such as http://user:password@egress:3128")

    @property
    def url(self) -> str:
        return f"{'https' if self.secure else 'http'}://{self.address}"

    @property
    def url_with_login(self) -> str:
        """Returns the URL with its password, for libraries that need that. It must never be shown."""
        return self.url.replace("//", f"//{quote(self.login, safe=':')}@") if self.login else self.url

    @property
    def headers(self) -> dict[str, str]:
        """Returns the headers for the egress proxy itself. They must never go through a tunnel."""
        return {"Proxy-Authorization": f"Basic {b64encode(self.login).decode()}"} if self.login else {}


class Exemption(NamedTuple):
    """An entry of `network.no_proxy` or NO_PROXY. A range holds addresses, and no name is resolved for it."""

    hosts: IPv4Network | IPv6Network | re.Pattern[str]
    port: int = 0  # 0 stands for any.

    @classmethod
    def parse(cls, text: str) -> "Exemption":
        entry = _SCHEME.sub("", text.strip().lower(), count=1).rstrip("/")
        ported = re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", entry)
        host, port = (ported[1], int(ported[2])) if ported else (entry, 0)
        with suppress(ValueError):
            return cls(ip_network(host.replace("[", "").replace("]", ""), strict=False), port)
        name = host.removeprefix("*.").strip(".")
        if not _NAME.fullmatch(name):
            raise ValueError("expected a domain, an address or a CIDR, such as .cluster.local or 10.0.0.0/8")
        pattern = re.escape(name).replace(r"\*", ".*")
        return cls(re.compile(pattern if "*" in name else rf"(.*\.)?{pattern}"), port)

    def covers(self, address: Address) -> bool:
        if self.port not in (0, address.port):
            return False
        if isinstance(self.hosts, re.Pattern):
            return self.hosts.fullmatch(address.host) is not None
        try:
            return ip_address(address.host) in self.hosts
        except ValueError:
            return False


@dataclass(frozen=True)
class Egress:
    """The egress proxy for each scheme, and the hosts that are reached directly all the same."""

    http: EgressProxy | None = None
    https: EgressProxy | None = None
    exempt: tuple[Exemption, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Egress":
        if text.strip().lower() != "env":
            proxy = EgressProxy.parse(text.strip())
            return cls(proxy, proxy)
        exempt = []
        for entry in re.split(r"[\s,;|]+", _variable("no_proxy")[1]):
            with suppress(ValueError):  # Other programs share the variable, and have forms of their own.
                exempt.append(Exemption.parse(entry))
        return cls(_from_environment("http_proxy"), _from_environment("https_proxy"), tuple(exempt))

    def via(self, url: "URL", grpc: bool = False) -> EgressProxy | None:
        """Returns None for a direct connection. gRPC takes either variable, as its own libraries do."""
        proxy = self.https if url.scheme == "https" else self.http
        if grpc:
            proxy = proxy or self.https or self.http
        if not proxy:
            return None
        address = Address((url.raw_host or "").rstrip("."), url.port or 0)
        if address.loopback and not proxy.address.loopback:  # There it would mean another machine.
            return None
        return None if any(each.covers(address) for each in self.exempt) else proxy


def _variable(name: str) -> tuple[str, str]:
    """Returns the spelling that is set, and its value. Lower case wins, as it does for curl and Python."""
    spelling = name if os.environ.get(name, "").strip() else name.upper()
    return spelling, os.environ.get(spelling, "").strip()


def _from_environment(name: str) -> EgressProxy | None:
    spelling, value = _variable(name)
    try:
        return EgressProxy.parse(value) if value else None
    except ValueError as error:
        raise ValueError(f"{spelling}: {str(error).replace('`env`, or ', '')}") from None
