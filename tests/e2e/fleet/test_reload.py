"""A running proxy takes up changed files, all or nothing."""

import asyncio
import gc
import shutil
from pathlib import Path
from weakref import ref

import psutil
import pytest
import yaml

from tests.e2e.routing.test_grpc import send as grpc_send
from tests.support import names
from tests.support.caller import UNSIGNED, Caller
from tests.support.ports import free_port
from tests.support.proxy import Proxy, merged
from tests.support.registry import Registry
from tests.support.waiting import eventually

STRICT = {"agents": {"hotels": {"callers": {"min_trust": 50}}}}
LOW_TRUST = "TRUST_SCORE_BELOW_THRESHOLD"


@pytest.fixture
async def scene(stage):
    return await stage(outbound=False)


def edit(proxy, changes):
    """Changes the file, and does not tell the proxy."""
    proxy.config = merged(proxy.config, changes)
    proxy.write()


async def until(caller, refusal):
    async def is_so():
        return (await caller.send()).refusal == refusal

    await eventually(is_so, timeout=15)


async def test_sighup_reloads_even_what_has_not_changed(stage):
    proxy = (await stage(outbound=False, process=True)).inbound

    await proxy.reload()

    assert await proxy.metric("a2a_proxy_reloads_total", result="ok") == 1


async def test_a_reload_warns_once_of_a_setting_that_it_brings(scene):
    await scene.inbound.reload({"agents": {"hotels": {"mode": "audit"}}})
    await scene.inbound.reload()

    warned = [line["detail"] for line in scene.inbound.logs if line["event"] == "config warning"]
    assert sum("agents.hotels.mode" in detail for detail in warned) == 1


async def test_a_reload_repeats_no_warning_of_the_start_even_on_another_line(
    agent, start, tmp_path, monkeypatch
):
    proxy = Proxy(tmp_path, {"agents": {"hotels": {"url": agent.url, "mode": "audit"}}})
    monkeypatch.chdir(proxy.directory)
    proxy.path = Path(proxy.path.name)  # A reload names the file by its absolute path.
    await start(proxy)
    await proxy.reload()
    await proxy.reload({"log": {"level": "info"}})

    warned = [line["detail"] for line in proxy.logs if line["event"] == "config warning"]
    assert sum("agents.hotels.mode" in detail for detail in warned) == 1


async def test_a_changed_config_and_a_changed_registry_file_are_noticed(scene):
    edit(scene.inbound, STRICT)
    await until(scene.caller("bob"), LOW_TRUST)

    scene.registry["bob"]["trust_score"] = 60
    scene.inbound.write()
    await until(scene.caller("bob"), None)

    assert await scene.inbound.metric("a2a_proxy_reloads_total", result="ok") == 2


async def test_a_changed_key_is_noticed(scene):
    (scene.inbound.directory / "hotels.key").write_text(names.seed("new").hex())

    await until(caller := scene.caller(), "WRONG_AUDIENCE")
    caller.audience = names.did("new")
    assert (await caller.send()).state == "completed"


async def test_a_config_maps_swap_of_links_is_noticed_each_time(scene):
    """The kubelet writes a new folder, renames a link to it over `..data`, and removes the old one."""
    proxy, folder = scene.inbound, scene.inbound.directory
    config = yaml.safe_load(proxy.path.read_text())

    def publish(number, minimum):
        (folder / f"..{number}").mkdir()
        changed = merged(config, {"agents": {"hotels": {"callers": {"min_trust": minimum}}}})
        (folder / f"..{number}" / proxy.path.name).write_text(yaml.safe_dump(changed))
        (folder / "..new").symlink_to(f"..{number}")
        (folder / "..new").replace(folder / "..data")
        shutil.rmtree(folder / f"..{number - 1}", ignore_errors=True)

    await proxy.stop()
    publish(1, 10)
    proxy.path.unlink()
    proxy.path.symlink_to(f"..data/{proxy.path.name}")
    await proxy.runner.start()

    for number, minimum, refusal in ((2, 50, LOW_TRUST), (3, 20, None)):
        publish(number, minimum)
        await until(scene.caller("bob"), refusal)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a2a-proxy.yaml", b"agents: [", "a2a-proxy.yaml:2"),
        ("a2a-proxy.yaml", b"", "a2a-proxy.yaml"),
        ("a2a-proxy.yaml", b"\xff\xfe\x00", "a2a-proxy.yaml"),
        ("a2a-proxy.yaml", None, "a2a-proxy.yaml"),
        ("registry.yaml", b"agents: [{did: nonsense}]", "registry.yaml:1"),
        ("registry.yaml", b"", "registry.yaml"),
        ("hotels.key", b"0123", "hotels.key"),
        ("hotels.key", None, "hotels.key"),
    ],
)
async def test_a_bad_file_keeps_the_old_config_until_it_is_mended(scene, name, content, said):
    proxy, path = scene.inbound, scene.inbound.directory / name
    edit(proxy, STRICT)
    path.unlink() if content is None else path.write_bytes(content)

    assert said in (await proxy.logged(event="reload failed", level="error"))["detail"]
    assert await proxy.metric("a2a_proxy_config_ok") == 0
    assert await proxy.metric("a2a_proxy_reloads_total", result="failed") >= 1
    assert (await proxy.admin("/readyz")).status == 200
    assert (await scene.caller("bob").send()).state == "completed"

    proxy.path.unlink(missing_ok=True)
    proxy.write()
    await until(scene.caller("bob"), LOW_TRUST)
    assert await proxy.metric("a2a_proxy_config_ok") == 1


async def test_a_config_that_arrives_before_a_file_that_it_names_is_loaded_when_that_does(scene):
    """A ConfigMap and a Secret reach a pod at different times."""
    edit(
        scene.inbound, merged(STRICT, {"agents": {"rail": {"url": scene.agent.url, "key_file": "late.key"}}})
    )
    await scene.inbound.logged(event="reload failed")

    (scene.inbound.directory / "late.key").write_text(names.seed("rail").hex())

    await until(scene.caller("bob"), LOW_TRUST)


async def test_keys_that_need_a_restart_are_named_and_nothing_else_changes(scene, tls):
    proxy, original = scene.inbound, scene.inbound.config
    elsewhere = f"127.0.0.1:{free_port()}"
    for key, change in {
        "store": {"store": "sqlite:///other.db"},
        "store_prefix": {"store_prefix": "other"},
        "traces": {"traces": {"endpoint": f"http://{elsewhere}"}},
        "inbound.listen": {"inbound": {"listen": elsewhere}},
        "inbound.grpc_listen": {"inbound": {"grpc_listen": elsewhere}},
        "inbound.tls": {"inbound": {"tls": tls.config}},
        "admin.listen": {"admin": {"listen": elsewhere}},
    }.items():
        await proxy.reload(STRICT | change)
        proxy.config = original

        line = await proxy.logged(event="reload failed")
        assert line["detail"].startswith(f"{key} can change only with a restart")
        assert (await scene.caller("bob").send()).state == "completed"


async def test_a_stream_that_is_still_admitted_outlasts_reloads(stage):
    scene = await stage()
    async with scene.local("alice").request("stream", text="hold").open() as stream:
        await stream.next_event()
        for proxy in (scene.inbound, scene.outbound):  # this key replaces their connection pools too
            await proxy.reload({"limits": {"connect": "4s"}})
        await scene.inbound.reload(STRICT)
        assert (await scene.local("bob").send()).refusal == LOW_TRUST

        await scene.agent.release()
        await stream.finish()

    assert stream.state == "completed"


async def test_a_reload_forgets_no_nonce_owner_rate_or_registry_answer(stage, start):
    registry = await start(Registry())
    registry.add(names.did("carol"), trustScore=70)
    scene = await stage(
        hotels={"callers": {"rate": "2/1h"}}, outbound=False, inbound={"registry": {"url": registry.url}}
    )
    carol = scene.caller("carol")
    request = carol.request()
    task = (await request.send()).task
    registry.down = True

    await scene.inbound.reload(STRICT)

    assert (await request.send()).refusal == "REPLAYED"
    assert (await scene.caller("alice").call("get", task)).refusal == "TASK_NOT_FOUND"
    assert (await carol.call("get", task)).task == task
    assert (await carol.send()).refusal == "RATE_LIMITED"


async def test_the_log_level_is_reloaded(stage):
    scene = await stage(outbound=False, process=True)
    await scene.inbound.reload({"log": {"level": "warning"}})

    await scene.caller().send()
    await scene.agent.stop()
    await scene.caller().send()

    await scene.inbound.logged(event="call", level="warning")
    assert [line["level"] for line in scene.inbound.logs if line["event"] == "call"] == ["warning"]


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def running(proxy):
    return proxy.runner._server.state.runtime


async def test_old_connections_close_when_their_last_call_ends(stage, no_collector):
    scene = await stage(outbound=False, grpc=True)
    port = int(scene.agent.grpc_address.rpartition(":")[2])

    def channels():
        return sum(
            each.raddr[1:2] == (port,) and each.status == "ESTABLISHED"
            for each in psutil.Process().net_connections()
        )

    async def open_a_channel():
        assert await grpc_send(scene.inbound.config["inbound"]["grpc_listen"]) is None

    await scene.inbound.reload({"agents": {"hotels": {"callers": {"accept": ["proof", "anonymous"]}}}})
    await open_a_channel()
    async with scene.caller().request("stream", text="hold").open() as stream:
        await stream.next_event()
        for seconds in range(6, 10):
            await scene.inbound.reload({"limits": {"connect": f"{seconds}s"}})
            await open_a_channel()
        await eventually(lambda: channels() == 2, timeout=5)
        await scene.agent.release()
        await stream.finish()

    assert stream.state == "completed"
    await eventually(lambda: channels() == 1, timeout=5)


@pytest.mark.parametrize("operation", ["stream", "send"])
async def test_calls_under_way_hold_no_old_registry_and_no_other_agent(stage, no_collector, operation):
    scene = await stage()
    scene.inbound.config["agents"]["rail"] = {"url": scene.agent.url}
    await scene.inbound.reload()
    caller = Caller("alice", scene.outbound.via("alice", "/capability/hotel-booking/"), sign=UNSIGNED)
    calls, old = [], []

    for turn in range(3):
        calls.append(asyncio.create_task(caller.request(operation, text="hold").send()))
        await eventually(lambda: len(scene.agent._behaviour.held) == len(calls))
        scene.registry["bob"]["trust_score"] = turn
        for proxy, other in ((scene.inbound, "rail"), (scene.outbound, "bob")):
            old += [ref(running(proxy).registry.file), ref(running(proxy).config.agents[other])]
            await proxy.reload()

    await eventually(lambda: not any(each() for each in old), timeout=5)
    await scene.agent.release()
    assert [reply.state for reply in await asyncio.gather(*calls)] == ["completed"] * 3


async def test_a_reload_keeps_what_has_not_changed_in_the_registry_file(scene):
    first = running(scene.inbound).registry.file
    await scene.inbound.reload(STRICT)
    assert running(scene.inbound).registry.file is first

    scene.registry["bob"]["trust_score"] = 60
    await scene.inbound.reload()

    records = running(scene.inbound).registry.file.records
    assert [record.name for record in records if record not in first.records] == ["bob"]
