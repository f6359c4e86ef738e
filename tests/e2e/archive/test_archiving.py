"""A running proxy with an archive in a folder, and the commands that read it."""

import asyncio
import json
from functools import partial
from glob import glob

import pytest

from a2a_proxy.archive.body_reader import NoBodies
from a2a_proxy.archive.bucket import ArchiveError
from a2a_proxy.archive.folder import FolderBucket
from a2a_proxy.config.loader import load
from a2a_proxy.server import retention
from a2a_proxy.store.connect import open_store
from tests.archive.sample import archived, bodies, settings, written
from tests.archive.test_bodies import Rig
from tests.config.command import run
from tests.support import names
from tests.support.redis import RedisServer
from tests.support.waiting import eventually

BODIES = {"record": "bodies"}


@pytest.fixture(autouse=True)
def quick_rounds(monkeypatch):
    monkeypatch.setattr(retention, "PRUNE_SECONDS", 0.05)
    monkeypatch.setattr("a2a_proxy.archive.erasure.SLACK", 0.1)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def archiving(stage, folder):
    def archiving(archive=None, store=None, **config):
        inbound = {"archive": settings(folder, **archive or {}), **config}
        return stage(hotels=BODIES, inbound=inbound, outbound=False, store=store)

    return archiving


async def receipts(proxy, *arguments):
    return await asyncio.to_thread(run, "receipts", *arguments, "-c", proxy.path)


async def stored(proxy, count):
    async def has_count():
        return len(await proxy.receipts()) == count

    await eventually(has_count)


def tasks_in(result):
    return [json.loads(line)["task"] for line in result.stdout.splitlines()]


async def test_nothing_is_pruned_while_the_archive_is_down_and_all_is_found_there_later(
    archiving, folder, each_store
):
    scene = await archiving(store=each_store, retention={"max_receipts": 2})
    proxy = scene.inbound
    await eventually(folder.exists)
    folder.rename(away := folder.with_name("away"))
    tasks = [(await scene.caller().send(f"call {number}")).task for number in range(6)]

    assert str(folder) in (await proxy.logged(event="archive down"))["detail"]
    await asyncio.sleep(0.2)
    assert (len(await proxy.receipts()), await proxy.metric("a2a_proxy_archive_failing")) == (6, 1)

    away.rename(folder)
    await proxy.logged(event="archive up")
    await stored(proxy, 2)
    assert tasks_in(await receipts(proxy, "list", "--json")) == tasks[::-1]
    assert tasks_in(await receipts(proxy, "list", "--json", "--no-archive")) == tasks[:3:-1]
    assert tasks_in(await receipts(proxy, "tail", "--json", "--no-follow", "--task", tasks[0])) == tasks[:1]
    assert "SendMessage" in (await receipts(proxy, "replay", "--task", tasks[0])).stdout
    (export := folder.with_name("export.jsonl")).write_text((await receipts(proxy, "export")).stdout)
    assert "6 receipts" in run("receipts", "verify", export, "--signer", scene.did).stdout
    assert b"call 0" in (await bodies(folder, (await archived(folder))[0]))[0][1]
    assert await proxy.metric("a2a_proxy_archive_receipts_lost_total") == 0


async def test_max_bytes_still_bounds_the_store_while_the_archive_is_down(archiving, folder):
    folder.touch()
    scene = await archiving(retention={"max_bytes": "10KiB", "max_receipts": 1})
    for _ in range(8):
        await scene.caller().send()

    async def is_bounded():
        kept = len(await scene.inbound.receipts())
        return 1 < kept == 8 - await scene.inbound.metric("a2a_proxy_archive_receipts_lost_total") < 5

    await eventually(is_bounded)
    pruned = await receipts(scene.inbound, "prune")
    assert (pruned.exit_code, "The archive is down" in pruned.stderr) == (1, True)


async def test_a_proxy_that_stops_writes_what_is_left(archiving, folder):
    scene = await archiving({"interval": "1h"})
    await scene.caller().send("last words")
    await scene.inbound.stop()

    [receipt] = await archived(folder)
    assert b"last words" in (await bodies(folder, receipt))[0][1]


async def test_bodies_are_never_in_redis_or_the_log_and_a_key_can_be_replaced(archiving, folder, tmp_path):
    for name in "old", "new":
        (tmp_path / name).write_text(names.seed(name).hex())
    with RedisServer(tmp_path, "appendonly yes", "appendfsync always") as redis:
        scene = await archiving({"key_file": str(tmp_path / "old")}, redis.url)
        await scene.caller().send("first secret")
        await written(scene.inbound)
        keys = {"key_file": str(tmp_path / "new"), "other_key_files": [str(tmp_path / "old")]}
        await scene.inbound.reload({"archive": keys})
        await scene.caller().stream("second secret")
        await scene.inbound.stop()

    everything = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b'"request_hash"' in b"".join(file.read_bytes() for file in tmp_path.rglob("*.aof"))
    assert b" secret" not in everything + repr(scene.inbound.logs).encode()
    first, *_, second = await archived(folder)
    assert b"first secret" in (await bodies(folder, first, [names.identity("old").key]))[0][1]
    assert b"second secret" in (await bodies(folder, second, [names.identity("new").key]))[0][1]


async def test_a_stop_in_the_middle_of_a_write_keeps_the_bodies_and_frees_them(
    archiving, folder, monkeypatch
):
    scene, is_writing, create = await archiving(), asyncio.Event(), FolderBucket.create

    async def hangs_at_the_first_pack(bucket, name, data):
        if name.endswith(".pack") and not is_writing.is_set():
            is_writing.set()
            await asyncio.Future()
        return await create(bucket, name, data)

    monkeypatch.setattr(FolderBucket, "create", hangs_at_the_first_pack)
    await scene.caller().send("last words")
    await is_writing.wait()
    await scene.inbound.stop()

    assert b"last words" in (await bodies(folder, (await archived(folder))[0]))[0][1]


async def test_bodies_that_find_no_room_are_counted_and_their_calls_answered(archiving):
    scene = await archiving({"buffer": "4KiB"})

    assert (await scene.caller().send("x" * 5000)).state == "completed"
    assert (await scene.inbound.logged(event="bodies dropped"))["calls"] == 1
    assert await scene.inbound.metric("a2a_proxy_archive_bodies_dropped_total") == 1
    assert "bodies" not in (await scene.inbound.receipts())[0]


async def test_bodies_expire_and_their_receipts_stay(archiving, folder):
    scene = await archiving()
    packs = partial(glob, "**/*.pack", root_dir=folder, recursive=True)  # A folder may vanish under it.
    await scene.caller().send()
    await written(scene.inbound)
    await eventually(packs)
    await scene.inbound.reload({"archive": {"retention": "300ms"}})
    await eventually(lambda: not packs())

    assert len(await archived(folder)) == 1


async def test_a_task_is_erased_at_once_with_a_receipt_and_the_chains_still_verify(archiving, folder):
    scene = await archiving(retention={"max_receipts": 1})
    proxy, caller = scene.inbound, scene.caller()
    task = (await caller.send("ask")).task
    await caller.send("keep me")
    await stored(proxy, 1)
    await caller.call("send", task, text="forget me")

    result = await receipts(proxy, "erase", "--task", task, "--reason", "request 17")

    assert (result.exit_code, result.stdout) == (0, "Erased the bodies of 2 calls.\n")
    text = b"".join(pack.read_bytes() for pack in folder.rglob("*.pack"))
    assert (b"keep me" in text, b"forget me" in text, task.encode() in text) == (True, False, False)
    with pytest.raises(NoBodies, match="erased"):
        await bodies(folder, (await archived(folder))[0])
    [change] = await proxy.receipts(outcome="CHANGED")
    assert (change["operation"], change["task"], change["reason"]) == ("erase", task, "request 17")
    (export := folder.with_name("export.jsonl")).write_text((await receipts(proxy, "export")).stdout)
    assert "4 receipts" in run("receipts", "verify", export).stdout


async def test_no_reader_takes_an_archive_that_is_gone_for_an_empty_one(archiving, folder):
    scene = await archiving(retention={"max_receipts": 1})
    proxy, task = scene.inbound, (await scene.caller().send()).task
    await scene.caller().send()
    await stored(proxy, 1)
    await written(proxy)
    folder.rename(folder.with_name("away"))

    for command in "list", "tail", "replay", "show", "erase":
        with pytest.raises(ArchiveError, match="the archive ends before"):
            await receipts(proxy, command, "--task", task)
    for command in "export", "trace":
        with pytest.raises(ArchiveError, match="the archive ends before"):
            await receipts(proxy, command)
    assert "the archive ends before" in (await proxy.admin(f"/api/conversation?task={task}")).body.decode()
    assert len(tasks_in(await receipts(proxy, "list", "--json", "--no-archive"))) == 1
    assert not folder.exists()


async def test_a_mistyped_url_neither_verifies_nor_records_an_erasure(archiving, folder):
    scene = await archiving()
    task, typo = (await scene.caller().send()).task, scene.inbound.path.with_name("typo.yaml")
    typo.write_text(scene.inbound.path.read_text().replace(str(folder), f"{folder}x"))

    for arguments in ["verify"], ["erase", "--task", task]:
        with pytest.raises(ArchiveError, match="there is no archive at"):
            await asyncio.to_thread(run, "receipts", *arguments, "-c", typo)
    assert await scene.inbound.receipts(outcome="CHANGED") == []


async def test_verify_and_erase_need_not_wait_for_the_first_round(archiving, folder, monkeypatch, each_store):
    monkeypatch.setattr("a2a_proxy.server.archiving.Archiving._take_turn", lambda _: asyncio.Future())
    scene = await archiving(store=each_store)
    task = (await scene.caller().send()).task

    assert not [*folder.rglob("*.jsonl")]
    assert (await receipts(scene.inbound, "verify")).exit_code == 0
    assert (await receipts(scene.inbound, "erase", "--task", task)).exit_code == 0


async def test_erase_names_what_is_wrong_with_its_use(archiving):
    proxy = (await archiving()).inbound

    for arguments, code, cause in [
        ((), 2, "--task ID"),
        (("--agent", "hotels"), 2, "--task ID"),
        (("--user", "jwt:https://login.example#nobody"), 1, "No receipt names"),
    ]:
        result = await receipts(proxy, "erase", *arguments)
        assert (result.exit_code, cause in result.stderr) == (code, True)
    assert await proxy.receipts() == []


async def test_bodies_wait_while_the_archives_volume_is_not_mounted(archiving, folder):
    scene = await archiving()
    await scene.caller().send()
    await written(scene.inbound)
    await eventually(lambda: [*folder.rglob("*.idx")])
    await asyncio.sleep(0.1)
    folder.rename(volume := folder.with_name("volume"))
    folder.mkdir()
    await scene.caller().send("meanwhile")
    await scene.inbound.logged(event="archive down")
    await asyncio.sleep(0.2)

    assert not [*folder.rglob("*.pack")]
    folder.rename(folder.with_name("mount point"))
    volume.rename(folder)
    await scene.inbound.logged(event="archive up")
    assert b"meanwhile" in (await bodies(folder, (await archived(folder))[-1]))[0][1]


async def test_a_shorter_interval_holds_without_waiting_out_the_old_one(archiving, folder):
    scene = await archiving({"interval": "1h"})
    await scene.caller().send()
    await scene.inbound.reload({"archive": {"interval": "50ms"}})

    await eventually(lambda: [*folder.rglob("*.pack")] and [*folder.rglob("*.jsonl")])


async def test_an_id_that_two_agents_have_is_erased_only_at_the_one_that_is_named(archiving, folder):
    proxy = (await archiving()).inbound
    rig = Rig(open_store((config := load(proxy.path).config).store, config.store_prefix), folder)
    for peer in "a", "b":
        await rig.call(f"said to {peer}".encode(), task="1", callee=f"did:web:{peer}")
    await eventually(folder.exists)
    await rig.writer.flush(None)
    await rig.store.close()

    unsure = await receipts(proxy, "erase", "--task", "1")
    assert (unsure.exit_code, "did:web:a, did:web:b" in unsure.stderr) == (2, True)
    assert (await receipts(proxy, "erase", "--task", "1", "--callee", "did:web:c")).exit_code == 1
    assert (await receipts(proxy, "erase", "--task", "1", "--callee", "did:web:a")).exit_code == 0
    assert (b"said to a" in rig.text, b"said to b" in rig.text) == (False, True)
