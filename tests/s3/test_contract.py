"""What `Bucket` promises holds for a folder and for a real S3-compatible server alike."""

import asyncio
import random
from itertools import compress

import pytest

from a2a_proxy.archive.bucket import numbered, numbers
from tests.support.s3 import opened


@pytest.fixture(params=["folder", "s3"])
def section(request, tmp_path):
    is_folder = request.param == "folder"
    return {"url": f"file://{tmp_path}/archive"} if is_folder else request.getfixturevalue("settings")


@pytest.fixture
async def bucket(section):
    bucket = opened(section)
    await bucket.prepare()
    return bucket


async def names(bucket, folder, after=""):
    return [each.name async for each in bucket.objects(folder, after)]


async def test_a_second_process_prepares_it_too_and_finds_what_the_first_wrote(bucket, section):
    await bucket.create("a/b", b"first")
    await (other := opened(section)).prepare()
    assert await other.get("a/b") == b"first"


@pytest.mark.parametrize("size", [0, 1, 12 << 20])
async def test_an_object_comes_back_as_it_was_written(bucket, size):
    data = random.Random(size).randbytes(size)
    assert await bucket.create("a/b", data)
    assert await bucket.get("a/b") == data
    assert await bucket.get("a/b", 0, 32 << 20) == data
    assert type(await bucket.get("a/b")) is type(await bucket.get("a/b", 0, 1)) is bytes
    assert not await bucket.create("a/b", data[::-1])
    assert await bucket.get("a/b") == data


async def test_a_range_is_cut_short_at_the_end_and_a_missing_object_has_none(bucket):
    await bucket.create("a/b", data := b"0123456789")
    for start in (0, 3, 9, 10, 11):
        for size in (None, 0, 1, 7, 10, 100):
            assert await bucket.get("a/b", start, size) == data[start:][:size], (start, size)
            assert await bucket.get("a/c", start, size) is None
    assert await bucket.get("no/such/folder") is None


async def test_of_many_who_create_one_name_one_wins(bucket, section):
    rivals = {b"%d" % number * 50_000: opened(section) for number in range(3)}

    async def race(name):
        won = await asyncio.gather(*(rival.create(name, data) for data, rival in rivals.items()))
        assert list(compress(rivals, won)) == [await bucket.get(name)]

    await asyncio.gather(*(race(f"a/{number}") for number in range(20)))


async def test_an_object_is_replaced_and_deleted_whether_or_not_it_is_there(bucket):
    for data in (b"first", b"2nd"):
        await bucket.replace("a/b/c", data)
        assert await bucket.get("a/b/c") == data
    for _ in range(2):
        await bucket.delete("a/b/c")
        assert (await bucket.get("a/b/c"), await names(bucket, "a")) == (None, [])
    assert await bucket.create("a/b/c", b"again")


async def test_objects_are_listed_in_order_after_any_name(bucket):
    inside = ["a/0000/1", "a/0000/2", "a/0001/1", "a/0003/7", "a/0003/x/y", "a/z"]
    for name in ["ab/1", *reversed(inside), "b/1"]:
        await bucket.create(name, name.encode())
    assert [each async for each in bucket.objects("a")] == [(name, len(name)) for name in inside]
    for after in (*inside, "a/0", "a/0000/0", "a/0000/3", "a/0002/5", "a/0004/1", "a/zz"):
        assert await names(bucket, "a", after) == [name for name in inside if name > after], after
    assert await names(bucket, "none") == []
    assert (await bucket.folders("a"), await bucket.folders("none")) == (["0000", "0001", "0003"], [])


async def test_a_listing_goes_on_past_a_page(bucket):
    for first in range(1, 2101, 20):
        await asyncio.gather(*(bucket.create(numbered("a", n, ".x"), b".") for n in range(first, first + 20)))
    for after in (0, 998, 999, 1000, 2099, 2100):
        assert [n async for n in numbers(bucket, "a", ".x", after)] == list(range(after + 1, 2101))
