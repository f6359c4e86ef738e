"""Chooses a store by its URL."""

from pathlib import Path

from a2a_proxy.store.base import Store
from a2a_proxy.store.failures import unavailable

SQLITE = "sqlite:///"


def open_store(url: str, prefix: str) -> Store:
    """Does no I/O: a store connects when it is first used. Raises a `Refusal` for a bad URL."""
    if url.lower().startswith(SQLITE):
        from a2a_proxy.store.sqlite.store import SqliteStore

        return SqliteStore(Path(url[len(SQLITE) :]))

    from a2a_proxy.store.redis.store import RedisStore
    from a2a_proxy.store.redis.url import parse

    try:
        return RedisStore(parse(url), prefix)
    except ValueError as error:
        raise unavailable(f"its URL is not valid: {error}") from None
