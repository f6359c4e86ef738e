"""A registry that goes down or comes back gets a log line and a metric."""

import pytest

from a2a_proxy.directory import http_registry
from a2a_proxy.server import periodic, registry_reader
from tests.support.names import did
from tests.support.registry import Registry
from tests.support.waiting import eventually

UP = "a2a_proxy_registry_up"


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    for module in (periodic, http_registry):
        monkeypatch.setattr(module, "CHECK_SECONDS", 0.05)


@pytest.fixture
async def registry(start):
    registry = await start(Registry())
    registry.add(did("carol"), trustScore=90)
    return registry


@pytest.fixture
async def scene(stage, registry):
    return await stage(outbound=False, inbound={"registry": {"url": registry.url, "cache": "0s"}})


def changes(proxy):
    return [(line["event"], line["kind"]) for line in proxy.logs if line["event"].startswith("registry ")]


@pytest.mark.parametrize("fault", [{"down": True}, {"junk": b"[]"}])
async def test_an_outage_that_stale_records_hide_from_callers(scene, registry, fault):
    proxy, carol = scene.inbound, scene.caller("carol")
    assert (await carol.send()).state == "completed"
    assert await proxy.metric(UP, kind="http") == 1

    vars(registry).update(fault)
    assert (await carol.send()).state == "completed"
    line = await proxy.logged(event="registry down")
    assert line["level"] == "error" and "registry.max_stale" in line["detail"]
    assert [await proxy.metric(UP, kind=kind) for kind in ("http", "file")] == [0, 1]

    registry.down, registry.junk = False, None
    await proxy.logged(event="registry up")
    assert await proxy.metric(UP, kind="http") == 1
    assert changes(proxy) == [("registry down", "http"), ("registry up", "http")]


async def test_an_idle_proxy_notices_too(stage, registry, monkeypatch):
    monkeypatch.setattr(http_registry, "IDLE_CHECK_SECONDS", 0.05)
    scene = await stage(outbound=False, inbound={"registry": {"url": registry.url}})
    await registry.stop()
    await scene.inbound.logged(event="registry down", kind="http")


async def test_a_registry_that_leaves_the_config_leaves_the_metrics(scene, registry):
    registry.down = True
    await scene.caller("carol").send()
    await scene.inbound.logged(event="registry down")
    del scene.inbound.config["registry"]["url"]
    await scene.inbound.reload()

    async def is_gone():
        return b'registry_up{kind="http"}' not in (await scene.inbound.admin("/metrics")).body

    await eventually(is_gone)
    assert changes(scene.inbound) == [("registry down", "http")]


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_text("agents: 7")])
async def test_a_file_that_is_gone_or_bad(scene, spoil):
    proxy = scene.inbound
    spoil(proxy.directory / "registry.yaml")
    assert "registry.yaml" in (await proxy.logged(event="registry down"))["detail"]
    assert [await proxy.metric(UP, kind=kind) for kind in ("http", "file")] == [1, 0]

    proxy.write()
    await proxy.logged(event="registry up")
    assert await proxy.metric(UP, kind="file") == 1
    assert changes(proxy) == [("registry down", "file"), ("registry up", "file")]


async def test_a_file_that_has_grown_too_large(scene, monkeypatch):
    proxy, path = scene.inbound, scene.inbound.directory / "registry.yaml"
    good = path.read_bytes()
    monkeypatch.setattr(registry_reader, "MAX_BYTES", len(good))

    path.write_bytes(good + b"\n")
    assert "is larger than" in (await proxy.logged(event="registry down", kind="file"))["detail"]

    path.write_bytes(good)
    await proxy.logged(event="registry up", kind="file")
