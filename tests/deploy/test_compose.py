"""The compose file as Compose itself reads it, with each service run as a process."""

import json
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from tests.deploy.dockerfile import ENTRYPOINT, IMAGE
from tests.deploy.tools import ROOT, Failed, run
from tests.support.exchange import fetch
from tests.support.waiting import eventually


def services(**environment):
    read = run("docker-compose", "config", "--format", "json", cwd=ROOT / "deploy", env=environment)
    return json.loads(read)["services"]


def process(machine, name, service, command=None):
    """What `Machine.start` takes, with the archive turned on as the manual says."""
    network = service.get("network_mode", name).removeprefix("service:")
    mounts = service.get("volumes", [])
    paths = {mount["target"]: machine.folder / name / Path(mount["source"]).name for mount in mounts}
    paths |= {
        mount["target"]: machine.folder / mount["source"] for mount in mounts if mount["type"] == "volume"
    }
    for mount in mounts:
        paths[mount["target"]].mkdir(parents=True, exist_ok=True)
        for file in Path(mount["source"]).iterdir() if mount["type"] == "bind" else ():
            text = file.read_text().replace("# archive:", "archive:")
            (paths[mount["target"]] / file.name).write_text(machine.local(text, network, paths))
    ours = service["image"] == "a2a-trust-proxy"
    command = command or (service.get("entrypoint") or ENTRYPOINT * ours) + (service.get("command") or [])
    workdir = service.get("working_dir", IMAGE["WORKDIR"] if ours else "/data")
    return command, service.get("environment", {}), network, paths, paths.get(workdir)


async def test_each_agent_calls_the_other_through_both_proxies(machine):
    found = services(REDIS_PASSWORD="0123456789abcdef")
    for name in TopologicalSorter({n: s.get("depends_on", ()) for n, s in found.items()}).static_order():
        service = found[name]
        if "restart" not in service:
            machine.run(*process(machine, name, service))
            continue
        _, _, network, *_ = started = process(machine, name, service)
        machine.start(*started)
        await machine.listening(network, {"redis": 6379, "planner": 9000, "hotels": 9000}.get(name, 9090))
        if check := service.get("healthcheck"):
            machine.run(check["test"][1:], *started[1:])

    for caller, capability, score in (("planner", "hotel-booking", 85), ("hotels", "trip-planning", 90)):
        send = ["a2a-proxy", "send", "-c", f"{caller}.yaml", capability, "hello"]
        assert f"(trust {score})" in machine.run(
            *process(machine, f"{caller}-proxy", found[f"{caller}-proxy"], send)
        )

    token = (machine.folder / "keys/admin.token").read_text().strip()
    receipts = machine.url("hotels-proxy", 9090) + "/api/receipts"
    assert (await fetch(receipts)).status == 401
    assert len((await fetch(receipts, headers={"Authorization": f"Bearer {token}"})).json["items"]) == 2
    await eventually(lambda: list(machine.folder.glob("archive/hotels/segments/*/*.jsonl")))


def test_a_second_start_keeps_the_keys(machine):
    setup = process(machine, "setup", services(REDIS_PASSWORD="x")["setup"])
    made = []
    for _ in range(2):
        machine.run(*setup)
        made.append({file.name: file.read_text() for file in (machine.folder / "keys").iterdir()})
    assert made[0] == made[1] and len(made[0]) == 4


def test_services_are_confined_and_agents_get_no_key_or_port():
    for name, service in services(REDIS_PASSWORD="x").items():
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        if name in ("planner", "hotels"):
            assert not {"volumes", "environment", "ports"} & service.keys()


def test_each_proxy_has_a_temporary_folder_on_disk():
    found = services(REDIS_PASSWORD="x")
    for name in "planner-proxy", "hotels-proxy":
        (mount,) = (each for each in found[name]["volumes"] if each["target"] == "/tmp")
        assert mount["type"] == "volume" and not mount.get("read_only")


def test_there_is_no_default_password():
    with pytest.raises(Failed, match="REDIS_PASSWORD"):
        services()
