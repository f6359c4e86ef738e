"""Opens the config's store for a command."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from a2a_proxy.archive.bucket import Bucket
    from a2a_proxy.config.models import Config
    from a2a_proxy.incidents.trail import Trail
    from a2a_proxy.store.base import Store

T = TypeVar("T")


def with_store(config: "Config", work: Callable[["Store"], Awaitable[T]]) -> T:
    import asyncio

    from a2a_proxy.store.connect import open_store

    async def run() -> T:
        store = open_store(config.store, config.store_prefix)
        try:
            return await work(store)
        finally:
            await store.close()

    return asyncio.run(run())


def archive_of(config: "Config", left_out: bool = False) -> "Bucket | None":
    from a2a_proxy.archive.connect import open_bucket

    return open_bucket(config.archive, config.network) if config.archive and not left_out else None


async def archive_to_read(store: "Store", config: "Config", left_out: bool) -> "Bucket | None":
    """Raises ArchiveError for an archive that is gone, which would otherwise read as an empty one."""
    from a2a_proxy.archive import presence, progress

    if (bucket := archive_of(config, left_out)) and config.archive:
        await presence.require(bucket, await progress.load(store, config.archive.url))
    return bucket


def with_trail(config: "Config", change: Callable[["Store", "Trail"], Awaitable[T]]) -> T:
    """For a command that changes whom the proxies trust."""
    from a2a_proxy.incidents.trail import Trail
    from a2a_proxy.receipts.recorder import Recorder
    from a2a_proxy.store import clock

    async def work(store: "Store") -> T:
        await clock.of(store).load(store)
        return await change(store, Trail.of_operator(Recorder(store), config, "command"))

    return with_store(config, work)
