"""Blocks: whom they cover, on which replicas and from when, and their place in the audit trail."""

import asyncio
from unittest.mock import patch

import pytest

from a2a_proxy.cli.storage import with_store
from a2a_proxy.config.loader import load
from a2a_proxy.crypto.keys import Identity, Key
from a2a_proxy.incidents import blocks, names
from a2a_proxy.store import keyring, keys
from a2a_proxy.store.base import Delete
from a2a_proxy.wire import caller_names
from tests.config.command import run
from tests.e2e.matrix.block_rules import without_waits
from tests.e2e.policy.chains import ANN, carrying, chain_of
from tests.e2e.trust.audit import exported, receipts
from tests.support.agent import Agent
from tests.support.caller import Caller
from tests.support.exchange import fetch
from tests.support.names import did, seed
from tests.support.proxy import Proxy
from tests.support.redis import RedisServer
from tests.support.waiting import eventually
from tests.support.wallet import Wallet

ALICE = did("alice")


@pytest.fixture
def quickly():
    with without_waits():
        yield


async def command(proxy, *arguments, code=0):
    result = await asyncio.to_thread(run, *arguments, "-c", proxy.path)
    assert result.exit_code == code, result.output
    return result.output


async def block(proxy, who, **more):
    return await proxy.admin("/api/blocks", "POST", json={"who": who, **more})


async def blocked(proxy):
    return [each["who"] for each in (await proxy.admin("/api/blocks")).json["items"]]


@pytest.mark.parametrize("polls", [True, False], ids=["polling", "a replica that is late to poll"])
async def test_a_block_holds_on_every_replica_from_the_next_call(stage, start, redis_url, polls):
    with patch("a2a_proxy.incidents.block_list.POLL_SECONDS", 0.5 if polls else 3600):
        scene = await stage(store=redis_url, outbound=False)
        other = await start(scene.inbound.replica())
    there = Caller("alice", other.url("hotels"), scene.did)

    async with there.request("stream", text="hold").open() as stream:
        await stream.next_event()
        await command(scene.inbound, "block", ALICE, "--reason", "a stolen key")
        replies = [await there.send(), await scene.caller().send()]
        await stream.finish()

    assert [(each.status, each.refusal) for each in replies] == [(403, "BLOCKED")] * 2
    assert stream.error["message"].startswith("BLOCKED") and b"stolen" not in stream.body + replies[0].body
    assert await other.metric("a2a_proxy_blocks") == 1
    await command(scene.inbound, "unblock", ALICE)
    assert (await there.send()).state == "completed"


async def test_a_call_takes_no_more_round_trips(stage, tmp_path):
    async def round_trips():
        redis.client.config_resetstat()
        for _ in range(50):
            assert (await Caller("bob", other.url("hotels"), scene.did).send()).refusal is None
        return redis.client.info("commandstats")["cmdstat_evalsha"]["calls"]

    with (
        RedisServer(tmp_path) as redis,
        patch("a2a_proxy.server.periodic.every", lambda *_: asyncio.sleep(0)),
        patch("a2a_proxy.incidents.block_list.LEASE_SECONDS", 3600),
        patch("a2a_proxy.incidents.blocks.LEASE_SECONDS", 0),
    ):
        redis.add_documented_user()
        scene = await stage(
            store=redis.url.replace("//", "//a2a-proxy:PASSWORD@"),
            outbound=False,
            inbound={"store_prefix": "a2a"},
        )
        await block(scene.inbound, ALICE)
        other = await scene.start(scene.inbound.replica())
        assert (await Caller("alice", other.url("hotels"), scene.did).send()).refusal == "BLOCKED"
        await scene.inbound.stop()

        assert 100 <= await round_trips() < 150  # Each takes two, and the pruner a few in all.


@pytest.mark.usefixtures("quickly")
async def test_a_block_covers_each_party_to_a_call(stage):
    scene, wallet = await stage(hotels={"users": {"vouched_by": [did("front")]}}), Wallet("ann")

    def chained():
        return carrying(scene.caller().request("send"), chain_of("front", "middle", "alice", to=scene.did))

    def delegated():
        return scene.caller().request("send", delegation=wallet.delegate(ALICE))

    for who, request in ((ANN, chained), (did("middle"), chained), (wallet.address.lower(), delegated)):
        assert (await request().send()).refusal is None
        await block(scene.inbound, who)
        assert [(await request().send()).refusal, (await scene.caller().send()).refusal] == ["BLOCKED", None]
        await scene.inbound.admin("/api/blocks", "DELETE", json={"who": who})

    await block(scene.outbound, ALICE)
    assert [(await scene.local(name).send()).refusal for name in ("alice", "bob")] == ["BLOCKED", None]


@pytest.mark.usefixtures("quickly")
async def test_a_blocked_peer_is_not_discovered_and_is_asked_nothing(scene):
    await block(scene.outbound, scene.did)
    await scene.outbound.logged(event="blocks loaded")

    assert (await fetch(scene.outbound.via("alice", "/discover"))).json["items"] == []
    assert (await fetch(scene.via() + ".well-known/agent-card.json")).refusal == "BLOCKED"
    assert not [line for line in scene.inbound.logs if line["event"] in ("call", "document")]


@pytest.mark.usefixtures("quickly")
async def test_a_block_for_a_time_ends_by_itself_and_a_new_one_replaces_it(stage, each_store):
    scene = await stage(store=each_store, outbound=False)
    await block(scene.inbound, ALICE, **{"for": "1h"})
    await block(scene.inbound, "key:acme")
    await block(scene.inbound, ALICE, **{"for": "1ms"})

    await eventually(lambda: scene.inbound.metric("a2a_proxy_blocks"))
    assert (await scene.caller().send()).refusal is None
    assert await blocked(scene.inbound) == ["key:acme"]


@pytest.mark.usefixtures("quickly")
async def test_each_change_is_listed_and_has_a_receipt_that_verifies(stage, each_store):
    scene = await stage(store=each_store, outbound=False)
    proxy, reason = scene.inbound, "case 7\n\x1b[2Jé"
    await command(proxy, "block", f" {ALICE} ", "--for", "2h", "--reason", reason)
    await block(proxy, ANN)
    for nonce in ("n1", None):
        await proxy.admin("/api/revocations", "POST", json={"user": ANN, "nonce": nonce})

    heading, first, second = (await command(proxy, "block", "--list")).splitlines()
    assert heading.split() == ["WHO", "SINCE", "UNTIL", "REASON"]
    assert first.startswith(ALICE) and first.endswith(r"case 7\n\x1b[2Jé") and second.startswith(ANN)
    await proxy.admin("/api/revocations", "DELETE", json={"user": ANN})
    await command(proxy, "unblock", ANN)
    assert "is not blocked" in await command(proxy, "unblock", ANN, code=1)
    assert await blocked(proxy) == [ALICE]
    listed = (await proxy.admin("/api/revocations")).json["items"]
    assert [(each["user"], each["nonce"]) for each in listed] == [(ANN, "n1")]

    file, lines = await exported(proxy)
    changes = sorted(lines, key=lambda each: each["at"])
    assert [(each["operation"], each["changed_by"], each.get("user")) for each in changes] == [
        ("block", "command", None),
        ("block", "api", ANN),
        ("revoke", "api", ANN),
        ("revoke", "api", ANN),
        ("unrevoke", "api", ANN),
        ("unblock", "command", ANN),
    ]
    assert [(each["reason"], "until" in each) for each in await proxy.receipts(caller=ALICE)] == [
        (reason, True)
    ]
    assert len(await proxy.receipts(outcome="changed")) == 6
    assert "unblock" not in await receipts("trace", file, "--user", ANN, code=1)


@pytest.mark.usefixtures("quickly")
async def test_a_mistyped_did_gets_a_warning(run_proxy):
    travel = "did:web:travel.example%3A8443"
    proxy = await run_proxy({"agents": {"alice": {"targets": {}}}}, registry=[{"did": travel}])

    assert f"Did you mean {travel}?" in await command(proxy, "block", "did:web:travel.example:8443")
    assert "warning" not in await command(proxy, "block", travel)


async def test_a_revocation_that_an_older_release_undid_is_not_listed(stage, redis_url):
    scene = await stage(store=redis_url, outbound=False)
    await scene.inbound.admin("/api/revocations", "POST", json={"user": ANN})
    await scene.inbound.runner._server.state.runtime.store.append([], [Delete(keys.revocation(ANN, None))])

    assert (await scene.inbound.admin("/api/revocations")).json == {"items": []}


@pytest.mark.usefixtures("quickly")
async def test_bad_input_blocks_nobody(scene, monkeypatch):
    proxy = scene.inbound
    bodies = [[], {}, {"who": 7}, {"who": "alice"}, {"who": ALICE, "until": "1h"}, {"who": ALICE, "for": 60}]
    bodies += [{"who": ALICE, "for": text} for text in ("", "0s", "60", "9999999999d")]
    for body in (*bodies, {"who": ALICE, "reason": "x" * 501}, {"who": ALICE, "reason": "\ud800"}):
        assert (await proxy.admin("/api/blocks", "POST", json=body)).status == 400, body
    for arguments in ([], ["did:web:*"], [ALICE, "--for", "soon"], [ALICE, "--list"]):
        await command(proxy, "block", *arguments, code=2)
    assert "ab" * 32 not in await command(proxy, "block", "0x" + "ab" * 32, code=2)
    assert await blocked(proxy) == []

    monkeypatch.setattr(blocks, "MAX_BLOCKS", 1)
    assert [(await block(proxy, who)).status for who in (ALICE, ALICE, ANN)] == [200, 200, 413]


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("DID:WEB:Hotels.Example%3a8443:Rooms", "did:web:hotels.example%3A8443:Rooms"),
        ("jwt:https://login.example#ann é\r\n", "jwt:https://login.example#ann %C3%A9"),
        ("Key:Acme", "key:Acme"),
        ("0X" + Wallet("ann").address[2:].upper(), Wallet("ann").address),
    ],
)
def test_a_name_is_read_as_people_type_it(typed, name):
    assert names.anybody(typed) == name


@pytest.mark.parametrize("text", ["a b ", "50%", "%41", "a#b", "é", "\ud800", "\n", "*.example"])
def test_any_name_that_a_caller_can_prove_can_be_blocked(text):
    for name in (caller_names.of_token("https://login.example", text), caller_names.of_common_name(text)):
        assert names.anybody(name.replace("*", "%2A")) == name


@pytest.mark.usefixtures("quickly")
@pytest.mark.parametrize("colon", ["%3a", "%3A"])
async def test_a_did_web_is_blocked_however_it_writes_its_port(stage, colon):
    name = f"did:web:alice.example{colon}8443"
    scene = await stage(outbound={"agents": {"alice": {"did": name}}})
    await block(scene.outbound, name)

    assert (await scene.local().send()).refusal == "BLOCKED"


@pytest.mark.usefixtures("quickly")
async def test_a_command_that_signs_first_with_a_new_key_loses_no_secret(start, tmp_path):
    web, (old, new) = "did:web:hotels.example", (Key(seed(name)) for name in ("hotels", "new"))
    agent = await start(Agent())
    proxy = await start(Proxy(tmp_path, {"agents": {"hotels": {"url": agent.url, "did": web}}}))
    await block(proxy, ANN)
    await proxy.stop()
    files = {"key_file": proxy._file("new.key", seed("new").hex()), "other_key_files": ["hotels.key"]}
    proxy.config["agents"]["hotels"] |= files
    proxy.write()

    await command(proxy, "block", ALICE)

    identity, config = Identity(web, new, (old,)), load(proxy.path).config
    kept = await asyncio.to_thread(with_store, config, lambda store: keyring.secrets(store, identity))
    assert kept.derive("scope") == old.derive("scope")
