"""Applies `retention` to a store that has an archive: a receipt goes only once it is archived.

There is one exception. While the archive fails, receipts that it lacks go if the store would otherwise fill.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from a2a_proxy.archive import progress
from a2a_proxy.config.models import Config, Retention
from a2a_proxy.receipts import pruning
from a2a_proxy.store.base import LONGEST_TTL, Place, Store
from a2a_proxy.store.failures import StoreFull


async def prune(
    store: Store, config: Config, job: pruning.Job, on_loss: Callable[[int], None]
) -> AsyncIterator[int]:
    """Yields the count of each step of a job of `receipts.pruning`, with or without an archive."""
    retention = config.retention
    if not config.archive:
        async for removed in job(store, retention, list):
            yield removed
        return
    done = await progress.load(store, config.archive.url)

    def only_archived(due: list[Place]) -> list[Place]:
        return [place for place in due if done.has(place)]

    def even_unarchived(due: list[Place]) -> list[Place]:
        if lost := len(due) - len(only_archived(due)):
            on_loss(lost)
        return due

    async for removed in job(store, retention, only_archived):
        yield removed
    if done.failure and retention.max_bytes:
        async for removed in job(store, _only_max_bytes(retention), even_unarchived):
            yield removed
    if done.failure and await _is_full(store):
        async for removed in job(store, retention, even_unarchived):
            yield removed
            if not await _is_full(store):
                break


async def prune_now(store: Store, config: Config, on_loss: Callable[[int], None]) -> int:
    """Removes all that is due, whichever release wrote it, and returns the count."""
    removed = 0
    for job in pruning.prune, pruning.complete_index, pruning.prune:  # The first makes room to index.
        removed += sum([count async for count in prune(store, config, job, on_loss)])
    return removed


def _only_max_bytes(retention: Retention) -> Retention:
    return retention.model_copy(update={"receipts": LONGEST_TTL, "max_receipts": pruning.UNLIMITED})


async def _is_full(store: Store) -> bool:
    with suppress(StoreFull):
        await store.ping()
        return False
    return True
