"""`Trust-Scope`, `Trust-Delegation` and `Trust-Timeout`."""

import asyncio
import json
import time
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from aiohttp import web

from a2a_proxy.crypto import delegation
from a2a_proxy.crypto.encoding import b64
from a2a_proxy.pipeline.outbound import sessions
from tests.e2e.routing.market import CAPABILITY, chosen, task
from tests.support.client import state
from tests.support.exchange import fetch
from tests.support.names import PAIRS, did
from tests.support.wallet import Wallet


def scope(name):
    return {"headers": {"Trust-Scope": name}}


def manage(proxy, method, name, peer=None, body=None):
    path = f"/scopes/{quote(name, safe='')}" + (f"/delegations/{peer}" if peer else "")
    return fetch(proxy.via("alice", path), method, json=body)


def last_message(agent):
    return agent.seen[-1].json["params"]["message"]


def ids(agent):
    return last_message(agent).get("contextId"), last_message(agent).get("taskId")


@pytest.fixture
def best(three):
    three.agents["best"].handler = lambda _: task("INPUT_REQUIRED")
    return three.agents["best"]


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
async def test_a_scope_keeps_the_context_and_the_task_while_it_waits(stage, pair):
    scene = await stage(grpc=pair[1] == "GRPC")
    alice = await scene.client("alice", *pair, **scope("user:42"))

    asked = [event async for event in alice.stream("ask")][-1].status_update
    done, sequel = await alice.send("done"), await alice.send("hello")

    assert (done.id, state(done)) == (asked.task_id, "completed")
    assert sequel.context_id == asked.context_id and sequel.id != done.id


async def test_a_task_that_is_seen_to_wait_by_polling_is_kept_too(three, best):
    await three.open()
    alice = three.alice("best", **scope("s"))
    best.handler = lambda _: task("WORKING")
    await alice.send(wait=False)
    await alice.send(context="c1", wait=False)
    assert ids(best) == ("c1", None)

    best.handler = lambda _: task("INPUT_REQUIRED")["task"]
    await alice.call("get", "t1")
    await alice.send()

    assert ids(best) == ("c1", "t1")


@pytest.mark.parametrize(
    ("operation", "answer"),
    [
        ("cancel", lambda _: task("CANCELED")["task"]),
        ("send", lambda _: web.json_response({"error": {"code": -32001, "message": "gone"}})),
    ],
)
async def test_a_task_that_has_ended_or_gone_is_not_named_again(three, best, operation, answer):
    await three.open()
    alice = three.alice("best", **scope("s"))
    await alice.send()
    best.handler = answer
    await alice.call(operation, "t1")

    await alice.send()

    assert ids(best) == ("c1", None)


async def test_ids_are_filled_in_only_for_the_same_agent_scope_and_peer(three, best, each_store):
    await three.open(agents={"alice": {"targets": {}}, "bob": {"targets": {}}}, store=each_store)
    await three.alice("best").send(**scope("s"))

    for caller, options in [
        (three.alice("best"), {}),
        (three.alice("best"), {}),
        (three.alice("best"), scope("other")),
        (three.alice("best", name="bob"), scope("s")),
    ]:
        await caller.send(**options)
        assert ids(best) == (None, None)
    await three.alice("good").send(**scope("s"))
    assert ids(three.agents["good"]) == (None, None)
    await three.alice("best").send(context="mine", **scope("s"))
    assert ids(best) == ("mine", None)


async def test_a_scope_is_shared_by_replicas_and_keeps_its_agent(three, best, start, redis_url):
    first = await three.open(store=redis_url)
    await three.alice().send(**scope("s"))
    await three.add("better", 99)
    await three.refresh()
    alice = three.alice(CAPABILITY, proxy=await start(first.replica()), **scope("s"))

    assert (chosen(await alice.send()), ids(best)) == ("best", ("c1", "t1"))
    await best.stop()
    assert (await alice.send()).refusal == "AGENT_UNREACHABLE"
    assert (await manage(first, "DELETE", "s")).status == 204
    assert (chosen(await alice.send()), ids(three.agents["better"])) == ("better", (None, None))


async def test_a_scope_lasts_an_hour_from_its_last_use(three, best, monkeypatch):
    await three.open()
    for minutes, expected in ((0, None), (59, "c1"), (118, "c1"), (179, None)):
        monkeypatch.setattr(sessions, "time", SimpleNamespace(time=lambda m=minutes: time.time() + m * 60))
        await three.alice().send(**scope("s"))
        assert ids(best)[0] == expected, minutes


async def test_names_are_any_text_and_never_collide(three, best, each_store):
    names = ["a", "A", "a:b", "a/b", "a%2Fb", "a b", "{a}", "*", "Zoë 🚀", "x" * 256, "x" * 255]
    proxy, alice = await three.open(store=each_store), three.alice()
    for name in names:
        best.handler = lambda _, name=name: task(context=f"c{names.index(name)}")
        await alice.send(**scope(name))
        assert ids(best) == (None, None), name

    for number, name in enumerate(names):
        await alice.send(**scope(name))
        assert ids(best) == (f"c{number}", None), name
        await manage(proxy, "DELETE", name)
        await alice.send(**scope(name))
        assert ids(best) == (None, None), name
    for name in ("", "x" * 257):
        assert (await alice.send(**scope(name))).refusal == "MALFORMED_REQUEST"


async def test_one_scope_cannot_reach_anothers_task(scene):
    alice = scene.local()
    hers = await alice.send("ask", **scope("user:1"))

    for other in (scope("user:2"), {}):
        assert (await alice.call("get", hers.task, **other)).refusal == "TASK_NOT_FOUND"
        assert (await alice.send(context=hers.context, **other)).refusal == "TASK_NOT_FOUND"
    assert (await alice.call("get", hers.task, **scope("user:1"))).state == "input-required"
    assert "user:1" not in str(scene.agent.seen)


async def test_a_context_that_the_peer_no_longer_knows_is_forgotten(stage, redis_url):
    scene = await stage(hotels={"callers": {"new_context_ids": False}}, store=redis_url)
    alice = scene.local(**scope("s"))
    first = await alice.send()
    await scene.inbound.stop()
    scene.inbound.config["store_prefix"] += "-empty"
    await scene.inbound.start()

    assert (await alice.send()).refusal == "TASK_NOT_FOUND"
    assert (await alice.send()).context != first.context


async def test_a_stored_delegation_goes_to_one_peer_in_one_scope(three, each_store):
    proxy = await three.open(store=each_store)
    stored, given = (Wallet().delegate(did("alice")) for _ in range(2))

    async def attached(name="best", **options):
        await three.alice(name).send(**options)
        return last_message(three.agents[name])["metadata"].get(delegation.KEY)

    assert (await manage(proxy, "PUT", "s", did("best"), stored)).status == 204
    assert await attached(**scope("s")) == stored
    assert [await attached(), await attached(**scope("t")), await attached("good", **scope("s"))] == [
        None
    ] * 3
    assert await attached(delegation=given, **scope("s")) == given
    header = {"Trust-Scope": "s", "Trust-Delegation": b64(json.dumps(given).encode())}
    assert await attached(headers=header) == given

    await manage(proxy, "PUT", "s", did("good"), given)
    await manage(proxy, "DELETE", "s", did("good"))
    assert [await attached(**scope("s")), await attached("good", **scope("s"))] == [stored, None]
    await manage(proxy, "DELETE", "s")
    assert await attached(**scope("s")) is None


async def test_a_stored_delegation_does_not_follow_a_failover(three):
    proxy = await three.open()
    await three.alice().send()
    await manage(proxy, "PUT", "s", did("best"), Wallet().delegate(did("alice")))
    await three.agents["best"].stop()

    assert chosen(await three.alice().send(**scope("s"))) == "good"
    assert delegation.KEY not in last_message(three.agents["good"])["metadata"]


async def test_a_bad_delegation_is_not_stored(three):
    proxy, wallet, peer = await three.open(), Wallet(), did("best")
    good = wallet.delegate(did("alice"))
    for to, body, reason in [
        (peer, wallet.delegate(did("bob")), "DELEGATION_INVALID"),
        (peer, wallet.delegate(did("alice"), lasts=-60), "DELEGATION_EXPIRED"),
        (peer, good | {"signature": wallet.delegate(did("alice"))["signature"]}, "DELEGATION_INVALID"),
        (peer, [], "DELEGATION_INVALID"),
        (peer, None, "MALFORMED_REQUEST"),
        (peer, "x" * 20_000, "TOO_LARGE"),
        ("best", good, "MALFORMED_REQUEST"),
        (None, good, "AGENT_NOT_FOUND"),
    ]:
        assert (await manage(proxy, "PUT", "s", to, body)).refusal == reason, body


async def test_bad_headers_send_nothing_and_a_timeout_ends_the_wait(three, best):
    best.handler = lambda _: asyncio.Event().wait()
    await three.open()
    alice = three.alice()

    for text in ("0", "-1", "1.5", "soon", "9" * 30, ""):
        assert (await alice.send(headers={"Trust-Timeout": text})).refusal == "MALFORMED_REQUEST"
    for text in ("!", b64(b"[]")):
        assert (await alice.send(headers={"Trust-Delegation": text})).refusal == "DELEGATION_INVALID"
    assert not three.calls()
    assert (await alice.send(headers={"Trust-Timeout": "50"})).refusal == "AGENT_TIMEOUT"
