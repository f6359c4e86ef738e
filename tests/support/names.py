"""The cast. A name always has the same key, so a DID is known before anything runs."""

from hashlib import sha256

from a2a_proxy.crypto.keys import Identity, Key

VERSIONS = ("1.0", "0.3")
HTTP_BINDINGS = ("JSONRPC", "HTTP+JSON")
BINDINGS = (*HTTP_BINDINGS, "GRPC")
HTTP_PAIRS = [(version, binding) for version in VERSIONS for binding in HTTP_BINDINGS]
PAIRS = [(version, binding) for version in VERSIONS for binding in BINDINGS]


def seed(name):
    return sha256(f"test key of {name}".encode()).digest()


def identity(name, did=None):
    key = Key(seed(name))
    return Identity(did or key.did, key)


def did(name):
    return identity(name).did
