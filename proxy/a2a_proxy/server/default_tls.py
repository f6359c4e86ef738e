"""Keeps the system's certificate authorities out of aiohttp's default TLS contexts until a plugin needs them.

aiohttp reads them twice as it is imported, which takes 2 MB and a tenth of the start. The proxy uses neither
context, since `directory.client` gives each connection its own. A context that lacks them trusts less.
"""

import os
from functools import cache
from importlib import import_module

_AUTHORITIES = "SSL_CERT_FILE"  # OpenSSL reads this each time that it loads them.


def import_aiohttp() -> None:
    """Imports aiohttp without loading the system's certificate authorities.

    It changes the environment for a moment, so it comes before the server starts a thread.
    """
    usual = os.environ.get(_AUTHORITIES)
    os.environ[_AUTHORITIES] = os.devnull
    try:
        import_module("aiohttp")
    finally:
        if usual is None:
            del os.environ[_AUTHORITIES]
        else:
            os.environ[_AUTHORITIES] = usual


@cache
def load_authorities() -> None:
    """Lets a plugin make requests with aiohttp, as it would in any other program."""
    import_module("aiohttp.connector")._SSL_CONTEXT_VERIFIED.load_default_certs()
