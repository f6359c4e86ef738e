"""TLS for a listener whose certificate, and whose authorities for clients, change while it runs."""

import logging
import math
import ssl
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, cast

from a2a_proxy.config.listeners import InboundTls, Tls
from a2a_proxy.crypto import pem
from a2a_proxy.server import web
from a2a_proxy.telemetry import logs

LOG_SECONDS = 10  # Anybody can show a bad certificate, so at most one is logged in this time.


class Pems(NamedTuple):
    """What the files of a `tls` section hold, as grpcio reads it."""

    key: bytes
    chain: bytes
    client_cas: bytes | None

    @classmethod
    def read(cls, tls: Tls) -> "Pems":
        ca_file = client_ca_file(tls)
        key, chain = (pem.for_grpc(path.read_bytes()) for path in (tls.key_file, tls.cert_file))
        return cls(key, chain, pem.for_grpc(ca_file.read_bytes()) if ca_file else None)


class _VerifyingSession(ssl.SSLObject):
    """Reports a client's bad certificate, since the event loop just closes the connection."""

    def do_handshake(self) -> None:
        try:
            super().do_handshake()
        except ssl.SSLCertVerificationError as error:
            cast(_VerifyingContext, self.context).refused(error)
            raise


class _VerifyingContext(ssl.SSLContext):
    sslobject_class = _VerifyingSession
    _logged_at = -math.inf

    def refused(self, error: ssl.SSLCertVerificationError) -> None:
        if monotonic() - self._logged_at > LOG_SECONDS:
            self._logged_at = monotonic()
            detail = f"{error.verify_message}; see inbound.tls.client_ca_file"
            logs.log(logging.WARNING, "client certificate refused", detail=detail)


class RenewableContext(ssl.SSLContext):
    """Hands each new connection to a context of the latest files.

    A context cannot forget an authority, and resumes its sessions without verifying their certificates
    again. So a change of the files makes a new context, which knows none of the old sessions.
    """

    _pems: Pems | None = None
    _latest: ssl.SSLContext

    @property
    def client_cas(self) -> bytes | None:
        return self._pems.client_cas if self._pems else None

    def use(self, tls: Tls) -> None:
        if (pems := Pems.read(tls)) == self._pems:
            return
        context = _VerifyingContext(ssl.PROTOCOL_TLS_SERVER)  # It has none of the system's authorities.
        context.load_cert_chain(tls.cert_file, tls.key_file)
        if ca_file := client_ca_file(tls):
            context.load_verify_locations(ca_file)
            context.verify_mode = ssl.CERT_OPTIONAL
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As for grpcio, a chain needs no root.
        self._pems, self._latest = pems, context

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        return self._latest.wrap_bio(*arguments, **options)


def client_ca_file(tls: Tls | None) -> Path | None:
    return tls.client_ca_file if isinstance(tls, InboundTls) else None


def client_certificate(request: web.BaseRequest) -> bytes | None:
    """Returns the certificate that the client showed, as DER. A bad one has already failed the handshake."""
    session: ssl.SSLObject | None = request.get_extra_info("ssl_object") if request.secure else None
    return session.getpeercert(binary_form=True) if session else None
