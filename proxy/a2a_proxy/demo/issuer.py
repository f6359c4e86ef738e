"""Stands for a company's OpenID Connect provider. The proxy gets its key in a file, so no server runs."""

import json
import time

from joserfc import jwt
from joserfc.jwk import ECKey


class Issuer:
    url = "https://login.example"

    def __init__(self) -> None:
        self._key = ECKey.generate_key("P-256", auto_kid=True)

    def jwks(self) -> str:
        return json.dumps({"keys": [self._key.as_dict(private=False)]})

    def token(self, subject: str, audience: str) -> str:
        claims = {"iss": self.url, "sub": subject, "aud": audience, "exp": int(time.time()) + 3600}
        return jwt.encode({"alg": "ES256", "kid": self._key.kid}, claims, self._key)

    def name_of(self, subject: str) -> str:
        """Returns the user's name as in Trust-User."""
        return f"jwt:{self.url}#{subject}"
