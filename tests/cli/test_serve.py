"""`serve` as a process. tests/e2e/fleet has its reloads and draining."""

import signal
import socket
import subprocess
import sys

import pytest

from tests.support.caller import Caller
from tests.support.names import did
from tests.support.ports import free_port
from tests.support.proxy import Proxy


def config(url="http://127.0.0.1:9", **more):
    return {"agents": {"hotels": {"url": url}}, **more}


def failure(folder, *arguments):
    """What a `serve` that cannot start says."""
    command = sys.executable, "-m", "a2a_proxy", "serve", *map(str, arguments)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert "Traceback" not in done.stderr and "Unclosed" not in done.stderr
    return done.stderr


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
async def test_it_serves_until_a_signal_and_logs_only_json(run_proxy, agent, how):
    proxy = await run_proxy(config(agent.url), process=True)
    assert (await Caller("alice", proxy.url("hotels"), did("hotels")).send()).state == "completed"

    await proxy.runner.stop(how)

    assert proxy.runner.process.returncode == 0
    events = [line["event"] for line in proxy.logs if line["event"] != "config warning"]
    assert events == ["serving", "call", "draining", "stopped"]


@pytest.mark.parametrize("key", ["inbound.listen", "inbound.grpc_listen", "admin.listen"])
def test_a_port_in_use(tmp_path, key):
    section, name = key.split(".")
    with socket.create_server(("127.0.0.1", port := free_port())):
        (proxy := Proxy(tmp_path, config(**{section: {name: f"127.0.0.1:{port}"}}))).write()

        assert f"{key}: cannot listen on 127.0.0.1:{port}" in failure(proxy.directory)


def test_a_misspelt_key(tmp_path):
    (proxy := Proxy(tmp_path, config(limits={"boddy": "1MiB"}))).write()
    line = proxy.path.read_text().splitlines().index("  boddy: 1MiB") + 1

    said = failure(tmp_path, "-c", proxy.path)

    assert f"a2a-proxy.yaml:{line}" in said and "boddy" in said and "body" in said


def test_no_config(tmp_path):
    assert "a2a-proxy.yaml" in failure(tmp_path)


def test_a_bad_registry_file(tmp_path):
    (proxy := Proxy(tmp_path, config(), registry=[{"did": "nobody", "name": "x"}])).write()

    assert "registry.yaml:2" in failure(proxy.directory)


def test_a_store_that_is_no_database(tmp_path):
    (proxy := Proxy(tmp_path, config(store="sqlite:///notes.txt"))).write()
    (notes := proxy.directory / "notes.txt").write_text(text := "my notes\n" * 100)

    assert "notes.txt" in failure(proxy.directory)
    assert notes.read_text() == text


async def test_an_agent_that_is_not_up_yet_does_not_keep_it_from_starting(run_proxy, agent):
    await agent.stop()
    proxy = await run_proxy(config(agent.url), process=True)
    alice = Caller("alice", proxy.url("hotels"), did("hotels"))

    assert (await alice.send()).refusal == "AGENT_UNREACHABLE"
    await agent.start()
    assert (await alice.send()).state == "completed"
