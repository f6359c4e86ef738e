"""The fault table of docs/operations.md. `pytest -s` prints each row's figures."""

import asyncio
import resource
import sys
import time
from asyncio import to_thread
from contextlib import ExitStack

import pytest

from tests.faults.fleet import Fleet
from tests.faults.load import CUT_OFF
from tests.support.redis import HOST, RedisCluster, RedisSentinel, RedisServer
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

STORE_DOWN = "STORE_UNAVAILABLE", "OUTCOME_UNKNOWN"


@pytest.fixture
def run_redis(tmp_path):
    with ExitStack() as running:
        yield lambda kind, *settings, **options: running.enter_context(kind(tmp_path, *settings, **options))


@pytest.fixture
def fleet(run_redis, start, tmp_path):  # in this order, so that Redis is the last to stop
    return Fleet(start, tmp_path)


async def outage(fleet, fault, repair):
    """Returns the reply to a call that the agent had before the fault, and answered during it."""
    caught = asyncio.create_task(fleet.caller(fleet.replicas[0]).send("hold", messageId="caught"))
    await eventually(lambda: "caught" in {each.message for each in fleet.agent.seen})
    await to_thread(fault)
    await fleet.refuses("STORE_UNAVAILABLE")
    await fleet.agent.release()
    reply = await caught
    await to_thread(repair)
    await fleet.serves()
    return reply


@pytest.mark.parametrize(("fault", "repair"), [("kill", "start"), ("freeze", "thaw")])
async def test_redis_fails_and_returns_with_its_data(fleet, run_redis, fault, repair):
    redis = run_redis(RedisServer, "appendfsync always")
    await fleet.launch(redis.url)

    caught = await outage(fleet, getattr(redis, fault), getattr(redis, repair))

    assert caught.refusal == "OUTCOME_UNKNOWN"
    await fleet.kept_its_promises(*STORE_DOWN)


async def test_sentinel_fails_over(fleet, run_redis):
    """Replication lags, so a copy of the last calls before it might rightly be admitted."""
    sentinel = run_redis(RedisSentinel)
    await fleet.launch(sentinel.url, copies=False)

    await to_thread(sentinel.fail_over)
    await fleet.serves()

    assert fleet.load.outcomes()["STORE_UNAVAILABLE"]
    assert "wait_replicas" in (await fleet.replicas[0].logged(event="store setting"))["detail"]
    await fleet.kept_its_promises(*STORE_DOWN, lost_writes=True)


async def test_a_planned_failover_loses_nothing_with_wait_replicas(fleet, run_redis):
    sentinel = run_redis(RedisSentinel, replicas=2)
    await fleet.launch(f"{sentinel.url}?wait_replicas=2")

    old = await to_thread(sentinel.fail_over, sentinel.depose)
    await to_thread(old.client.replicaof, HOST, sentinel.master.port)  # The sentinel would take 10 s to.
    await fleet.serves()

    await fleet.remembers_every_answer()
    await fleet.kept_its_promises(*STORE_DOWN)


async def test_a_node_of_a_cluster_is_killed_and_returns(fleet, run_redis):
    cluster = run_redis(RedisCluster)
    node = cluster.servers[1]
    node.client.config_set("appendfsync", "always")
    await fleet.launch(cluster.url)
    assert all(server.client.dbsize() for server in cluster.servers)

    await to_thread(node.kill)
    await fleet.refuses("STORE_UNAVAILABLE")
    noticed = time.monotonic()
    await fleet.refuses("STORE_UNAVAILABLE", times=15)
    assert set(fleet.load.outcomes(noticed)) == {"STORE_UNAVAILABLE"}  # even those admitted on another node
    await to_thread(node.start)
    await fleet.serves()

    await fleet.kept_its_promises(*STORE_DOWN)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can change another process's limits")
async def test_the_disk_under_sqlite_fills(fleet, tmp_path):
    await fleet.launch(f"sqlite:///{tmp_path}/shared.db", {"log": {"level": "error"}})  # a file too
    usual, most = resource.getrlimit(resource.RLIMIT_FSIZE)

    def cap_files(size):
        for replica in fleet.replicas:
            resource.prlimit(replica.runner.process.pid, resource.RLIMIT_FSIZE, (size, most))

    caught = await outage(fleet, lambda: cap_files(4096), lambda: cap_files(usual))

    assert caught.refusal == "OUTCOME_UNKNOWN"
    await fleet.kept_its_promises(*STORE_DOWN)


async def test_the_registry_hangs_within_max_stale(fleet, redis_url):
    await fleet.launch(redis_url, {"registry": {"cache": "100ms", "timeout": "1s", "max_stale": "1h"}})

    fleet.registry.slow, asked = 3600, len(fleet.registry.seen)
    await fleet.serves()

    assert len(fleet.registry.seen) > asked
    await fleet.kept_its_promises()


async def test_the_registry_is_down_past_max_stale(fleet, redis_url):
    await fleet.launch(redis_url, {"registry": {"cache": "100ms", "max_stale": "1s"}})

    await fleet.registry.stop()
    await fleet.refuses("REGISTRY_UNAVAILABLE")
    await fleet.registry.start()
    await fleet.serves()

    await fleet.kept_its_promises("REGISTRY_UNAVAILABLE")


async def test_a_replica_is_killed(fleet, redis_url):
    await fleet.launch(redis_url, probes=True)
    victim, survivor, _ = fleet.replicas

    async with fleet.hold(victim) as stream:
        await stream.next_event()
        await victim.kill()
    async with fleet.caller(survivor).request("subscribe", stream.task).open() as resumed:
        await resumed.next_event()
        await fleet.agent.release()
        await resumed.finish()
    await victim.start()
    await fleet.serves()

    assert resumed.state == "completed"
    assert fleet.cut_off_at() <= {victim}
    await fleet.kept_its_promises(CUT_OFF)


async def test_a_rolling_restart_loses_no_call(fleet, redis_url):
    await fleet.launch(redis_url, {"limits": {"unready": "2s", "drain": "1m"}}, probes=True)

    for replica in fleet.replicas:
        async with fleet.hold(replica) as stream:
            stopping = asyncio.create_task(replica.stop())
            await eventually(lambda replica=replica: is_closed(replica))
            await fleet.agent.release()
            await stream.finish()
        await stopping
        assert (stream.state, replica.runner.process.returncode) == ("completed", 0)
        await replica.start()
    await fleet.serves()

    await fleet.kept_its_promises()


async def test_a_hundred_reloads_lose_no_call(fleet, redis_url):
    await fleet.launch(redis_url)

    async with fleet.hold(fleet.replicas[0]) as stream:
        for number in range(34):
            rules = {"agents": {"hotels": {"callers": {"min_trust": number + 1}}}}
            pools = {"limits": {"connect": f"{5 + number // 3}s"}}  # new connections, and empty caches
            await asyncio.gather(*(replica.reload(rules | pools) for replica in fleet.replicas))
        await fleet.agent.release()
        await stream.finish()

    assert stream.state == "completed"
    assert sum([await each.metric("a2a_proxy_reloads_total", result="ok") for each in fleet.replicas]) >= 100
    await fleet.kept_its_promises()


async def is_closed(replica):
    try:
        _, writer = await asyncio.open_connection(*replica.config["inbound"]["listen"].split(":"))
    except ConnectionError:
        return True
    writer.close()
    return False
