"""What a new user runs, as real processes."""

import asyncio
import os
import re
import sys
from asyncio.subprocess import PIPE, STDOUT
from contextlib import suppress
from pathlib import Path

import aiohttp
import pytest

from a2a_proxy.cli import init_listeners
from a2a_proxy.config.loader import load
from tests.config.command import run
from tests.config.folder import ROOT
from tests.support.client import Client, state
from tests.support.exchange import fetch
from tests.support.ports import free_port
from tests.support.waiting import eventually


@pytest.mark.slow
async def test_the_hotel_booking_asks_books_reaches_its_limit_and_is_revoked():
    ports = {f"{name}_PORT": str(free_port()) for name in ("PROXY", "OUTBOUND", "ADMIN", "HOTEL")}
    environment = os.environ | ports | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = await asyncio.create_subprocess_exec(
        ROOT / "examples/hotel-booking/run.sh", env=environment, stdout=PIPE, stderr=STDOUT
    )
    output = (await script.communicate())[0].decode()

    assert script.returncode == 0, output
    told = re.findall(r'Rooms are|Booked a night for 0x|DELEGATION_\w+|SPEND_\w+|"USD": "[\d.]+"', output)
    assert told == [
        "Rooms are",
        "DELEGATION_REQUIRED",
        *["Booked a night for 0x"] * 2,
        "SPEND_LIMIT_EXCEEDED",
        '"USD": "50.00"',
        "DELEGATION_REVOKED",
    ], output


async def test_what_init_writes_for_an_sdk_agent_can_be_served_called_and_explained(
    agent, start, tmp_path, monkeypatch
):
    monkeypatch.setattr(init_listeners, "PORTS", (free_port(), free_port(), free_port()))
    path = tmp_path / "a2a-proxy.yaml"
    assert (await asyncio.to_thread(run, "init", agent.url, "-c", path)).exit_code == 0
    config = load(path).config
    own = config.agents["hotels"].did

    async def ready():
        with suppress(aiohttp.ClientError):
            return (await fetch(f"{config.admin.public_url}/readyz")).status == 200

    proxy = await asyncio.create_subprocess_exec(sys.executable, "-m", "a2a_proxy", "serve", "-c", path)
    try:
        await eventually(ready, timeout=60)
        client = await start(Client(f"{config.outbound.public_url}/did/{own}/"))
        assert state(await client.send("hello")) == "completed"
        again = await asyncio.to_thread(run, "init", config.inbound.public_url, "-c", tmp_path / "b/a.yaml")
    finally:
        proxy.terminate()
        await proxy.wait()

    trial, sent = agent.seen
    assert trial.headers["Trust-Caller"] == own
    assert (sent.headers["Trust-Caller"], sent.headers["Trust-Score"]) == (own, "50")
    assert again.exit_code == 1 and "already behind an a2a-proxy" in again.stderr
    assert [run("explain", "-c", path, option, own).exit_code for option in ("--caller", "--target")] == [
        0,
        0,
    ]
