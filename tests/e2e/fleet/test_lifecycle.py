"""Starting, shedding load and stopping."""

import asyncio
import signal

import aiohttp
import pytest
from a2a.utils.errors import A2AError

from tests.support.client import Client, state
from tests.support.proxy import Proxy
from tests.support.redis import RedisServer
from tests.support.waiting import eventually


async def stopping(stage, **limits):
    scene = await stage(outbound=False, process=True, inbound={"limits": limits})
    return scene, scene.inbound, scene.inbound.runner.process


async def refuses_connections(caller):
    try:
        await caller.send()
    except aiohttp.ClientError as error:
        return isinstance(error, aiohttp.ClientConnectorError)


async def test_sigterm_turns_readiness_off_and_goes_on_serving_until_sigint(stage):
    scene, proxy, process = await stopping(stage, unready="1h")

    process.terminate()
    await proxy.logged(event="draining")

    assert [(await proxy.admin(path)).status for path in ("/readyz", "/healthz")] == [503, 200]
    reply = await scene.caller().send()
    assert (reply.state, reply.headers["Connection"]) == ("completed", "close")
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 0


async def test_sigterm_then_closes_the_listener_and_waits_for_calls_and_streams(stage):
    scene, proxy, process = await stopping(stage, drain="1h")
    async with scene.caller().request("stream", text="hold").open() as stream:
        call = asyncio.create_task(scene.caller().send("hold"))
        await eventually(lambda: len(scene.agent._behaviour.held) == 2)

        process.terminate()
        await eventually(lambda: refuses_connections(scene.caller()))
        await scene.agent.release()
        await stream.finish()

    assert (stream.state, (await call).state) == ("completed", "completed")
    assert await process.wait() == 0
    assert proxy.logs[-1]["event"] == "stopped"
    assert {line["level"] for line in proxy.logs if line["event"] != "config warning"} == {"info"}


async def test_a_grpc_channel_is_sent_away_and_its_call_under_way_goes_on(stage, start):
    """A channel outlives a balancer's choice, so its client calls until it is told to stop."""
    callers, limits = {"callers": {"accept": ["anonymous"]}}, {"limits": {"drain": "1h"}}
    scene = await stage(hotels=callers, inbound=limits, outbound=False, grpc=True, process=True)
    client = await start(Client(scene.url, binding="GRPC"))
    held = asyncio.create_task(client.send("hold"))
    await eventually(lambda: scene.agent.seen)

    scene.inbound.runner.process.terminate()

    async def is_sent_away():
        more = asyncio.wait_for(client.send("more"), 3)  # grpcio can strand a call that crosses its GOAWAY
        return isinstance((await asyncio.gather(more, return_exceptions=True))[0], A2AError)

    await eventually(is_sent_away, timeout=10)
    await scene.agent.release()
    assert state(await held) == "completed"
    assert await scene.inbound.runner.process.wait() == 0


async def test_what_outlasts_the_drain_ends_with_an_error_and_a_receipt(stage):
    scene, proxy, process = await stopping(stage, drain="100ms")
    async with scene.caller().request("stream", text="hold").open() as stream:
        call = asyncio.create_task(scene.caller().send("hold"))
        await eventually(lambda: len(scene.agent._behaviour.held) == 2)

        process.terminate()
        await stream.finish()

    assert stream.error["message"].startswith("OUTCOME_UNKNOWN")
    assert (await call).refusal == "OUTCOME_UNKNOWN"
    assert await process.wait() == 0
    await proxy.start()
    assert len(await proxy.receipts(outcome="OUTCOME_UNKNOWN")) == 2
    assert (await proxy.admin("/api/stats")).json["refusals"] == {"OUTCOME_UNKNOWN": 2}


async def test_a_draining_sidecars_agent_can_still_call_out(stage):
    scene = await stage(
        hotels={"targets": {}}, outbound=False, process=True, inbound={"limits": {"drain": "1h"}}
    )
    async with scene.caller().request("stream", text="hold").open() as stream:
        await stream.next_event()
        scene.inbound.runner.process.terminate()
        await eventually(lambda: refuses_connections(scene.caller()))

        async with aiohttp.request("GET", scene.inbound.via("hotels", "/discover?live=false")) as reply:
            assert reply.status == 200


async def test_calls_past_the_cap_are_refused_and_not_queued(stage):
    scene = await stage(outbound=False, inbound={"limits": {"calls": 1}})
    turned_away = scene.caller().request()
    async with scene.caller().request("stream", text="hold").open() as stream:
        await stream.next_event()

        reply = await turned_away.send()
        assert (reply.status, reply.refusal, len(scene.agent.seen)) == (503, "OVERLOADED", 1)
        assert int(reply.headers["Retry-After"]) >= 1
        assert (await scene.inbound.admin("/readyz")).status == 200
        assert await scene.inbound.metric("a2a_proxy_calls_in_flight") == 1

    async def is_idle():
        return not await scene.inbound.metric("a2a_proxy_calls_in_flight")

    await eventually(is_idle)
    assert (await turned_away.send()).state == "completed"  # its nonce was not used


async def test_large_bodies_past_the_buffer_are_refused_and_small_ones_served(stage):
    scene = await stage(outbound=False, inbound={"limits": {"body": "256KiB", "buffered": "256KiB"}})
    caller, large = scene.caller(), {"padding": "x" * 200_000}
    held = asyncio.create_task(caller.send("hold", metadata=large))
    await eventually(lambda: scene.agent.seen)

    assert (await caller.send(metadata=large)).refusal == "OVERLOADED"
    assert (await caller.send()).state == "completed"

    await scene.agent.release()
    await held
    assert (await caller.send(metadata=large)).state == "completed"


async def test_it_starts_unready_without_redis_and_warns_of_its_settings_when_it_comes(stage, tmp_path):
    redis = RedisServer(tmp_path, "maxmemory-policy allkeys-lru", "appendonly no")
    scene = await stage(store=redis.url, outbound=False)
    proxy = scene.inbound
    await proxy.logged(event="store down")
    assert [(await proxy.admin(path)).status for path in ("/readyz", "/healthz")] == [503, 200]
    assert await proxy.metric("a2a_proxy_store_up") == 0

    with redis:
        await proxy.logged(event="store up")
        assert (await proxy.admin("/readyz")).status == 200
        assert await proxy.metric("a2a_proxy_store_up") == 1
        assert (await scene.caller().send()).state == "completed"

    eviction, persistence = (line["detail"] for line in proxy.logs if line["event"] == "store setting")
    assert "maxmemory-policy allkeys-lru" in eviction
    assert "appendonly yes" in persistence


async def test_a_safe_redis_draws_no_warning(stage, redis_url):
    proxy = (await stage(store=redis_url, outbound=False)).inbound

    assert "store setting" not in {line["event"] for line in proxy.logs}


@pytest.mark.parametrize("fault", ["inbound.listen", "store"])
async def test_a_start_that_fails_says_why_in_one_line(agent, tmp_path, fault):
    faults = {
        "inbound.listen": {"inbound": {"listen": f"127.0.0.1:{agent.port}"}},
        "store": {"store": "sqlite:///hotels.key"},
    }
    proxy = Proxy(
        tmp_path, {"agents": {"hotels": {"url": "http://127.0.0.1:1"}}, **faults[fault]}, process=True
    )

    with pytest.raises(AssertionError, match="the proxy exited"):
        await proxy.start()

    assert proxy.runner.process.returncode in (1, 2)
    (said,) = (line["text"] for line in proxy.logs if line["event"] == "stray")
    assert f"{fault}: " in said
