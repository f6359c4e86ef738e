"""What gives way when the store is full and the archive is down."""

import asyncio
from types import SimpleNamespace

import pytest

from a2a_proxy.archive import progress
from a2a_proxy.archive.pruning import prune
from a2a_proxy.receipts import pruning
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.store.failures import StoreFull
from a2a_proxy.store.keys import archiver
from a2a_proxy.store.lease import lease
from a2a_proxy.wire.refusal import Reason
from tests.receipts.sample import plain, record, retention

URL = "file:///archive"


@pytest.mark.parametrize(("room", "left"), [(40, (20, 20)), (30, (20, 10)), (15, (14, 1))])
async def test_refusals_go_first_and_no_more_goes_than_must(store, monkeypatch, room, left):
    async def counts():
        return tuple(used.receipts for used in map((await store.usage()).get, ("admitted", "refused")))

    async def ping():
        if sum(await counts()) > room:
            raise StoreFull(Reason.STORE_UNAVAILABLE, "full")

    for lane in "admitted", "refused":
        await record(Recorder(store), [plain()] * 20, lane=lane)
    await progress.save(store, URL, {progress.FAILURE: "down"})
    monkeypatch.setattr(store, "ping", ping)
    monkeypatch.setattr(pruning, "STEP", 2)
    config, lost = SimpleNamespace(retention=retention(max_receipts=1), archive=SimpleNamespace(url=URL)), []

    removed = sum([count async for count in prune(store, config, pruning.prune, lost.append)])

    assert (await counts(), removed, sum(lost)) == (left, 40 - sum(left), 40 - sum(left))


async def test_a_lease_rests_after_success_and_is_free_after_a_failure(store):
    key = archiver(URL, "receipts")
    with pytest.raises(OSError):
        async with lease(store, key, 60) as first, lease(store, key) as meanwhile:
            raise OSError
    await asyncio.sleep(0.01)
    async with lease(store, key, 60) as after_failure:
        pass
    async with lease(store, key) as after_success:
        assert (first, meanwhile, after_failure, after_success) == (True, False, True, False)
