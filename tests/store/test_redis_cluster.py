"""A Cluster never gets a write twice, and redis-py's own cluster client does not fit the documented ACL."""

import asyncio
from contextlib import aclosing, closing

import pytest
from redis.asyncio.cluster import RedisCluster as LibraryClient
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError, NoPermissionError

from a2a_proxy.store.base import Count
from tests.store.helpers import HOUR, SPREAD, unavailable
from tests.support.redis import HOST, RedisCluster, RedisServer, free_port, wait_until

NO_RETRY = Retry(NoBackoff(), 0)


class LossyRelay:
    """Stands before one server. It drops the connection in place of the reply to a command with `marker`."""

    def __init__(self, server):
        self.server = server
        self.port = free_port()
        self.marker = None

    async def serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection(HOST, self.server.port)
        marked = False

        async def forward_commands():
            nonlocal marked
            with closing(to_server):
                while data := await from_client.read(65536):
                    if self.marker and self.marker in data:
                        marked, self.marker = True, None
                    to_server.write(data)

        async def forward_replies():
            with closing(to_client):
                while (data := await from_server.read(65536)) and not marked:
                    to_client.write(data)

        await asyncio.gather(forward_commands(), forward_replies(), return_exceptions=True)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The last master announces the port of `relay`, so clients reach it only through that."""
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as running:
        running.relay = relay = LossyRelay(running.servers[-1])
        relay.server.client.config_set("cluster-announce-port", relay.port)

        def knows_the_relay(server):
            slots = server.client.execute_command("CLUSTER", "SLOTS")
            return any(master[1] == relay.port for _, _, master in slots)

        wait_until(lambda: all(map(knows_the_relay, running.servers)), "every node names the relay")
        yield running


@pytest.fixture(autouse=True)
async def relay(cluster):
    with closing(await asyncio.start_server(cluster.relay.serve, HOST, cluster.relay.port)):
        yield cluster.relay


def library_client(cluster, **options):
    return aclosing(LibraryClient(HOST, cluster.servers[0].port, protocol=2, driver_info=None, **options))


async def test_no_write_is_sent_twice_when_one_master_of_three_loses_its_reply(connect, cluster, relay):
    store = connect(cluster.url, "lost")
    await store.get(SPREAD)  # Every master now knows the script.
    relay.marker = b'"count"'
    await unavailable(store.append([], [Count(key, {"n": 1}, HOUR) for key in SPREAD]))
    assert [await store.fields(key) for key in SPREAD] == [{"n": "1"}] * 12
    assert all(server.client.keys("lost:*:key-*") for server in cluster.servers)


async def test_a_slot_without_a_master_is_refused(connect, tmp_path):
    with RedisServer(tmp_path, "cluster-enabled yes", f"cluster-port {free_port()}") as empty:
        advice = await unavailable(connect(f"redis+cluster://{empty.address}").get(SPREAD))
    assert "no node of the cluster serves slot" in advice


async def test_the_library_client_resends_unless_its_retry_is_off(cluster, relay):
    """The hash tag `a` belongs to the last master."""
    async with library_client(cluster) as client:
        relay.marker = b"INCR"
        assert await client.incr("{a}:default") == 2
    async with library_client(cluster, retry=NO_RETRY) as client:
        relay.marker = b"INCR"
        with pytest.raises(ConnectionError):
            await client.incr("{a}:off")
        assert await client.get("{a}:off") == b"1"


async def test_the_library_client_cannot_start_under_the_documented_acl(cluster):
    """If this fails, redis-py's client may be able to replace `topology.Cluster`."""
    for server in cluster.servers:
        server.add_documented_user()
    async with library_client(cluster, username="a2a-proxy", password="PASSWORD", retry=NO_RETRY) as client:
        with pytest.raises(NoPermissionError, match="'command' command"):
            await client.eval("return 1", 1, "a2a:key")
        for server in cluster.servers:
            server.client.execute_command("ACL SETUSER", "a2a-proxy", "+command")
        assert await client.eval("return 1", 1, "a2a:key") == 1
