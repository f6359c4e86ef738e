"""Applies `retention` to a store that has an archive. A receipt is removed only once it is archived.

There is one exception. While the archive fails, receipts that it lacks go if the store would otherwise fill.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from a2a_proxy.archive import progress
from a2a_proxy.config.models import Config, Retention
from a2a_proxy.receipts import pruning
from a2a_proxy.store.base import LANES, LONGEST_TTL, Lane, Place, Store
from a2a_proxy.store.failures import StoreFull


async def prune(
    store: Store, config: Config, job: pruning.Job, on_loss: Callable[[int], None]
) -> AsyncIterator[int]:
    """Yields the count of each step of a job of `receipts.pruning`, with or without an archive."""
    retention = config.retention
    if not config.archive:
        async for removed in job(store, retention, pruning.everything):
            yield removed
        return
    done = await progress.load(store, config.archive.url)

    def sparing(*lanes: Lane) -> pruning.Choice:
        """Keeps what the archive lacks of these lanes."""

        def choose(lane: Lane, due: list[Place]) -> list[Place]:
            archived = [place for place in due if done.has(place)]
            if lane in lanes:
                return archived
            if lost := len(due) - len(archived):
                on_loss(lost)
            return due

        return choose

    async for removed in job(store, retention, sparing(*LANES)):
        yield removed
    if not done.failure:
        return
    if retention.max_bytes:
        async for removed in job(store, _only_max_bytes(retention), sparing()):
            yield removed
    for choose in sparing("admitted"), sparing():  # Anybody can cause a refusal, so those go first.
        steps = job(store, retention, choose)
        while await _is_full(store) and (count := await anext(steps, None)) is not None:
            yield count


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
