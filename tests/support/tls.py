"""A throwaway certificate authority, and a certificate from it for localhost."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from uuid import uuid4

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

_LOCALHOST = [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


class Tls:
    """`ca_file` suits `network.ca_file`, and `config` a listener's `tls`."""

    def __init__(self, directory, names=_LOCALHOST):
        directory = directory / f"tls-{uuid4().hex[:8]}"
        directory.mkdir()
        self.ca_file, self.cert_file, self.key_file = (
            directory / n for n in ("ca.pem", "tls.crt", "tls.key")
        )
        self.config = {"cert_file": str(self.cert_file), "key_file": str(self.key_file)}

        ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
        ca = _certificate("Test CA", ca_key, ca_key, x509.BasicConstraints(True, None), _SIGNS_CERTIFICATES)
        leaf = _certificate("Test server", key, ca_key, x509.SubjectAlternativeName(names))
        self.ca_file.write_bytes(ca.public_bytes(Encoding.PEM))
        self.cert_file.write_bytes(leaf.public_bytes(Encoding.PEM))
        self.key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert_file, self.key_file)
        return context

    def client_context(self):
        return ssl.create_default_context(cafile=self.ca_file)


def _certificate(subject, key, ca_key, *extensions):
    now = datetime.now(UTC)
    builder = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={subject}"))
        .issuer_name(x509.Name.from_rfc4514_string("CN=Test CA"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return builder.sign(ca_key, SHA256())
