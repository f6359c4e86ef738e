"""Fetches a did:web's document."""

from functools import partial
from time import monotonic
from typing import Any

from yarl import URL

from a2a_proxy.config.values import Address
from a2a_proxy.crypto.did import web_url
from a2a_proxy.directory.client import Client, FetchError

MAX_BYTES = 64 * 1024


async def fetch_document(client: Client, did: str, timeout: float, for_stranger: bool) -> Any:
    """Raises ValueError, FetchError, or Refusal for an address that is not allowed.

    A loopback host that gives no answer over TLS is asked over plain HTTP, since nobody is on the way there.
    That is not done for a stranger's DID with a path, which could name any route of a local server.
    """
    fetch = partial(client.json, trusted=False, limit=MAX_BYTES, for_stranger=for_stranger)
    url, deadline = URL(web_url(did)), monotonic() + timeout
    try:
        return await fetch(url, timeout=timeout)
    except FetchError as error:
        is_local, has_path = Address(url.host or "", 0).loopback, did.count(":") > 2
        if error.status or not is_local or (for_stranger and has_path) or monotonic() >= deadline:
            raise
        cause = str(error)
    try:
        return await fetch(url.with_scheme("http"), timeout=deadline - monotonic())
    except FetchError as error:
        raise FetchError(cause if str(error) == cause else f"{cause}. Over plain HTTP, {error}") from None
