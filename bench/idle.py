"""What a proxy costs to start and at rest, beside the last release."""

import os
import statistics
import subprocess
import sys
from typing import NamedTuple

import yaml

from bench import load
from bench.measure import VERIFIED, bar, table
from tests.support.release import RELEASE

PROXY = [sys.executable, "-m", "a2a_proxy"]
MEASURES = ["Time to listening, ms", "CPU to listening, ms", "Resident memory after one call, MB"]


class Installation(NamedTuple):
    """A version of the proxy, with the files that its own `init` wrote."""

    command: list
    environment: dict
    port: int
    did: str


async def beside_release(rig, options):
    rows = []
    for store, url in ("SQLite", None), ("Redis", rig.redis.url):
        old = _install(rig, f"old-{store}", rig.released, url)
        new = _install(rig, f"new-{store}", os.environ, url)
        rounds = []
        for turn in range(options.rounds + 1):
            if turn % 2:  # No place is always the better.
                after, before = await _run(rig, new), await _run(rig, old)
            else:
                before, after = await _run(rig, old), await _run(rig, new)
            rounds += [list(zip(before, after, strict=True))] if turn else []  # The first compiles the code.
        for measure, pairs in zip(MEASURES, zip(*rounds, strict=True), strict=True):
            ratio = statistics.median(after / before for before, after in pairs)
            rows.append([store, measure, *map(_spread, zip(*pairs, strict=True)), bar(ratio, 1)])
    headings = ["Store", "Measure", f"{RELEASE}: median (range)", "This code", "Ratio"]
    table("Start and rest, with the config that `init` writes", headings, rows)


def _install(rig, name, environment, store):
    """Python may keep its bytecode, as it does after an install."""
    environment = {key: value for key, value in environment.items() if key != "PYTHONDONTWRITEBYTECODE"}
    folder = rig.folder / name
    folder.mkdir()
    path = folder / "a2a-proxy.yaml"
    init = [*PROXY, "init", rig.agent.url, "-c", path]
    subprocess.run(init, env=environment, check=True, capture_output=True)
    if store:
        path.write_text(f"{path.read_text()}store: {store}\nstore_prefix: {name}\n")
    config = yaml.safe_load(path.read_text())
    (entry,) = yaml.safe_load((folder / config["registry"]["file"]).read_text())["agents"]
    port = int(config["outbound"]["listen"].rpartition(":")[2])
    return Installation([*PROXY, "serve", "-c", path], environment, port, entry["did"])


async def _run(rig, installation):
    """The agent calls itself, so the call passes both the outbound side and the inbound."""
    proxy = rig.run(installation.command, installation.port, installation.environment)
    cpu = proxy.cpu()
    await load.send(proxy.port, [load.request(f"/did/{installation.did}/")], 1, VERIFIED)
    memory = proxy.memory()
    proxy.stop()
    return proxy.start_seconds * 1e3, cpu * 1e3, memory / 1e6


def _spread(samples):
    return f"{statistics.median(samples):,.1f} ({min(samples):,.1f} to {max(samples):,.1f})"
