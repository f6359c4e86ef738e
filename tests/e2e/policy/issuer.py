"""An OpenID Connect issuer. It writes tokens itself, so that it can write bad ones too."""

import json
import time

from aiohttp import web
from joserfc import jwk, jws

from a2a_proxy.crypto.encoding import b64
from tests.support.service import HttpService

KINDS = {
    "RS256": ("RSA", 2048),
    "PS256": ("RSA", 2048),
    "ES256": ("EC", "P-256"),
    "EdDSA": ("OKP", "Ed25519"),
}


def new_key(algorithm="ES256"):
    return jwk.generate_key(*KINDS[algorithm], {"alg": algorithm}, auto_kid=True)


def unsigned(header, claims):
    return ".".join(b64(json.dumps(part).encode()) for part in (header, claims))


class Issuer(HttpService):
    """`keys` are published, and the first signs. `fetched` lists the paths that were asked for."""

    def __init__(self):
        super().__init__()
        self.keys, self.fetched, self.name = [new_key()], [], self.url
        self.settings = {"issuer": self.url, "audience": "hotels", "scopes": ["rooms"]}

    def claims(self, **changes):
        """A claim that is None is left out."""
        usual = {"iss": self.url, "aud": "hotels", "sub": "ann", "scope": "rooms", "exp": time.time() + 600}
        return {name: value for name, value in (usual | changes).items() if value is not None}

    def token(self, key=None, header=None, **changes):
        key = key or self.keys[0]
        header = {"alg": key["alg"], "kid": key.kid, **(header or {})}
        registry = jws.JWSRegistry(algorithms=[key["alg"]], strict_check_header=False)
        header = {name: value for name, value in header.items() if value is not None}
        return jws.serialize_compact(header, json.dumps(self.claims(**changes)), key, registry=registry)

    async def handle(self, request):
        self.fetched.append(request.path)
        if request.path == "/keys":
            return web.json_response({"keys": [key.as_dict(private=False) for key in self.keys]})
        return web.json_response({"issuer": self.name, "jwks_uri": f"{self.url}/keys"})
