"""Fixtures for end-to-end tests. They import what they need, so that unit tests do not wait for the SDK."""

from contextlib import AsyncExitStack
from functools import partial

import pytest

# Each of these needs more tools, and has its own make target.
collect_ignore = ["interop", "frameworks", "console", "deploy", "s3"]


@pytest.fixture
async def start():
    """`await start(service)` returns it running, and stops it when the test ends."""
    async with AsyncExitStack() as running:

        async def start(service):
            running.push_async_callback(service.stop)
            await service.start()
            return service

        yield start


@pytest.fixture
def stage(start, tmp_path):
    """`await stage(...)`: see tests/support/scene.py."""
    from tests.support import scene

    return partial(scene.stage, start, tmp_path)


@pytest.fixture
async def scene(stage):
    return await stage()


@pytest.fixture
def run_proxy(start, tmp_path):
    """`await run_proxy(config, ...)`: see tests/support/proxy.py."""
    from tests.support.proxy import Proxy

    return lambda config, **options: start(Proxy(tmp_path, config, **options))


@pytest.fixture
async def agent(start):
    from tests.support.agent import Agent

    return await start(Agent())


@pytest.fixture
def tls(tmp_path):
    from tests.support.tls import Tls

    return Tls(tmp_path)


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """One Redis for all tests, where each proxy has a prefix of its own. To break Redis, start another."""
    from tests.support.redis import RedisServer

    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture(params=["sqlite", "redis"])
def each_store(request):
    """Runs a test on both stores: `await stage(store=each_store)`."""
    return request.getfixturevalue("redis_url") if request.param == "redis" else None
