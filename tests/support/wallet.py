"""A user's wallet."""

import time
from uuid import uuid4

from a2a_proxy.crypto import delegation
from tests.support.names import seed


class Wallet:
    def __init__(self, name="user"):
        self.key = seed(f"{name}'s wallet")
        self.address = delegation.address_of(self.key)

    def delegate(self, did, scope="*", *, limit=None, lasts=3600, nonce=None):
        """A signed delegation, as it travels in metadata. `limit` is written `3.00 USD`."""
        expires, amount = int(time.time() + lasts), tuple(limit.split()) if limit else None
        terms = delegation.Terms(self.address, did, scope, expires, nonce or uuid4().hex, amount)
        return delegation.sign(terms, self.key)
