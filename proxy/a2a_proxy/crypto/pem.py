"""Prepares PEM files for grpcio, which reads fewer forms than OpenSSL. cryptography loads on first use."""

import re
from codecs import BOM_UTF8
from contextlib import suppress

_CERTIFICATE = re.compile(rb"^-----BEGIN (X509 )?CERTIFICATE-----", re.MULTILINE)
_CURVES = ("secp256r1", "secp384r1", "secp521r1")


def for_grpc(pem: bytes) -> bytes:
    """Drops every byte order mark, since files that were joined may each have had one."""
    return pem.replace(BOM_UTF8, b"")


def has_plain_certificates(pem: bytes) -> bool:
    """Tells whether there are certificates, and none in OpenSSL's own form with trust settings."""
    return bool(_CERTIFICATE.search(for_grpc(pem))) and b"BEGIN TRUSTED CERTIFICATE" not in pem


def has_unusual_key(chain: bytes) -> bool:
    """Tells whether the first certificate is known to have a type of key that grpcio cannot load."""
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
    from cryptography.x509 import PublicKeyAlgorithmOID as Type

    with suppress(ValueError):  # cryptography is stricter about a certificate's form than grpcio is.
        certificate = x509.load_pem_x509_certificate(for_grpc(chain))
        try:
            key = certificate.public_key()
        except UnsupportedAlgorithm:
            return True
        if isinstance(key, EllipticCurvePublicKey):
            return key.curve.name not in _CURVES
        return certificate.public_key_algorithm_oid not in (Type.RSAES_PKCS1_v1_5, Type.ED25519)
    return False
