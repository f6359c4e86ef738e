"""Reads the names in a client certificate that TLS has verified. cryptography is imported on first use."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote_to_bytes

from a2a_proxy.wire import caller_names
from a2a_proxy.wire.refusal import quoted

if TYPE_CHECKING:
    from cryptography import x509

MAX_COMMON_NAME = 255


class Holder(NamedTuple):
    name: str  # as in Trust-Caller
    expires: float  # This is in Unix seconds.


def holder(der: bytes) -> Holder:
    """Raises ValueError with the cause if the certificate names nobody."""
    from cryptography import x509

    certificate = x509.load_der_x509_certificate(der)
    return Holder(_name_in(certificate), certificate.not_valid_after_utc.timestamp())


def forwarded_name(element: dict[str, list[str]]) -> str:
    """Returns the caller's name from an element of `X-Forwarded-Client-Cert`."""
    if spiffe_id := _sole_spiffe_id(element.get("uri", ())):
        return spiffe_id
    if pem := element.get("cert") or element.get("chain"):
        from cryptography import x509

        try:
            certificate = x509.load_pem_x509_certificate(unquote_to_bytes(pem[0]))
        except ValueError:
            raise ValueError("its `Cert` or `Chain` is not URL-encoded PEM") from None
        return _name_in(certificate)
    return _by_common_name([name for subject in element.get("subject", ()) for name in _written(subject)])


def _name_in(certificate: "x509.Certificate") -> str:
    from cryptography import x509

    try:
        extensions = [each.value for each in certificate.extensions]
    except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        raise ValueError("its extensions cannot be read") from None
    uris = [
        uri
        for extension in extensions
        if isinstance(extension, x509.SubjectAlternativeName)
        for uri in extension.get_values_for_type(x509.UniformResourceIdentifier)
    ]
    return _sole_spiffe_id(uris) or _by_common_name(_common_names(certificate.subject))


def _sole_spiffe_id(uris: Sequence[str]) -> str | None:
    found = [uri for uri in uris if uri.lower().startswith(caller_names.SPIFFE)]
    if len(found) != 1:
        return None
    if not caller_names.is_spiffe_id(found[0]):  # With `..` or an escape, it could match another's glob.
        raise ValueError(f"{quoted(found[0])} is not a valid SPIFFE id")
    return found[0]


def _by_common_name(names: Sequence[str]) -> str:
    if len(names) != 1 or not 0 < len(names[0]) <= MAX_COMMON_NAME:
        raise ValueError(
            "it needs exactly one spiffe:// URI among its names, or else exactly one common name"
        )
    return caller_names.of_common_name(names[0])


def _common_names(subject: "x509.Name") -> list[str]:
    from cryptography.x509 import NameOID

    return [str(each.value) for each in subject.get_attributes_for_oid(NameOID.COMMON_NAME)]


def _written(subject: str) -> list[str]:
    """Returns the common names in a subject as Envoy writes it, by RFC 4514, or as its manual shows it."""
    from cryptography import x509

    if subject.startswith("/"):
        return [part[3:] for part in re.split(r"/(?=[\w.]+=)", subject) if part.startswith("CN=")]
    # OpenSSL has names for more attributes than RFC 4514 has, such as `emailAddress`. None of them matters.
    others = dict.fromkeys(re.findall(r"\b([A-Za-z][\w-]*+)=", subject), x509.NameOID.PSEUDONYM)
    others.pop("CN", None)
    try:
        return _common_names(x509.Name.from_rfc4514_string(re.sub(r"(?<!\\), +", ",", subject), others))
    except ValueError:
        raise ValueError("its `Subject` is not a distinguished name") from None
