"""Parses the options that several commands share."""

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


def web_address(text: str, option: str, scheme: str) -> str:
    """`scheme` is for a URL that is typed without one, unless that is of this machine."""
    from a2a_proxy.config import parse

    if "://" not in (text := text.strip()):
        is_local = re.match(r"(localhost|127(\.[0-9]+){3})([:/]|$)", text, re.IGNORECASE)
        text = f"{'http' if is_local else scheme}://{text}"
    with blame(option):
        return parse.url(text)


def wallet_address(user: str) -> str:
    from a2a_proxy.crypto.delegation import checksummed

    with blame("--user"):
        if not re.fullmatch(r"0[xX][0-9a-fA-F]{40}", user.strip()):  # not quoted: it may be the wallet's key
            raise ValueError("expected a wallet's address, 0x and 40 hex digits")
        return checksummed("0x" + user.strip()[2:])
