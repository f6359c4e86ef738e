"""What earlier versions stored must open, and mean what it meant. make.py tells what is in a fixture.

A failure here is a change of format: it needs a migration and a new folder, never a changed fixture.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from a2a_proxy.crypto import delegation, jws, proof
from a2a_proxy.store.base import FORMAT
from tests.formats import redis_keys
from tests.formats.past import running
from tests.support.caller import ENVELOPE
from tests.support.exchange import Request
from tests.support.redis import RedisServer
from tests.support.wallet import Wallet

FOLDERS = sorted(Path(__file__).parent.glob("v*"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture(params=["sqlite", "redis"])
def kind(request):
    return request.param


@pytest.fixture
def facts(folder, kind):
    return json.loads((folder / "facts.json").read_text())[kind]


@pytest.fixture
def store(folder, kind, tmp_path):
    if kind == "sqlite":
        yield f"sqlite:///{shutil.copy(folder / 'store.sqlite', tmp_path)}"
    else:
        with RedisServer(tmp_path) as redis:
            redis_keys.load(redis.url, json.loads((folder / "redis.json").read_text()))
            yield redis.url


@pytest.fixture
async def past(folder, store, tmp_path):
    async with running(tmp_path, store, folder / "hotels.key", best="west", seconds_on=5) as past:
        yield past


def receipts(*arguments, export=None):
    command = sys.executable, "-m", "a2a_proxy", "receipts", *arguments
    return subprocess.run(command, input=export, capture_output=True)


def test_todays_format_has_fixtures():
    assert f"v{FORMAT}" in {folder.name for folder in FOLDERS}


async def test_the_key_has_its_did_and_used_requests_stay_used(past, facts):
    assert past.did == facts["did"]
    for sent in facts["requests"]:
        request = Request("POST", past.proxy.url("hotels"), sent["headers"], sent["body"].encode())
        assert (await request.send()).refusal == "REPLAYED"


async def test_owners(past):
    guest = past.caller("alice")
    guest.sub = "guest"
    owners = {"booking": past.caller("alice"), "guest's": guest, "bob's": past.caller("bob", sign=ENVELOPE)}

    for task, owner in owners.items():
        for caller in (*owners.values(), past.caller("alice", sign=ENVELOPE)):
            refusal = None if caller is owner else "TASK_NOT_FOUND"
            assert (await caller.send("more", context=f"about {task}")).refusal == refusal
            if task != "booking":
                assert (await caller.call("send", task)).refusal == refusal


async def test_a_task_keeps_its_skill(past):
    alice = past.caller("alice")
    consent = Wallet("user").delegate(alice.did, "booking", limit="60.00 USD", nonce="trip")

    assert (await alice.call("send", "booking", delegation=consent)).task == "booking"
    assert past.hotels.seen[0].headers["Trust-Skill"] == "book"


async def test_spend_and_revocations(past):
    alice = past.caller("alice")

    for wallet, nonce, refusal in (
        ("user", "trip", None),  # 25.00 of 60.00 USD were spent
        ("user", "trip", "SPEND_LIMIT_EXCEEDED"),
        ("user", "withdrawn", "DELEGATION_REVOKED"),
        ("gone", "any", "DELEGATION_REVOKED"),
    ):
        grant = Wallet(wallet).delegate(alice.did, "booking", limit="60.00 USD", nonce=nonce)
        assert (await alice.send(skill="book", delegation=grant)).refusal == refusal


async def test_a_scope_keeps_its_peer_conversation_delegation_and_sub(past, facts):
    await past.to_any_peer("user:42").send()

    (seen,) = past.east.seen
    message = seen.json["params"]["message"]
    assert (message["taskId"], message["contextId"]) == ("scoped", "about scoped")
    assert message["metadata"][delegation.KEY]["delegation"]["nonce"] == "kept"
    assert jws.parse(seen.headers["Trust-Proof"], proof.CALL).claims["sub"] == facts["sub"]


async def test_pins(past):
    await past.to_any_peer().call("get", "pinned")
    await past.to_any_peer().send(context="about pinned")
    await past.to_any_peer().send("new")

    assert (len(past.east.seen), len(past.west.seen)) == (2, 1)


async def test_statistics_and_receipts_are_found_and_verify_with_new_ones(past, facts):
    stats = (await past.proxy.admin("/api/stats")).json
    assert (stats["calls"], stats["refusals"]) == (6, {"TASK_NOT_FOUND": 1})
    assert len(await past.proxy.receipts()) == 6
    refused, booked = await past.proxy.receipts(task="booking")
    assert (refused["outcome"], booked["charged"]) == ("TASK_NOT_FOUND", "25.00 USD")
    assert [each["action"] for each in await past.proxy.receipts(context="about pinned")] == ["a2a_send"]

    await past.caller("alice").send()
    export = receipts("export", "-c", past.proxy.path).stdout
    assert export.count(b'{"type":"receipt"') == 7
    assert receipts("verify", "-", "--signer", facts["did"], export=export).returncode == 0


@pytest.mark.parametrize("kind", ["sqlite"])
def test_the_export_verifies_and_an_edit_of_it_does_not(folder, facts):
    export, signer = (folder / "receipts.jsonl").read_bytes(), ("--signer", facts["did"])

    assert receipts("verify", "-", *signer, export=export).returncode == 0
    assert receipts("verify", "-", *signer, export=export.replace(b"25.00", b"15.00")).returncode == 1
