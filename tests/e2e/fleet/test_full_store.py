"""A store that fills: calls are refused before they are sent, and pruning brings them back."""

import asyncio
import os
import resource
import sys

import pytest

from a2a_proxy.receipts.recorder import Recorder
from a2a_proxy.server import periodic, retention
from a2a_proxy.store.connect import open_store
from a2a_proxy.store.failures import unavailable
from tests.archive.sample import archived, settings
from tests.config.command import run
from tests.receipts.sample import plain, record
from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did
from tests.support.redis import RedisServer
from tests.support.waiting import eventually

PADDING = "x" * 21_000


@pytest.fixture(autouse=True)
def quick_rounds(monkeypatch):
    monkeypatch.setattr(retention, "PRUNE_SECONDS", 0.05)
    monkeypatch.setattr(periodic, "CHECK_SECONDS", 0.05)


@pytest.fixture
def redis(tmp_path):
    """It allows only the documented commands."""
    with RedisServer(tmp_path, "appendonly no") as server:
        server.add_documented_user()
        server.url = server.url.replace("://", "://a2a-proxy:PASSWORD@")
        yield server


class FillableRedis:
    def __init__(self, server):
        self.url, self._client = server.url, server.client

    def fill(self, share=1.2):
        self._client.config_set("maxmemory", int(self._client.info()["used_memory"] / share))


class FillableDisk:
    """As far as the proxy can see, its disk is no larger than the receipts."""

    def __init__(self, folder, monkeypatch):
        self.url, self._folder, self._patch = f"sqlite:///{folder}/store.db", folder, monkeypatch.setattr

    def fill(self):
        files = [self._folder / f"store.db{suffix}" for suffix in ("", "-wal", "-reserve")]
        total = 100 * len(PADDING)

        def statvfs(_):
            free = total - sum(file.stat().st_size for file in files if file.exists())
            return os.statvfs_result((1, 1, total, free, free, 0, 0, 0, 0, 255))

        self._patch(os, "statvfs", statvfs)


@pytest.fixture(params=["sqlite", "redis"])
async def store(request, tmp_path, monkeypatch):
    """It holds 100 padded receipts."""
    if request.param == "redis":
        store = FillableRedis(request.getfixturevalue("redis"))
    else:
        store = FillableDisk(tmp_path, monkeypatch)
    await pad(store.url)
    return store


async def pad(url):
    opened = open_store(url, "a2a")
    await record(Recorder(opened), [plain(message=PADDING)] * 100)
    await opened.close()


@pytest.fixture
def serve(run_proxy, agent):
    """Starts a proxy that reaches the agent inbound, outbound and through a gateway."""

    def serve(url, **options):
        agents = {"hotels": {"url": agent.url, "targets": {}}, "front": {"gateway": True, "targets": {}}}
        peer = {"did": did("peer"), "url": agent.url, "capabilities": ["rooms"], "trust_score": 90}
        config = {"store": url, "store_prefix": "a2a", "agents": agents}
        return run_proxy(config | options.pop("config", {}), registry=[peer], **options)

    return serve


def callers(proxy):
    outbound = proxy.via("hotels", f"/did/{did('peer')}/")
    return [
        Caller("alice", proxy.url("hotels"), proxy.did("hotels")),
        Caller("alice", proxy.url("front") + "/capability/rooms/", proxy.did("front")),
        Caller("hotels", outbound, sign=UNSIGNED),
        Caller("hotels", outbound, sign=UNSIGNED, headers={"Trust-Scope": "user:42"}),
    ]


async def is_ready(proxy):
    return (await proxy.admin("/readyz")).status == 200


async def test_a_full_store_refuses_before_sending_and_heals_when_retention_allows(store, serve, agent):
    proxy = await serve(store.url)
    store.fill()

    stuck = await proxy.logged(event="nothing to prune")
    for caller in callers(proxy):
        reply = await caller.send()
        assert (reply.status, reply.refusal) == (503, "STORE_UNAVAILABLE")
        assert "nearly full" in reply.body.decode() and "retention.max_bytes" in reply.body.decode()
    assert "Lower retention.max_bytes" in stuck["detail"]
    assert (agent.seen, len(await proxy.receipts())) == ([], 100)

    await proxy.reload({"retention": {"max_bytes": "200KiB"}})
    await proxy.logged(event="store up")
    assert [(await caller.send()).state for caller in callers(proxy)] == ["completed"] * 4


async def test_a_proxy_starts_on_a_full_store_and_heals_it(store, serve):
    store.fill()
    proxy = await serve(store.url, config={"retention": {"max_receipts": 5}})

    await proxy.logged(event="store up")
    assert (await callers(proxy)[0].send()).state == "completed"


async def test_redis_refuses_calls_short_of_maxmemory(redis, serve):
    await pad(redis.url)
    proxy = await serve(redis.url)
    FillableRedis(redis).fill(0.96)

    assert not await is_ready(proxy)
    assert redis.client.set("room", "is left")
    assert (await callers(proxy)[0].send()).refusal == "STORE_UNAVAILABLE"


async def test_a_call_under_way_when_redis_fills_keeps_its_answer_and_receipt(redis, serve, agent):
    redis.client.execute_command("ACL SETUSER", "a2a-proxy", "-info")
    proxy = await serve(redis.url)
    calls = [asyncio.create_task(caller.send("hold")) for caller in callers(proxy)]
    await eventually(lambda: len(agent.seen) == 4)

    redis.client.config_set("maxmemory", 1)
    await agent.release(4)

    assert [(await call).state for call in calls] == ["completed"] * 4
    assert {(await caller.send()).refusal for caller in callers(proxy)} == {"STORE_UNAVAILABLE"}
    assert len(await proxy.receipts()) == len(agent.seen) == 4


async def test_the_command_prunes_a_full_redis_or_says_what_to_change(redis, serve):
    await pad(redis.url)
    proxy = await serve(redis.url)
    await proxy.stop()
    FillableRedis(redis).fill()

    kept = await asyncio.to_thread(run, "receipts", "prune", "-c", proxy.path)
    proxy.config["retention"] = {"max_receipts": 10}
    proxy.write()
    pruned = await asyncio.to_thread(run, "receipts", "prune", "-c", proxy.path)

    assert (kept.exit_code, kept.stdout) == (1, "Removed 0 receipts.\n")
    assert "keeps every receipt that is left (100 take 2." in kept.stderr
    assert "Lower retention.max_bytes" in kept.stderr
    assert (pruned.exit_code, pruned.stdout) == (0, "Removed 90 receipts.\n")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can change another process's limits")
async def test_sqlite_is_pruned_when_its_files_cannot_grow(tmp_path, serve):
    await pad(url := f"sqlite:///{tmp_path}/store.db")
    proxy = await serve(url, process=True)
    limits = (tmp_path / "store.db").stat().st_size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.prlimit(proxy.runner.process.pid, resource.RLIMIT_FSIZE, limits)

    assert not await is_ready(proxy)
    assert (await callers(proxy)[0].send()).refusal == "STORE_UNAVAILABLE"
    await proxy.reload({"retention": {"max_receipts": 1}})
    await eventually(lambda: is_ready(proxy))
    assert (await callers(proxy)[0].send()).state == "completed"


async def test_a_flood_is_pruned_as_it_comes_and_not_by_the_timer(stage, each_store, monkeypatch):
    monkeypatch.setattr(retention, "PRUNE_SECONDS", 3600)
    scene = await stage(store=each_store, inbound={"retention": {"max_bytes": "200KiB"}}, outbound=False)

    for number in range(30):
        request = scene.caller(f"stranger {number}").request(headers={"A2A-Extensions": "x" * 7000})
        assert (await request.send()).state == "completed"

    async def is_capped():
        return len(await scene.inbound.receipts()) <= 20

    await eventually(is_capped)
    assert await scene.inbound.metric("a2a_proxy_receipts_pruned_total") >= 10
    assert 0 < await scene.inbound.metric("a2a_proxy_receipts_bytes", lane="admitted") < 220 << 10


async def test_pruning_that_fails_is_logged_once_and_counted(stage, monkeypatch):
    async def fail(*_, **__):
        raise unavailable("it is broken")

    scene = await stage(outbound=False)
    with monkeypatch.context() as patch:
        patch.setattr("a2a_proxy.store.sqlite.store.SqliteStore.find", fail)

        async def has_failed_twice():
            return await scene.inbound.metric("a2a_proxy_prune_failures_total") >= 2

        await eventually(has_failed_twice)
    await scene.inbound.logged(event="pruning resumed")

    (line,) = [line for line in scene.inbound.logs if line["event"] == "pruning failed"]
    assert "it is broken" in line["detail"]


@pytest.mark.parametrize("is_down", [False, True])
async def test_a_full_store_loses_unarchived_receipts_only_while_the_archive_is_down(
    store, serve, tmp_path, is_down
):
    folder = tmp_path / "archive"
    if is_down:
        folder.touch()
    store.fill()
    proxy = await serve(store.url, config={"retention": {"max_receipts": 5}, "archive": settings(folder)})

    await proxy.logged(event="store up")
    assert (await callers(proxy)[0].send()).state == "completed"
    assert bool(await proxy.metric("a2a_proxy_archive_receipts_lost_total")) == is_down
    if is_down:
        await proxy.logged(event="unarchived receipts pruned", level="error")
    else:
        assert [each.get("message") for each in await archived(folder)].count(PADDING) == 100
