"""The probe by which an outbound call learns that the store takes writes."""

import asyncio

import pytest

from a2a_proxy.store import keys, probe
from a2a_proxy.store.probe import Probe, require_success
from a2a_proxy.wire.refusal import Reason, Refusal
from tests.support.redis import RedisServer


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path) as running:
        yield running


async def test_calls_share_a_probe_that_outlives_the_one_that_began_it(connect, redis, monkeypatch):
    store = connect(redis.url)
    monkeypatch.setattr(probe, "monotonic", lambda: 1000)
    prober = Probe(store)
    first, second = await asyncio.gather(prober.start(), prober.start())
    leaving = asyncio.create_task(require_success(first))
    await asyncio.sleep(0)
    leaving.cancel()

    await require_success(second)

    assert first is second
    assert await store.get([keys.PING]) == ["1"]
    assert await prober.start() is None


async def test_a_probe_that_failed_refuses_each_call_and_spares_none_the_next(connect, redis):
    prober = Probe(connect(redis.url))
    redis.kill()
    probing = await prober.start()
    for _ in range(2):
        with pytest.raises(Refusal) as raised:
            await require_success(probing)
        assert raised.value.reason is Reason.STORE_UNAVAILABLE

    redis.start()
    again = await prober.start()

    assert again not in (None, probing)
    await require_success(again)
