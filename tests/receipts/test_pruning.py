import asyncio
import json

from a2a_proxy.receipts import pruning
from a2a_proxy.receipts.export import export
from a2a_proxy.receipts.pruning import prune
from a2a_proxy.receipts.recorder import Recorder
from tests.receipts.sample import HOTELS, MONTH, exported, plain, record, verified


async def left(store):
    lines = await exported(store)
    verified(lines)
    return sorted(r["status"] for r in map(json.loads, lines) if r["type"] == "receipt")


async def write_in_turn(store, clock, count):
    recorders = Recorder(store), Recorder(store), Recorder(store)
    for number in range(count):
        clock.now += 1
        await record(recorders[number % 3], [plain(status=number)])


async def test_age_removes_the_oldest_of_every_chain(store, clock):
    await write_in_turn(store, clock, 12)
    assert await prune(store, 4, 100) == 7
    assert await prune(store, 4, 100) == 0
    assert await left(store) == [7, 8, 9, 10, 11]


async def test_the_cap_removes_the_oldest_in_bounded_steps(store, clock, monkeypatch):
    monkeypatch.setattr(pruning, "MAX_PRUNED", 4)
    await write_in_turn(store, clock, 12)
    assert [await prune(store, MONTH, 2) for _ in range(4)] == [4, 4, 2, 0]
    assert await left(store) == [10, 11]


async def test_replicas_that_prune_at_once_keep_the_cap(store, clock):
    await write_in_turn(store, clock, 12)
    assert sum(await asyncio.gather(*(prune(store, MONTH, 8) for _ in range(3)))) == 4
    assert await left(store) == list(range(4, 12))


async def test_a_flood_of_refusals_pushes_out_only_refusals(store, clock):
    recorder = Recorder(store)
    await record(recorder, [plain(status=200)] * 20)
    clock.now += 1
    await record(recorder, [plain(status=401)] * 500, lane="refused")
    assert await prune(store, MONTH, 20) == 498
    assert await left(store) == [200] * 20 + [401] * 2


async def test_a_chain_goes_on_after_it_was_emptied(store, clock):
    recorder = Recorder(store)
    await record(recorder, [plain(status=1)])
    clock.now += 10
    assert await prune(store, 1, 100) == 1
    assert await left(store) == []
    await record(recorder, [plain(status=2)])
    assert await left(store) == [2]


async def test_an_export_verifies_though_writing_and_pruning_overtake_it(store, clock):
    await record(Recorder(store), [plain()] * 50)
    clock.now += 1
    recorder, lines = Recorder(store), []
    await record(recorder, [plain()] * 200)
    async for line in export(store, await store.chains(), [HOTELS], MONTH, 200):
        lines.append(line)
        if len(lines) % 10 == 0:
            await record(recorder, [plain()] * 20)
            await prune(store, MONTH, 200)
    (section,) = verified(lines).sections
    assert 1 < section.first < section.checkpoint.seq == 200
