import uuid

import pytest

from a2a_proxy.store.connect import open_store
from tests.support.redis import RedisCluster, RedisSentinel, RedisServer

LAUNCHERS = {"redis": RedisServer, "sentinel": RedisSentinel, "cluster": RedisCluster}


@pytest.fixture(scope="module", params=["sqlite", *LAUNCHERS])
def servers(request, tmp_path_factory):
    if request.param == "sqlite":
        yield None
        return
    with LAUNCHERS[request.param](tmp_path_factory.mktemp("redis"), password="hunter2") as running:
        yield running


@pytest.fixture
async def connect():
    """Opens stores that share a prefix of their own, and closes them after the test."""
    own_prefix, stores = uuid.uuid4().hex, []

    def connect(url, prefix=own_prefix):
        stores.append(open_store(url, prefix))
        return stores[-1]

    yield connect
    for store in stores:
        await store.close()


@pytest.fixture
def url(servers, tmp_path):
    return servers.url if servers else f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
def store(connect, url):
    return connect(url)
