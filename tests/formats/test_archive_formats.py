"""Every released format of the archive, and of a task's file, still opens whole."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from a2a_proxy.archive.segments import VERSION
from tests.archive.sample import settings
from tests.config.command import run
from tests.support.names import did

HERE = Path(__file__).parent


@pytest.fixture(params=range(1, VERSION + 1))
def folder(request):
    return HERE / f"archive-{request.param}"


def verified(folder):
    key = folder / "bodies.key"
    result = run("receipts", "verify", folder, "--key-file", key, "--signer", did("hotels"), "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def said(*arguments):
    items = map(json.loads, run("receipts", "show", *arguments, "--json").stdout.splitlines())
    return [(part["text"], item["verdict"]) for item in items for part in item.get("parts", ())]


def test_it_verifies_with_its_bodies(folder):
    report = verified(folder)

    assert report["bodies"] == {
        "checked": report["receipts"] - 2,
        "erased": 1,
        "expired": 0,
        "missing": 0,
        "encrypted": 0,
    }


def test_a_task_is_found_by_the_index_and_its_file_reads(folder):
    conversation = [(text, "signed") for text in ("ask", "What else?", "done", "echo: done")]

    assert said(folder, "--context", "trip") == conversation[:2]
    assert said(folder / "task.jsonl", "--signer", did("hotels")) == conversation


async def test_a_proxy_continues_it(folder, tmp_path, stage):
    copy = shutil.copytree(folder, tmp_path / "archive")
    scene = await stage(inbound={"archive": settings(copy)}, outbound=False)
    await scene.caller().send()
    await scene.inbound.stop()

    before, after = [await asyncio.to_thread(verified, each) for each in (folder, copy)]
    assert after["receipts"] == before["receipts"] + 1
