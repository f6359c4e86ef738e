"""Ed25519 keys. libsodium rejects small-order keys and non-canonical signatures."""

import hmac
from collections.abc import Iterable
from dataclasses import dataclass

from nacl import bindings
from nacl.exceptions import BadSignatureError

from a2a_proxy.crypto import did


class Key:
    """A private key."""

    def __init__(self, seed: bytes) -> None:
        self._seed = seed
        self._derived: dict[str, bytes] = {}
        self.public, self._secret = bindings.crypto_sign_seed_keypair(seed)
        self.did = did.from_key(self.public)
        self.multibase = self.did.removeprefix("did:key:")

    @classmethod
    def parse(cls, text: str) -> "Key":
        """Reads a hex seed or an unencrypted PKCS#8 PEM. Raises ValueError, which never quotes the text."""
        try:
            if "-----BEGIN" in text:
                return cls(_pem_seed(text))
            return cls(bytes.fromhex(text.removeprefix("\ufeff").strip().lower().removeprefix("0x")))
        except (ValueError, TypeError):
            raise ValueError(
                "expected an Ed25519 private key, as 64 hex digits or unencrypted PEM "
                "(`a2a-proxy keygen` makes one)"
            ) from None

    def sign(self, message: bytes) -> bytes:
        return bindings.crypto_sign(message, self._secret)[:64]

    def derive(self, purpose: str) -> bytes:
        """Returns a 32-byte secret that ends with this key. `store.keyring` has those that outlive it."""
        if purpose not in self._derived:
            self._derived[purpose] = hmac.digest(self._seed, f"a2a-trust-proxy {purpose}".encode(), "sha256")
        return self._derived[purpose]


@dataclass(frozen=True, slots=True)
class Identity:
    """A DID and the key that speaks for it."""

    did: str
    key: Key
    others: tuple[Key, ...] = ()  # These are published beside it during a rotation, and never sign.

    @property
    def kid(self) -> str:
        return f"{self.did}#{self.key.multibase}"

    @property
    def keys(self) -> tuple[Key, ...]:
        """Returns each key once. The one that signs comes first, since some verifiers read no further."""
        return tuple({key.public: key for key in (self.key, *self.others)}.values())


def verifies(public_keys: Iterable[bytes], message: bytes, signature: bytes) -> bool:
    """Tells whether any of the keys made the signature."""
    if len(signature) != 64:
        return False
    for public in public_keys:
        try:
            bindings.crypto_sign_open(signature + message, public)
        except BadSignatureError:
            continue
        return True
    return False


def _pem_seed(text: str) -> bytes:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        key = load_pem_private_key(text.encode(), password=None)
    except UnsupportedAlgorithm:
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise ValueError("not Ed25519")
    return key.private_bytes_raw()
