"""Describes why a connection failed, for both calls and fetches. No text has an address or a password."""

import os
import socket
import ssl

import aiohttp

CERTIFICATE_KEY = "credentials.tls"  # Each cause that concerns a client certificate names this.
MAY_REFUSE_CERTIFICATE = (
    f"as a server does that wants or refuses a client certificate (see {CERTIFICATE_KEY})"
)
UNREADABLE_CERTIFICATE = f"the files of {CERTIFICATE_KEY} no longer hold a certificate and its key"

# A server sends these alerts in place of finishing its handshake, so it has read no request.
_CERTIFICATE_ALERTS = {
    "ALERT_CERTIFICATE_REQUIRED": "it requires a client certificate",
    "ALERT_UNKNOWN_CA": "it does not trust the authority of the client certificate",
    "ALERT_CERTIFICATE_EXPIRED": "it says that the client certificate has expired",
    "ALERT_CERTIFICATE_REVOKED": "it says that the client certificate is revoked",
    "ALERT_BAD_CERTIFICATE": "it refused the client certificate, or wants one",
    "ALERT_CERTIFICATE_UNKNOWN": "it refused the client certificate",
    "ALERT_UNSUPPORTED_CERTIFICATE": "it refused the client certificate as being of the wrong kind",
}


class Explained(OSError):
    """Its text is the cause."""


def cause(error: BaseException, through_egress: bool = False) -> str:
    if isinstance(error, Explained):
        return str(error)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return refused_by_egress(error.status)
    if through_egress and isinstance(
        error, aiohttp.ClientProxyConnectionError | aiohttp.ClientConnectorDNSError
    ):
        return egress_unreachable(error)
    found = refused_certificate(error) or _cause(error)
    return f"{found}, through the egress proxy of network.proxy" if through_egress else found


def egress_unreachable(error: BaseException) -> str:
    return f"the egress proxy of network.proxy cannot be reached: {_cause(error)}"


def refused_by_egress(status: int) -> str:
    if status in (401, 407):  # tinyproxy answers a wrong login with 401.
        return f"the egress proxy answered HTTP {status}, so it needs a valid login in network.proxy"
    return f"the egress proxy answered HTTP {status} to CONNECT (see its rules, and network.no_proxy)"


def refused_certificate(error: BaseException | None) -> str | None:
    """Returns the cause if a TLS alert about the client certificate is behind the error."""
    refusal = _CERTIFICATE_ALERTS.get(_alert(error))
    return refusal and f"{refusal} (see {CERTIFICATE_KEY})"


def _alert(error: BaseException | None) -> str:
    """Returns OpenSSL's reason without its first word, which is a version. aiohttp wraps the error."""
    while error and not (reason := getattr(error, "reason", None)):
        error = error.__cause__
    return str(reason).partition("_")[2] if error else ""


def _cause(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "it timed out"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "its TLS certificate does not verify (see network.ca_file)"
    if _alert(error) == "ALERT_HANDSHAKE_FAILURE":  # TLS 1.2 has no alert for a missing certificate.
        return f"it ended the TLS handshake, {MAY_REFUSE_CERTIFICATE}"
    if isinstance(error, ssl.SSLError | aiohttp.ClientSSLError) or isinstance(error.__cause__, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, socket.gaierror | aiohttp.ClientConnectorDNSError):
        return "its name does not resolve"
    if isinstance(error, OSError):
        return os.strerror(error.errno).lower() if error.errno else "it cannot be connected to"
    if isinstance(error, aiohttp.ClientResponseError):
        return "its answer is not HTTP, or its headers are too large"
    return "its URL is malformed" if isinstance(error, ValueError) else "the connection broke"
