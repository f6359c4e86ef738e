"""What the optional features stored must open, and go on working. make_features.py tells what is there.

The proxy here has only the new key of `hotels`, so all that is encrypted also needs the stored secrets.
A failure is a change of format: it needs a migration and a new folder, never a changed fixture.
"""

import asyncio
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from a2a_proxy.server import push
from a2a_proxy.store import clock, keys
from a2a_proxy.store.connect import open_store
from tests.archive.sample import archived
from tests.config.command import run
from tests.formats import redis_keys
from tests.formats.features import ANN, WEB, World, archive, rotate, running
from tests.formats.past import MADE, PREFIX, clock_set_back
from tests.support.exchange import fetch
from tests.support.names import did
from tests.support.redis import RedisServer
from tests.support.visitor import link_in
from tests.support.waiting import eventually
from tests.support.wallet import Wallet

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("features-*/*")), ids=lambda path: f"{path.parent.name}-{path.name}")
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "fixture")


@pytest.fixture
def facts(folder):
    return json.loads((folder / "facts.json").read_text())


@pytest.fixture
def new_world():
    return World()


@pytest.fixture
def store(folder, facts, new_world, tmp_path):
    """The pins get the addresses that the replicas have now."""
    addresses = dict(zip(facts["replicas"], new_world.addresses, strict=True))

    def moved(value):
        return re.sub("|".join(map(re.escape, addresses)), lambda old: addresses[old[0]], value)

    with clock_set_back(30):
        if (file := folder / "store.sqlite").exists():
            with closing(sqlite3.connect(file)) as database, database:
                database.create_function("moved", 1, moved)
                database.execute("UPDATE state SET value = moved(value) WHERE key LIKE 'replica:%'")
            yield f"sqlite:///{file}"
            return
        stored = json.loads((folder / "redis.json").read_text())
        for held in (held for key, held in stored.items() if ":replica:" in key):
            held["value"] = moved(held["value"])
        with RedisServer(tmp_path) as redis:
            redis_keys.load(redis.url, stored)
            yield redis.url


@pytest.fixture
async def world(new_world, folder, store, tmp_path, monkeypatch):
    monkeypatch.setattr(push, "POLL_SECONDS", 0.1)
    async with running(new_world, tmp_path, store, folder / "keys/hotels.v2.key") as world:
        yield world


async def receipts(*arguments):
    return await asyncio.to_thread(run, "receipts", *arguments)


def test_each_kind_of_key_has_a_fixture():
    kinds = set(re.findall(r'_key\("(\w+)"', Path(keys.__file__).read_text()))
    stored = " ".join(key for file in HERE.rglob("redis.json") for key in json.loads(file.read_text()))
    # A rate is gone within its period, so no upgrade depends on it.
    assert {kind for kind in kinds if f":{kind}:" not in stored} == {"rate"}


async def test_a_handle_carries_its_user_in_their_scope(world, facts):
    assert (await world.onward(facts["handle"]).send("more")).task == "car"

    [seen] = world.cars.seen
    assert seen.headers["Trust-User"] == ANN and "staff" in seen.headers["Trust-User-Claims"]
    assert (await world.ann().call("get", "plan")).task == "plan"


async def test_tasks_and_contexts_stay_with_their_replicas(world, facts):
    for replica, tasks in zip(world.replicas, facts["replicas"].values(), strict=True):
        for task in tasks:
            await world.caller().call("get", task)
            await world.caller().send(context=f"about {task}")
        assert len(replica.seen) == 2 * len(tasks)


async def test_a_waiting_notification_is_delivered_and_its_relay_url_takes_more(world, facts):
    await world.webhook.until("working")
    update = {"statusUpdate": {"taskId": "pushed", "status": {"state": "TASK_STATE_COMPLETED"}}}
    await fetch(world.proxy.inbound_url + facts["relay_path"], "POST", json=update)
    await world.webhook.until("completed")

    assert world.webhook.states == ["working", "completed"]
    assert {seen.headers["X-A2A-Notification-Token"] for seen in world.webhook.taken} == {
        "token-of-the-caller"
    }


async def test_a_grant_keeps_its_spend_and_is_listed(world):
    await world.guest.sign_in_with_wallet(world.consent_page)
    assert "25.00 of 50.00 USD" in world.guest.text
    assert [(await world.caller().send(skill="book")).refusal for _ in "12"] == [None, "SPEND_LIMIT_EXCEEDED"]


async def test_requests_stay_used_approved_and_waiting(world, facts):
    alice, link = world.caller(), world.consent_page + facts["waiting"]
    assert [each["url"] for each in (await world.proxy.admin("/api/approvals")).json["items"]] == [link]
    assert (await alice.send("refund used")).refusal == "APPROVAL_REQUIRED"
    assert (await alice.send("refund approved")).refusal is None
    assert link_in(await alice.send("refund waiting")) == link

    await world.manager.sign_in_with_wallet(world.consent_page)
    assert await world.manager.open(link) == 200 and "refund waiting" in world.manager.text
    await world.manager.answer(link)
    assert (await alice.send("refund waiting")).refusal is None


async def test_blocks_revocations_and_refusals(world):
    async def listed(name):
        return (await world.proxy.admin(f"/api/{name}")).json["items"]

    assert [(each["who"], each["reason"]) for each in await listed("blocks")] == [
        (did("mallory"), "a leaked key")
    ]
    assert [each["nonce"] for each in await listed("revocations")] == ["withdrawn"]
    [refusal] = await listed("refusals?outcome=SIGNATURE_REQUIRED")
    assert refusal["setting"].endswith("callers.accept")
    assert (await world.proxy.admin("/api/stats")).json["refusals"]["SIGNATURE_REQUIRED"] == 1

    assert (await world.caller("mallory").send()).refusal == "BLOCKED"
    withdrawn = Wallet("gone").delegate(did("alice"), nonce="withdrawn")
    assert (await world.caller().send(delegation=withdrawn)).refusal == "DELEGATION_REVOKED"


async def test_a_rotation_goes_on_from_its_files(folder, store):
    await rotate(folder / "keys", store)
    config = (folder / "keys/a2a-proxy.yaml").read_text()
    assert "key_file: hotels.v2.key" in config and "other_key_files" not in config


async def test_the_new_key_vouches_for_the_receipts_of_the_old(world, tmp_path):
    await world.caller().send()
    export = tmp_path / "export.jsonl"
    export.write_bytes((await receipts("export", "-c", world.proxy.path)).stdout_bytes)
    [new] = [each for each in json.loads(export.read_bytes().splitlines()[-1])["signers"] if WEB in each]

    verdict = await receipts("verify", export, "--key", new)
    assert verdict.exit_code == 0, verdict.output


async def test_archiving_goes_on_where_it_was(world, folder, store):
    before = await archived(folder / "archive")
    await world.caller().send("new")
    await eventually(lambda: world.webhook.taken)
    await world.proxy.stop()
    await archive(store, folder / "archive")

    places = [(each["chain"], each["seq"]) for each in await archived(folder / "archive")]
    assert len(set(places)) == len(places) > len(before)


async def test_each_new_kind_of_receipt_verifies_and_is_read(folder):
    export = folder / "receipts.jsonl"
    fields = {name for line in export.read_bytes().splitlines() for name in json.loads(line)}
    assert fields >= {"user_chain", "txn", "parent", "approved_by", "changed_by", "push", "websocket"}
    assert "translated_from" in fields and (await receipts("verify", export)).exit_code == 0

    tree = await receipts("trace", export, "--user", ANN)
    assert tree.exit_code == 0 and "planner" in tree.stdout and "cars" in tree.stdout
    assert "closed by caller" in (await receipts("replay", export)).stdout


@pytest.mark.parametrize("made", sorted(HERE.glob("features-*/sqlite")))
async def test_the_stored_clock_shows_a_step(made, tmp_path):
    """Redis has no such key in a fixture, since its own clock disputes one that is set back."""
    with clock_set_back(2 * clock.LONGEST_PAUSE):
        opened = open_store(f"sqlite:///{shutil.copy(made / 'store.sqlite', tmp_path)}", PREFIX)
        reading = await clock.of(opened).load(opened)
        await opened.close()
    assert MADE <= reading.time < MADE + 60 and reading.step > clock.LONGEST_PAUSE
