"""Simulates a company's OpenID Connect provider. The proxy gets its key in a file, so no server runs.

`python -m a2a_proxy.demo.issuer USER AUDIENCE` prints a token. It keeps its key in the current folder, as
issuer.pem, and writes the public half to issuer.json.
"""

import json
import time
from argparse import ArgumentParser
from pathlib import Path

from joserfc import jwt
from joserfc.jwk import ECKey


class Issuer:
    url = "https://login.example"

    def __init__(self, key_file: Path) -> None:
        """Makes the key if the file does not exist."""
        if not key_file.exists():
            key_file.touch(0o600)
            key_file.write_bytes(ECKey.generate_key("P-256").as_pem(private=True))
        self._key = ECKey.import_key(key_file.read_bytes())
        self._key.ensure_kid()

    def jwks(self) -> str:
        return json.dumps({"keys": [self._key.as_dict(private=False)]})

    def token(self, subject: str, audience: str) -> str:
        claims = {"iss": self.url, "sub": subject, "aud": audience, "exp": int(time.time()) + 3600}
        return jwt.encode({"alg": "ES256", "kid": self._key.kid}, claims, self._key)

    def name_of(self, subject: str) -> str:
        """Returns the user's name as in Trust-User."""
        return f"jwt:{self.url}#{subject}"


if __name__ == "__main__":
    parser = ArgumentParser(
        "python -m a2a_proxy.demo.issuer", description="Print a token that lasts an hour."
    )
    parser.add_argument("user", help="its subject, such as ann")
    parser.add_argument("audience", help="whom it is for, as in callers.jwt.audience")
    given = parser.parse_args()
    issuer = Issuer(Path("issuer.pem"))
    Path("issuer.json").write_text(issuer.jwks())
    print(issuer.token(given.user, given.audience))
