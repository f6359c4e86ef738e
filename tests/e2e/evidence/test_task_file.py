"""`receipts show --out`, and what an outsider makes of the file."""

import codecs
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.e2e.evidence.shown import folder_of, items, receipts, settled, shown
from tests.e2e.evidence.test_show import two_turns
from tests.support.names import PAIRS, did


@pytest.fixture
def file(tmp_path):
    return tmp_path / "task.jsonl"


@pytest.mark.parametrize(("version", "binding"), PAIRS)
async def test_an_outsider_reads_one_task_and_nothing_of_any_other(recorded, file, version, binding):
    scene = await recorded(grpc=binding == "GRPC")
    alice = await scene.client("alice", version, binding)
    others = [await alice.send("a secret")]
    task = await two_turns(alice)
    others.append(await alice.send("a secret"))

    found = await shown(scene.inbound, "--task", task, "--out", file)
    await scene.inbound.stop()
    shutil.rmtree(scene.inbound.directory)
    shutil.rmtree(folder_of(scene.inbound))

    assert await items(file, "--signer", scene.did) == found
    assert file.stat().st_mode & 0o777 == 0o600
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    assert {line["task"] for line in lines if line["type"] == "receipt"} == {task}
    assert not any(text in file.read_text() for text in ("a secret", *(each.id for each in others)))
    verdict = json.loads((await receipts("verify", file, "--json", "--signer", scene.did)).stdout)
    assert (verdict["ok"], verdict["selection"], verdict["verdicts"]) == (True, {"task": task}, {"signed": 9})


async def test_a_change_or_another_signer_fails_both_commands_and_an_editor_does_not(recorded, file):
    scene = await recorded(outbound=False)
    found = await shown(scene.inbound, "--task", (await scene.caller().send("pay 100")).task, "--out", file)
    true = file.read_bytes()

    file.write_bytes(codecs.BOM_UTF8 + true.replace(b"\n", b"\r\n"))
    await scene.caller().send("another task")
    assert await items(file) == await items(file, "-c", scene.inbound.path) == found
    assert (await receipts("verify", file)).stdout.startswith("OK: 1 receipt and 2 bodies")

    for command in "show", "verify":
        file.write_bytes(true)
        assert (
            "which no --signer names"
            in (await receipts(command, file, "--signer", did("bob"), code=1)).stderr
        )
        file.write_bytes(true.replace(b"pay 100", b"pay 900", 1))
        result = await receipts(command, file, code=1)
        assert ("line 2: it was changed" in result.stderr, result.stdout) == (True, "")


async def test_two_sides_files_are_compared_and_each_has_only_its_own_receipts(recorded, tmp_path):
    scene = await recorded()
    task = (await scene.local().send("hello")).task
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    await shown(scene.outbound, "--task", task, "--out", theirs)
    await shown(scene.inbound, "--task", task, "--out", ours, theirs, folder_of(scene.outbound))

    assert {tuple(each["recorded_by"]) for each in await items(ours)} == {(scene.did,)}
    assert {len(each["recorded_by"]) for each in await items(ours, theirs)} == {2}
    assert (
        "already exists"
        in (await receipts("show", "-c", scene.inbound.path, "--task", task, "--out", ours, code=2)).stderr
    )


async def test_a_push_config_and_other_tasks_are_warned_of_and_can_be_withheld(recorded, file):
    scene = await recorded(outbound=False, hotels={"webhooks": {"allow": ["hooks.example"]}})
    earlier = (await scene.caller().send("earlier")).task
    task = (await scene.caller().send("ask", referenceTaskIds=[earlier])).task
    hook = await scene.caller().call("set_push", task, webhook="https://hooks.example/s3cret")
    request = hook.headers["X-Request-Id"]
    await settled(scene.inbound)
    command = "show", "-c", scene.inbound.path, "--task", task, "--out", file

    warnings = (await receipts(*command)).stderr
    assert f"Request '{request}' has a push notification config" in warnings
    assert f"names other tasks: '{earlier}'" in warnings
    assert "s3cret" in file.read_text()

    file.unlink()
    assert "id of no call" in (await receipts(*command, "--withhold", "typo", code=2)).stderr
    await receipts(*command, "--withhold", request)
    assert "s3cret" not in file.read_text()
    assert (await items(file))[-1]["absent"] == "withheld"


@pytest.mark.parametrize("forgery", ["a body", "the store", "the archive"])
async def test_nothing_is_signed_over_a_forgery(recorded, stage, tmp_path, file, forgery):
    scene = await recorded(outbound=False)
    task = (await scene.caller().send("pay 100")).task
    proxy = scene.inbound
    await settled(proxy)
    await proxy.stop()
    if forgery == "a body":
        [pack] = folder_of(proxy).rglob("*.pack")
        pack.write_bytes(pack.read_bytes().replace(b"pay 100", b"pay 900"))
    elif forgery == "the store":
        [database] = proxy.directory.glob("*.db")
        with closing(sqlite3.connect(database)) as store, store:
            store.execute("UPDATE receipts SET line = CAST(replace(line, 'completed', 'canceled') AS BLOB)")
    else:  # All of it is well formed, and the config's agent has another key.
        (proxy.directory / "hotels.key").write_text("11" * 32)

    alone = ["--no-archive"] * (forgery == "the store")
    result = await receipts("show", "-c", proxy.path, "--task", task, "--out", file, *alone, code=1)

    causes = {"a body": "request was changed", "the store": "hash is not the signed one"}
    assert causes.get(forgery, "none of the config's keys") in result.stderr
    assert not file.exists()
