"""Segments: what goes into them, how they join, and how they are found again."""

import asyncio
import errno
import io
import shutil
import sqlite3
import threading
from collections import Counter
from contextlib import closing

import pytest

from a2a_proxy.archive import backlog, catalog, progress, query, segments
from a2a_proxy.archive.archiver import Archiver
from a2a_proxy.archive.bucket import ArchiveError
from a2a_proxy.archive.export import ArchivedChains
from a2a_proxy.archive.folder import FolderBucket
from a2a_proxy.receipts.export import export
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.receipts.reading import Broken
from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.receipts.verifier import verify
from a2a_proxy.store.connect import open_store
from tests.archive.sample import archive, archived
from tests.archive.site import Written, append
from tests.receipts.sample import HOTELS, STRANGER, TRAVEL, plain, prune, record, retention


@pytest.fixture
def small_segments(monkeypatch):
    monkeypatch.setattr(backlog, "SEGMENT_SIZE", 1200)


class Counting(FolderBucket):
    def __init__(self, folder):
        super().__init__(folder)
        self.read = []

    async def get(self, name, *part, **named):
        self.read.append(name)
        return await super().get(name, *part, **named)


def tasks(*numbers):
    return [plain(task=f"t{number}") for number in numbers]


def named(receipts):
    return [int(receipt["task"][1:]) for receipt in receipts]


async def openings(bucket):
    return [await segments.load_opening(bucket, number) async for number in segments.numbers(bucket)]


async def test_each_receipt_is_archived_once_and_the_segments_join(store, folder, small_segments):
    recorder = Recorder(store)
    await record(recorder, tasks(*range(20)))
    await record(recorder, tasks(20), TRAVEL, "refused")
    await archive(store, folder, [HOTELS, TRAVEL])
    await archive(store, folder)
    await record(recorder, tasks(21))
    opened = await openings(await archive(store, folder))

    assert sorted(named(await archived(folder))) == list(range(22))
    assert len(opened) > 4
    assert [each.header.prev for each in opened] == ["", *(each.hash for each in opened[:-1])]


@pytest.mark.parametrize(("kept", "reads"), [(backlog.MAX_KEPT, {1}), (2000, {1, 2}), (0, {2})])
async def test_only_a_long_backlog_is_read_twice_and_its_index_is_the_same(
    store, folder, small_segments, monkeypatch, kept, reads
):
    await record(Recorder(store), tasks(*range(20)))
    read, counts = store.read, Counter()

    async def counting(*arguments, **options):
        entries = await read(*arguments, **options)
        counts.update(entry.position for entry in entries)
        return entries

    monkeypatch.setattr(store, "read", counting)
    monkeypatch.setattr(backlog, "MAX_KEPT", kept)
    bucket = await archive(store, folder)

    assert (len(counts), set(counts.values())) == (20, reads)
    assert sorted(named(await archived(folder))) == list(range(20))
    indexes = await catalog.stored(bucket)
    assert len(indexes) > 3
    for each in indexes:
        made = catalog.of_segment(each.first, await segments.load(bucket, each.first))
        assert await bucket.get(each.name) == made


async def test_a_stretch_that_is_cut_by_another_key_is_only_that_keys_word(store, folder, small_segments):
    await record(Recorder(store), tasks(*range(10)))
    bucket = await archive(store, folder, [STRANGER])

    witnesses = {}
    async for number in segments.numbers(bucket):
        data = await segments.load(bucket, number)
        for each in segments.receipts(data, segments.opening(data)):
            witnesses[each.receipt["seq"]] = [signer.did for signer in each.witnesses]

    assert (witnesses[1], witnesses[10]) == ([STRANGER.did], [])


async def test_a_receipt_that_was_edited_in_the_store_is_never_vouched_for(tmp_path, folder, small_segments):
    store = open_store(f"sqlite:///{tmp_path}/a.db", "a2a")
    await record(Recorder(store), tasks(*range(12)))
    with sqlite3.connect(tmp_path / "a.db") as db:
        db.execute("UPDATE receipts SET line = CAST(replace(line, 't6', 'tX') AS BLOB)")
    db.close()
    bucket = await archive(store, folder)
    await store.close()

    verified, causes = [], []
    async for number in segments.numbers(bucket):
        data = await segments.load(bucket, number)
        try:
            verified += [each.receipt for each in segments.receipts(data, segments.opening(data))]
        except Broken as broken:
            causes.append(broken.cause)

    assert verified and min(named(verified)) > 6
    assert "already false in the store" in causes[0] and "receipt 7 of" in causes[-1]


async def test_a_writer_that_dies_after_its_segment_causes_no_copy(store, folder, monkeypatch):
    recorder = Recorder(store)
    for number in range(2):
        await record(recorder, tasks(number))
        with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
            patch.setattr(Archiver, "_note", _killed)
            await archive(store, folder)
        bucket = await archive(store, folder)

    assert named(await archived(folder)) == [0, 1]
    assert named([each async for each in query.archived(bucket, Filter(task="t1"))]) == [1]


async def _killed(*_):
    raise asyncio.CancelledError


async def test_stores_can_share_an_archive_and_replicas_can_race(store, tmp_path, folder, small_segments):
    other = open_store(f"sqlite:///{tmp_path}/other.db", "a2a")
    await record(Recorder(store), tasks(*range(20)))
    await record(Recorder(other), tasks(*range(20, 40)))
    bucket, *_ = await asyncio.gather(*(archive(each, folder) for each in (store, other, store)))
    await other.close()
    opened = await openings(bucket)

    assert sorted(named(await archived(folder))) == list(range(40))
    assert [each.header.prev for each in opened[1:]] == [each.hash for each in opened[:-1]]


async def test_an_archive_that_has_lost_its_end_is_not_continued(store, folder):
    recorder = Recorder(store)
    await record(recorder, tasks(1))
    await archive(store, folder)
    (folder / segments.name(1)).rename(folder / "elsewhere")
    await record(recorder, tasks(2))

    with pytest.raises(ArchiveError, match="ends before segments/0000000/0000000001"):
        await archive(store, folder)
    assert "Restore it" in (await progress.load(store, f"file://{folder}")).failure

    (folder / "elsewhere").rename(folder / segments.name(1))
    await archive(store, folder)
    assert named(await archived(folder)) == [1, 2]
    assert not (await progress.load(store, f"file://{folder}")).failure


async def test_the_progress_forgets_a_chain_that_is_pruned(store, folder):
    for number in range(3):
        await record(Recorder(store), tasks(number))
    await archive(store, folder)
    await prune(store, max_receipts=1)
    await archive(store, folder)

    assert [*(await progress.load(store, f"file://{folder}")).chains] == [(await store.chains())[0].id]


async def test_a_query_by_id_reads_a_few_indexes_and_only_its_own_segments(store, folder, monkeypatch):
    monkeypatch.setattr(catalog, "FAN_IN", 3)
    recorder = Recorder(store)
    for number in range(13):
        await record(recorder, [plain(task=f"t{number}", user="jwt:i#Ann" if number % 6 == 1 else "")])
        await archive(store, folder)
    bucket = Counting(folder)

    assert [(file.first, file.last) for file in await catalog.stored(bucket)] == [(1, 9), (10, 12), (13, 13)]
    for wanted, expected in {
        Filter(task="t4"): [4],
        Filter(user="jwt:i#Ann"): [1, 7],
        Filter(task="x"): [],
    }.items():
        bucket.read.clear()
        assert named([each async for each in query.archived(bucket, wanted)]) == expected
        assert [name for name in bucket.read if name.startswith("seg")] == [
            segments.name(n + 1) for n in expected
        ]

    (folder / (await catalog.stored(bucket))[0].name).write_bytes(b"damaged")
    with pytest.raises(ArchiveError, match=r"0000000001-0000000009\.idx cannot be read"):
        await catalog.find(bucket, Filter(task="t4"))
    (folder / (await catalog.stored(bucket))[0].name).unlink()
    assert named([each async for each in query.archived(bucket, Filter(task="t4"))]) == [4]


async def test_queries_give_the_store_and_the_archive_as_one(store, folder, clock, small_segments):
    recorders = [Recorder(store), Recorder(store)]
    for number in range(30):
        clock.now += 1
        await record(recorders[number % 2], tasks(number))
        if number in (14, 24):
            bucket = await archive(store, folder)
    await prune(store, max_receipts=10)
    start = (clock.now - 29) * 1000

    assert named([each async for each in query.matching(store, bucket, Filter())]) == list(range(30))
    assert named(await query.newest(store, bucket, Filter(), 25)) == list(range(29, 4, -1))
    assert named(await query.newest(store, bucket, Filter(since=start + 3000, until=start + 5000), 9)) == [
        5,
        4,
        3,
    ]
    assert named(await query.newest(store, None, Filter(), 25)) == list(range(29, 19, -1))


async def test_an_export_has_the_archive_too_even_if_receipts_move_there_meanwhile(
    store, folder, small_segments
):
    await record(Recorder(store), tasks(*range(5)))
    await record(recorder := Recorder(store), tasks(*range(5, 15)))
    await (older := ArchivedChains(await archive(store, folder))).load()
    await record(recorder, tasks(*range(15, 25)))
    await prune(store, max_receipts=12)
    lines = export(store, await store.chains(), [HOTELS], retention(), older)
    header = await anext(lines)
    await archive(store, folder)
    await prune(store, max_receipts=2)

    report = verify(io.BytesIO(b"\n".join([header, *[line async for line in lines]])), [HOTELS.did])

    assert sorted(section.count for section in report.sections) == [5, 20]


@pytest.mark.parametrize("value", ["", "x", "1 2 3", "-1 x", "9" * 5000])
async def test_a_value_of_the_progress_that_cannot_be_read_is_made_anew(store, folder, value):
    await record(recorder := Recorder(store), tasks(1))
    await archive(store, folder)
    [chain] = await store.chains()
    for field in progress.SEGMENT, progress.COMPLETE, chain.id, "stray":
        await progress.save(store, f"file://{folder}", {field: value})
    await record(recorder, tasks(2))
    await archive(store, folder)

    assert named(await archived(folder)) == [1, 2]


async def test_an_archive_whose_end_was_replaced_is_not_continued(store, tmp_path, folder):
    await record(recorder := Recorder(store), tasks(1))
    await archive(store, folder)
    shutil.rmtree(folder)
    other = open_store(f"sqlite:///{tmp_path}/other.db", "a2a")
    await record(Recorder(other), tasks(2))
    await archive(other, folder)
    await other.close()
    await record(recorder, tasks(3))

    with pytest.raises(ArchiveError, match=r"0000000001\.jsonl is not the one that was written"):
        await archive(store, folder)


async def test_an_index_of_segments_that_are_not_there_is_named(store, folder):
    await record(Recorder(store), tasks(1))
    (folder / "index").mkdir(parents=True)
    (folder / catalog.IndexFile(1, 16).name).write_bytes(b"stray")

    with pytest.raises(ArchiveError, match=r"0000000016\.jsonl, which a file in index/ names"):
        await archive(store, folder)


async def test_another_writers_word_does_not_make_receipts_count_as_archived(store, folder):
    await record(Recorder(store), tasks(1))
    [chain] = await store.chains()
    stretch, text = Written(STRANGER, chain=chain.id).stretch(1, 9)
    append(folder, (stretch.model_copy(update={"at": 2**50}), text), signer=STRANGER)
    bucket = await archive(store, folder)

    assert named([each async for each in query.archived(bucket, Filter(task="t1"))]) == [1]


async def test_an_archive_that_takes_no_write_costs_no_reading_of_the_backlog(store, folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    await record(Recorder(store), tasks(1))
    monkeypatch.setattr(FolderBucket, "_write", full)
    for _ in range(2):
        with pytest.raises(ArchiveError, match="No space"):
            await archive(store, folder)
        monkeypatch.setattr(store, "read", None)


async def test_an_export_has_what_a_restored_store_has_lost(tmp_path, folder):
    store = open_store(f"sqlite:///{tmp_path}/a.db", "a2a")
    await record(recorder := Recorder(store), tasks(1, 2))
    with closing(sqlite3.connect(tmp_path / "a.db")) as db, closing(sqlite3.connect(tmp_path / "b.db")) as to:
        db.backup(to)
    await record(recorder, tasks(3, 4))
    bucket = await archive(store, folder)
    await store.close()
    recorder._store = store = open_store(f"sqlite:///{tmp_path}/b.db", "a2a")

    async def exported():
        await (older := ArchivedChains(bucket)).load()
        lines = [line async for line in export(store, await store.chains(), [HOTELS], retention(), older)]
        return [section.count for section in verify(io.BytesIO(b"\n".join(lines)), [HOTELS.did]).sections]

    try:
        assert await exported() == [4]
        await record(recorder, tasks(5))
        await archive(store, folder)
        assert await exported() == [5]
    finally:
        await store.close()


async def test_a_folder_that_hangs_takes_no_thread_that_calls_need(folder, monkeypatch):
    bucket, mounted = FolderBucket(folder), threading.Event()
    monkeypatch.setattr("a2a_proxy.archive.folder.TIMEOUT", 0.05)
    monkeypatch.setattr(bucket, "_read", lambda *_: mounted.wait(10))
    try:
        failures = await asyncio.gather(*(bucket.get("x") for _ in range(40)), return_exceptions=True)
        assert all("did not answer" in str(each) for each in failures)
        assert await asyncio.wait_for(asyncio.to_thread(int, "1"), 2) == 1
    finally:
        mounted.set()
