"""The JWT with which an OAuth2 client proves its key (RFC 7523). joserfc is imported on first use."""

import json
import secrets
import time
import warnings
from typing import Any, NamedTuple

from a2a_proxy.crypto.encoding import b64

LIFE_SECONDS = 120
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512")

_BY_CURVE = {"P-256": "ES256", "P-384": "ES384", "P-521": "ES512"}


class ClientKey(NamedTuple):
    """What the config says of the key. Each part but the first may be empty."""

    private_key: str  # PEM, or a JWK
    key_id: str
    certificate: str  # PEM
    algorithm: str

    def assertion(self, client_id: str, audience: str) -> str:
        """Raises ValueError with the cause, which never quotes the key."""
        from joserfc import jwt
        from joserfc.errors import JoseError

        key = _imported(self.private_key)
        algorithm = self.algorithm or key.get("alg") or _BY_CURVE.get(key.get("crv"), "RS256")
        header = {"alg": algorithm, **(_thumbprints(self.certificate, key) if self.certificate else {})}
        if key_id := self.key_id or key.kid:
            header["kid"] = key_id
        now = int(time.time())
        times = {"iat": now, "nbf": now, "exp": now + LIFE_SECONDS}
        claims = {"iss": client_id, "sub": client_id, "aud": audience, "jti": secrets.token_hex(16), **times}
        try:
            return jwt.encode(header, claims, key, ALGORITHMS)
        except (JoseError, ValueError):
            raise ValueError(f"the key of private_key_file cannot sign with {algorithm}") from None


def _imported(text: str) -> Any:
    from joserfc import jwk
    from joserfc.errors import JoseError, SecurityWarning

    try:
        with warnings.catch_warnings(action="ignore", category=SecurityWarning):  # PEM says its own type.
            key = jwk.import_key(json.loads(text) if text.startswith("{") else text)
        if key.key_type in ("RSA", "EC") and key.is_private:
            return key
    except (JoseError, ValueError, TypeError):
        pass
    raise ValueError("private_key_file must hold an RSA or EC private key, as unencrypted PEM or as a JWK")


def _thumbprints(pem: str, key: Any) -> dict[str, str]:
    """Returns the certificate's thumbprints. Microsoft Entra finds a key by either of these."""
    from cryptography import x509
    from cryptography.hazmat.primitives.hashes import SHA1, SHA256

    try:
        certificate = x509.load_pem_x509_certificate(pem.encode())
    except ValueError:
        raise ValueError("cert_file must hold a PEM certificate") from None
    if certificate.public_key() != key.public_key:
        raise ValueError("cert_file is not the certificate of the key in private_key_file")
    return {"x5t": b64(certificate.fingerprint(SHA1())), "x5t#S256": b64(certificate.fingerprint(SHA256()))}
