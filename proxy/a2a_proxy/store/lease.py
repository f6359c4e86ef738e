"""A lease that lets one process at a time do a job. It only saves work: correctness must not rely on it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from a2a_proxy.store.base import Key, Once, Put, Store
from a2a_proxy.store.failures import StoreFull
from a2a_proxy.wire.refusal import Refusal

SECONDS = 6  # A holder that dies keeps the others out for this long.


@asynccontextmanager
async def lease(store: Store, key: Key, rest: float = 0) -> AsyncIterator[bool]:
    """Yields whether the lease was taken. After a job that ends well, nobody gets it for `rest` seconds.

    A full store can note no lease, and then everybody has it, since the job may be what makes room.
    """

    async def hold(seconds: float) -> None:
        with suppress(Refusal):
            await store.apply([Put(key, "1", seconds)])

    async def renew() -> None:
        while True:
            await asyncio.sleep(SECONDS / 3)
            await hold(SECONDS)

    is_taken = True
    with suppress(StoreFull):
        is_taken = not await store.apply([Once(key, SECONDS)])
    if not is_taken:
        yield False
        return
    renewing = asyncio.create_task(renew())
    try:
        yield True
    except BaseException:
        rest = 0  # Another process may fare better.
        raise
    finally:
        renewing.cancel()
        await hold(rest)
