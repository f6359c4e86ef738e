"""The sections that say where the proxy listens, and which load balancers it trusts."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Self

from pydantic import model_validator

from a2a_proxy.config import parse
from a2a_proxy.config.files import check_certificate
from a2a_proxy.config.kinds import (
    BaseUrl,
    CaFile,
    Cidr,
    File,
    Listen,
    Many,
    OrEmpty,
    Section,
    TokenFile,
    key,
    parsed,
)
from a2a_proxy.config.origins import origin
from a2a_proxy.crypto import pem


class Tls(Section):
    cert_file: File = key("The certificate chain, as PEM.")
    key_file: File = key("The certificate's key, as unencrypted PEM.")

    @model_validator(mode="after")
    def _loads(self) -> Self:
        check_certificate(self.cert_file, self.key_file)
        return self

    @property
    def certificate_files(self) -> list[Path]:
        return [self.cert_file]

    def check_for_grpc(self) -> None:
        """Raises ValueError if grpcio cannot load the files. It would silently keep the old ones."""
        for path in self.certificate_files:
            if not pem.has_plain_certificates(path.read_bytes()):
                raise ValueError(f"gRPC cannot read {path}; write its certificates as BEGIN CERTIFICATE")
        if pem.has_unusual_key(self.cert_file.read_bytes()):
            raise ValueError(f"gRPC cannot use the key of {self.cert_file}; use one of RSA, P-256 or P-384")


class InboundTls(Tls):
    client_ca_file: CaFile | None = key(
        "Certificate authorities for client certificates, as PEM. HTTP then asks callers for a certificate, "
        "and gRPC requires one.",
        None,
    )

    @property
    def certificate_files(self) -> list[Path]:
        return [path for path in (self.cert_file, self.client_ca_file) if path]


class _Http(Section):
    listen: Listen = key("The host and port to listen on.")
    public_url: BaseUrl = key(
        "The URL that clients use. Default: `http://LISTEN`, or https with `tls`.", None
    )
    tls: Annotated[Tls | None, OrEmpty] = key("Turns on TLS.", None)

    @model_validator(mode="after")
    def _default_url(self) -> Self:
        self._fill(public_url=self.public_url or f"{'https' if self.tls else 'http'}://{self.listen}")
        return self


class Listener(_Http):
    grpc_listen: Listen | None = key("The host and port for gRPC. Needs the `grpc` extra.", None)
    grpc_public_address: Annotated[str, parsed(lambda text: str(parse.address(text)))] | None = key(
        "The host and port that gRPC clients use. Default: `grpc_listen`.", None
    )

    @model_validator(mode="after")
    def _default_address(self) -> Self:
        if self.grpc_listen:
            self._fill(grpc_public_address=self.grpc_public_address or str(self.grpc_listen))
        return self

    @model_validator(mode="after")
    def _tls_suits_grpc(self) -> Self:
        if self.grpc_listen and self.tls:
            self.tls.check_for_grpc()
        return self


class Inbound(Listener):
    tls: Annotated[InboundTls | None, OrEmpty] = key("Turns on TLS.", None)
    trusted_proxies: Many[Cidr] | None = key(
        "CIDRs of the load balancers whose forwarding headers reach the agent. If unset, any caller may "
        "send `X-Forwarded-Proto`, `-Host` and the like, but not a client address.",
        None,
    )
    forwarded_client_cert: bool = key(
        "Accept `X-Forwarded-Client-Cert` from `trusted_proxies` as the caller's certificate.", False
    )

    def trusts(self, address: str) -> bool:
        """Says whether an IP address is one of `trusted_proxies`."""
        if not self.trusted_proxies:
            return False
        try:
            ip = ip_address(address)
        except ValueError:
            return False
        return any(ip in network for network in self.trusted_proxies)


class Admin(_Http):
    token_file: TokenFile | None = key(
        "A file with the token for the admin API. Without one, a listener that is not on loopback serves "
        "only health checks and metrics.",
        None,
    )


class Cors(Section):
    origins: Many[Annotated[str, parsed(origin)]] = key(
        "The allowed origins. `*` allows all, but without cookies."
    )
