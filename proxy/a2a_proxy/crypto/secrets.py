"""An agent's secrets. They are derived from its first key, and survive the rotation of that key."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field

from a2a_proxy.crypto import sealing
from a2a_proxy.crypto.keys import Key

# The secrets for these purposes are derived from the key itself, so the store must keep each of them.
# Any other is derived from the root. Do not add to this list, since copies in a store would lack the entry.
_ROOT = "root"
_KEPT = (
    _ROOT,
    "scope",
    "user",
    "page token",
    "handle",
    "consent page",
    "consent request",
    "consent request id",
)
_ENCRYPTION = "kept secrets"


@dataclass(frozen=True, slots=True)
class Secrets:
    """None of them shows the key that they came from, or can sign as it."""

    _kept: Mapping[str, bytes] = field(repr=False)

    @classmethod
    def of(cls, key: Key) -> "Secrets":
        return cls({purpose: key.derive(purpose) for purpose in _KEPT})

    @classmethod
    def unsealed(cls, key: Key, text: str) -> "Secrets | None":
        """Returns None for text that was not sealed for this key."""
        kept = sealing.unseal(key.derive(_ENCRYPTION), text)
        return cls({purpose: bytes.fromhex(kept[purpose]) for purpose in _KEPT}) if kept else None

    def sealed(self, key: Key) -> str:
        return sealing.seal(key.derive(_ENCRYPTION), {name: each.hex() for name, each in self._kept.items()})

    def derive(self, purpose: str) -> bytes:
        """Returns the 32 bytes for one purpose."""
        return self._kept.get(purpose) or hmac.digest(self._kept[_ROOT], purpose.encode(), "sha256")
