import random
import time
from unittest.mock import AsyncMock

import pytest

from a2a_proxy.receipts import query, tail
from a2a_proxy.receipts.query import Filter, page
from a2a_proxy.receipts.recorder import Recorder
from tests.receipts.sample import plain, record

USER = "0x123FD556517bf3eA46dF7833308cCeB2BC3b093C"


async def pages(store, wanted, limit, **order):
    found = [await page(store, wanted, limit, None, **order)]
    while found[-1].cursor:
        found.append(await page(store, wanted, limit, found[-1].cursor, **order))
    return [each.items for each in found]


def place(receipt):
    return receipt["at"], receipt["chain"], receipt["seq"]


@pytest.mark.parametrize("limit", [1, 7, 1000])
@pytest.mark.parametrize(("newest_first", "is_indexed"), [(True, None), (False, True), (False, False)])
async def test_pages_hold_every_receipt_once_in_order(
    store, clock, monkeypatch, limit, newest_first, is_indexed
):
    if is_indexed is not None:
        monkeypatch.setattr(store, "is_indexed", AsyncMock(return_value=is_indexed))
    dice, recorders, written = random.Random(1), [Recorder(store) for _ in range(4)], []
    for _ in range(30):
        clock.now += dice.choice([0, 0, 1])
        batch = [
            plain(message=f"m{len(written) + n}", task=dice.choice("ab")) for n in range(dice.randint(1, 9))
        ]
        await record(dice.choice(recorders), batch)
        written += batch
    for wanted, tasks in (Filter(), "ab"), (Filter(task="a"), "a"):
        items = [
            item for items in await pages(store, wanted, limit, newest_first=newest_first) for item in items
        ]
        assert items == sorted(items, key=place, reverse=newest_first)
        assert sorted(i["message"] for i in items) == sorted(
            r["message"] for r in written if r["task"] in tasks
        )


async def test_each_filter_selects(store, clock):
    recorder = Recorder(store)
    for receipt in (
        plain(message="a", caller="did:key:a", task="t1", context="c1"),
        plain(message="b", agent="cars", user=USER, task="t2", context="c1"),
        plain(message="c", outcome="REPLAYED", task="c1"),
    ):
        await record(recorder, [receipt])
        clock.now += 60
    for params, expected in [
        ({}, "cba"),
        ({"caller": " did:key:a ", "task": ""}, "a"),
        ({"agent": "cars"}, "b"),
        ({"user": USER.upper()}, "b"),
        ({"task": "t1"}, "a"),
        ({"context": "c1"}, "ba"),
        ({"task": "t1", "context": "c2"}, ""),
        ({"outcome": "answered"}, "ba"),
        ({"outcome": "refused"}, "c"),
        ({"outcome": "REPLAYED"}, "c"),
        ({"since": "2026-01-01T00:01:00Z"}, "cb"),
        ({"until": "2026-01-01 00:01"}, "ba"),
        ({"since": "2026-01-01T01:01+01:00", "until": "2026-01-01t00:01z", "context": "c1"}, "b"),
        ({"since": "2027-01-01"}, ""),
    ]:
        found = await page(store, Filter.parse(params), 10, None)
        assert "".join(item["message"] for item in found.items) == expected, params


async def test_an_id_is_trimmed_only_if_no_receipt_has_it_as_it_is(store):
    await record(Recorder(store), [plain(task="a"), plain(task="a ")])
    for typed, meant in ("a", "a"), ("a ", "a "), (" a\n", "a"):
        found = await page(store, Filter.parse({"task": typed}), 10)
        assert [item["task"] for item in found.items] == [meant]


async def test_a_rare_match_takes_several_bounded_calls_unless_it_is_indexed(store, monkeypatch):
    monkeypatch.setattr(query, "MAX_SCANNED", 40)
    await record(Recorder(store), [plain(caller="rare", task="rare")] + [plain(task="t")] * 100)
    assert [len(items) for items in await pages(store, Filter(caller="rare"), 10)] == [0, 0, 1]
    assert [len(items) for items in await pages(store, Filter(task="rare"), 10)] == [1]


@pytest.mark.parametrize("is_indexed", [True, False])
async def test_arrivals_miss_nothing_and_repeat_nothing(store, monkeypatch, is_indexed):
    monkeypatch.setattr(tail, "MAX_LIMIT", 3)
    monkeypatch.setattr(store, "is_indexed", AsyncMock(return_value=is_indexed))
    found, recorder = [], Recorder(store)
    await record(recorder, [plain(status=-1)])
    following = tail.Tail(store, Filter())
    await following.skip_stored()
    for start, writer in (0, recorder), (7, Recorder(store)), (14, recorder):
        await record(writer, [plain(status=start + n) for n in range(7)])
        while more := await following.arrivals():
            found += more
    assert [receipt["status"] for receipt in found] == list(range(21))


async def test_arrivals_include_those_of_a_replica_whose_clock_lags(store, clock):
    await store.build_index()
    following = tail.Tail(store, Filter())
    clock.now += 1
    await record(Recorder(store), [plain(task="prompt")])
    assert [receipt["task"] for receipt in await following.arrivals()] == ["prompt"]

    clock.now -= 30
    await record(Recorder(store), [plain(task="late")])
    clock.now += 70
    assert [receipt["task"] for receipt in await following.arrivals()] == ["late"]
    clock.now += 40
    assert await following.arrivals() == []


def test_an_age_counts_back_from_now():
    before = time.time()
    since = Filter.parse({"since": "1.5H"}).since / 1000 + 5400
    assert before - 0.01 <= since <= time.time()


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"tsk": "1"}, "unknown filter 'tsk'"),
        ({"since": "yesterday"}, "`since` must be a time"),
        ({"until": "2026-13-01"}, "`until` must be a time"),
        ({"since": "1h", "until": "2h"}, "later than"),
        ({"outcome": "replay"}, "did you mean REPLAYED"),
        ({"task": "\ud800"}, "not valid Unicode"),
    ],
)
def test_a_bad_filter_names_the_cause(params, cause):
    with pytest.raises(ValueError, match=cause):
        Filter.parse(params)


@pytest.mark.parametrize(("limit", "cursor"), [(0, None), (1001, None), (1, "x"), (1, "9" * 30 + "-a-1")])
async def test_a_bad_limit_or_cursor_is_refused(store, limit, cursor):
    with pytest.raises(ValueError, match="`cursor`" if cursor else "`limit`"):
        await page(store, Filter(), limit, cursor)
