"""Chooses a store by its URL."""

from pathlib import Path

from a2a_proxy.store.base import Store

SQLITE = "sqlite:///"


def open_store(url: str, prefix: str) -> Store:
    """Does no I/O: a store connects when it is first used. Raises `ValueError` for a bad URL."""
    if url.lower().startswith(SQLITE):
        from a2a_proxy.store.sqlite.store import SqliteStore

        return SqliteStore(Path(url[len(SQLITE) :]))

    from a2a_proxy.store.redis.store import RedisStore
    from a2a_proxy.store.redis.url import parse

    return RedisStore(parse(url), prefix)
