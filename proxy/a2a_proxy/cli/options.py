"""Reading the options that `delegate` and `explain` share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from a2a_proxy.cli.common import fail


@contextmanager
def blame(option: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        fail(f"{option}: {error}", 2)


def wallet_address(user: str) -> str:
    from a2a_proxy.crypto.delegation import checksummed

    with blame("--user"):
        if not re.fullmatch(r"0[xX][0-9a-fA-F]{40}", user.strip()):  # not quoted: it may be the wallet's key
            raise ValueError("expected a wallet's address, 0x and 40 hex digits")
        return checksummed("0x" + user.strip()[2:])
