"""What the admin API tells the console of status, counts, receipts, agents and approvals."""

import asyncio
import json
from urllib.parse import urlencode

import pytest

from a2a_proxy.directory import http_registry
from a2a_proxy.server.admin import trees
from a2a_proxy.telemetry import stats
from tests.e2e.consent.hotel import hotel
from tests.e2e.policy.issuer import Issuer
from tests.e2e.trust.audit import receipts
from tests.e2e.trust.test_trace import line_of_three
from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did
from tests.support.proxy import Proxy
from tests.support.registry import Registry
from tests.support.stub import Stub
from tests.support.visitor import Visitor, link_in
from tests.support.waiting import eventually


async def got(proxy, route, *pairs, **asked):
    reply = await proxy.admin(f"/api/{route}?{urlencode([*pairs, *asked.items()])}")
    assert reply.status == 200, reply
    return reply.json


@pytest.fixture
async def both(start, tmp_path, agent):
    """One proxy, whose agents alice and bob call its own `hotels`."""
    hotels = {"url": agent.url, "callers": {"deny": [did("bob")]}}
    proxy = Proxy(tmp_path, {"agents": {"hotels": hotels, "alice": {"targets": {}}, "bob": {"targets": {}}}})
    proxy.registry = [{"did": did("hotels"), "name": "Grand Hôtel", "url": proxy.url("hotels")}]
    return await start(proxy)


def local(proxy, name):
    return Caller(name, proxy.via(name, f"/did/{did('hotels')}"), sign=UNSIGNED)


async def test_status_shows_a_failed_reload_until_it_is_mended(stage):
    proxy = (await stage(outbound=False)).inbound
    healthy = await got(proxy, "status")
    assert [healthy[name] for name in ("reload", "store", "registry", "archive")] == [None] * 4

    proxy.registry[0]["trust_scor"] = 10
    proxy.write()
    await proxy.logged(event="reload failed")
    failed = (await got(proxy, "status"))["reload"]
    assert (
        "registry.yaml:" in failed["detail"] and "trust_scor" in failed["detail"] and failed["since"] > 1e12
    )

    del proxy.registry[0]["trust_scor"]
    await proxy.reload()
    assert await got(proxy, "status") == healthy


async def test_status_shows_a_registry_whose_stale_records_still_admit_calls(stage, start, monkeypatch):
    monkeypatch.setattr(http_registry, "CHECK_SECONDS", 0.2)
    registry = await start(Registry())
    registry.add(did("carol"), trustScore=80)
    config = {"registry": {"url": registry.url, "cache": "1ms"}}
    scene = await stage(hotels={"callers": {"min_trust": 50}}, inbound=config, outbound=False)

    async def problem():
        return (await got(scene.inbound, "status"))["registry"]

    async def is_mended():
        return not await problem()

    assert (await scene.caller("carol").send()).status == 200 and await is_mended()
    registry.down = True
    assert (await scene.caller("carol").send()).status == 200
    detail = (await eventually(problem))["detail"]
    assert "503" in detail and "registry.max_stale" in detail
    registry.down = False
    await eventually(is_mended)


async def test_a_call_between_local_agents_counts_once(both):
    done = await local(both, "alice").send()
    await local(both, "alice").call("cancel", done.task)
    await local(both, "bob").send()

    found = await got(both, "stats")
    assert (found["calls"], found["errors"], found["refusals"]) == (3, 1, {"CALLER_DENIED": 1})
    assert [sum(each[name] for each in found["timeline"]) for name in ("calls", "errors")] == [3, 1]
    assert [sum(each[name] for each in found["series"]) for name in ("calls", "errors")] == [6, 2]
    assert [each["side"] for each in (await got(both, "refusals"))["items"]] == ["inbound"]


async def test_so_does_one_between_proxies_that_share_only_a_store(stage, redis_url):
    shared = {"store_prefix": "one-store"}
    scene = await stage(store=redis_url, inbound=shared, outbound=shared)
    await Caller("alice", scene.outbound.via("alice", f"/did/{did('hotels')}"), sign=UNSIGNED).send()
    await got(scene.inbound, "stats")  # Each stores its counts when it is asked.

    for proxy in (scene.outbound, scene.inbound):
        found = await got(proxy, "stats")
        assert (found["calls"], [each["calls"] for each in found["series"]]) == (1, [1, 1])


async def test_a_failed_task_is_an_error_and_a_waived_refusal_is_counted_by_reason(stage, start):
    failed = {"task": {"id": "t", "contextId": "c", "status": {"state": "TASK_STATE_FAILED"}}}
    hotels = {"mode": "audit", "callers": {"min_trust": 50, "isolate_tasks": False}}
    scene = await stage(agent=await start(Stub(lambda _: failed)), hotels=hotels, outbound=False)
    for name in ("alice", "bob", "bob"):
        await scene.caller(name).send()

    found, waived = await got(scene.inbound, "stats"), {"TRUST_SCORE_BELOW_THRESHOLD": 2}
    assert (found["calls"], found["refused"], found["errors"], found["wouldRefuse"]) == (3, 0, 3, waived)
    assert [each["wouldRefuse"] for each in found["series"]] == [waived, {}]
    assert len(await scene.inbound.receipts(outcome="agent error")) == 3
    assert len(await scene.inbound.receipts(outcome="would refuse")) == 2


async def test_known_callers_keep_their_names_among_one_off_dids(stage, start, monkeypatch):
    minute = stats._minute()
    monkeypatch.setattr(stats, "_minute", lambda: minute)
    hotels = {"callers": {"allow": [did("carol"), "did:*"]}}
    scene = await stage(agent=await start(Stub()), hotels=hotels, outbound=False)
    await asyncio.gather(*(scene.caller(f"one-off {n}").send() for n in range(110)))
    for name in ("alice", "carol", "hotels"):
        await scene.caller(name).send()

    calls = {each["peer"]: each["calls"] for each in (await got(scene.inbound, "stats"))["series"]}
    assert [calls[name] for name in (did("alice"), did("carol"), did("hotels"), "(other)")] == [1, 1, 1, 10]


async def test_receipts_are_found_by_the_words_that_the_console_shows(both):
    done = await local(both, "alice").send()
    await local(both, "alice").call("cancel", done.task)
    await local(both, "alice").send("ask")
    await local(both, "bob").send()

    for filters, calls in [
        ({"party": "HÔTEL"}, 4),
        ({"party": did("hotels")[-9:].upper()}, 4),
        ({"party": " Bo "}, 1),
        ({"party": "anonymous"}, 0),
        ({"task": f"{done.task} "}, 2),
        ({"request": done.headers["X-Request-Id"]}, 1),
        ({"outcome": "Completed"}, 1),
        ({"outcome": "input required"}, 1),
        ({"outcome": "agent error"}, 1),
        ({"outcome": "agent error -32002"}, 1),
        ({"outcome": "agent error HTTP 500"}, 0),
        ({"outcome": "caller denied"}, 1),
    ]:
        assert len(await both.receipts(**filters)) == 2 * calls, filters
    assert await both.receipts(order="oldest", limit=3) == (await both.receipts())[::-1]


async def test_agents_are_found_whatever_their_rank(run_proxy):
    registry = [{"did": did(f"a{n}"), "name": f"Agent {n}", "trust_score": 50} for n in range(256)]
    registry += [{"did": did("alice"), "name": "Planner", "trust_score": 39.96}, {"did": "key:ops"}]
    proxy = await run_proxy({"agents": {"alice": {"targets": {}}, "bob": {"targets": {}}}}, registry=registry)

    found = await got(proxy, "agents")
    alice, bob = (each["record"] for each in found["local"])
    assert (len(found["items"]), found["total"], alice["trustScore"], bob) == (100, 257, 39.96, None)
    named = await got(proxy, "agents", *(("did", each) for each in (did("alice"), "did:", "key:ops")))
    assert [each["did"] for each in named["items"]] == [did("alice"), "key:ops"]
    assert (await got(proxy, "agents", q=" pLAN"))["items"] == [alice]
    assert (await got(proxy, "agents", q="agent 25", limit=2))["total"] == 7


@pytest.mark.slow
async def test_a_tree_is_that_of_the_command_and_its_search_is_bounded(
    start, tmp_path, redis_url, monkeypatch
):
    issuer = await start(Issuer())
    (travel, *_), _ = await line_of_three(
        start, tmp_path, issuer, store=redis_url, store_prefix=tmp_path.name
    )
    ann = Caller(
        "ann", travel.url("travel"), sign=UNSIGNED, headers={"Authorization": f"Bearer {issuer.token()}"}
    )
    for _ in range(3):
        await ann.send()
    middle = (await travel.receipts(agent="travel", outcome="answered", party=issuer.url))[1]
    asked = {"txn": middle["txn"], "at": middle["at"]}

    found = await got(travel, "trees", **asked)
    printed = await receipts("trace", "-c", travel.path, "--txn", middle["txn"], "--json")
    [expected], [given] = map(json.loads, printed.splitlines()), found["items"]
    for call in (*expected["calls"], *given["calls"]):
        call["receipts"].sort(key=lambda each: (each["chain"], each["seq"]))
    assert given == expected and found["complete"]
    assert [(call["depth"], call["verdict"]) for call in given["calls"]] == [
        (0, "word"),
        (1, "proved"),
        (2, "proved"),
    ]

    monkeypatch.setattr(trees, "MAX_SCANNED", 1)
    assert await got(travel, "trees", txn=middle["txn"], at=1) == {"items": [], "complete": False}
    assert (await travel.admin("/api/trees")).status == 400


async def test_a_peers_link_to_its_consent_page_stays_out_of_the_records(start, tmp_path, run_proxy):
    asks = {"name": "all", "when": "true", "then": "approve", "approvers": ["jwt:*"]}
    guarded = await hotel(start, tmp_path, {"rules": [asks], "callers": {"isolate_tasks": False}})
    registry = [{"did": did("hotels"), "url": guarded.proxy.url("hotels")}]
    sender = await run_proxy({"agents": {"alice": {"targets": {}}}}, registry=registry)
    link = link_in(await local(sender, "alice").call("cancel", "task"))

    [receipt] = await sender.receipts()
    assert "must open [link] first" in receipt["detail"]
    assert link.rpartition("/")[2] not in str([receipt, sender.logs, await got(sender, "refusals")])


async def test_approvals_are_listed_while_they_wait_and_without_their_text(start, tmp_path):
    guarded = await hotel(start, tmp_path)
    asked = await guarded.caller().send(parts=[{"text": "pay it back"}, {"data": {"amount": 600}}])

    [waiting] = (await got(guarded.proxy, "approvals"))["items"]
    assert waiting.pop("until") - waiting.pop("at") > 60_000
    assert waiting == {
        "agent": "hotels",
        "rule": "big",
        "caller": did("alice"),
        "user": guarded.issuer.user("ann"),
        "approvers": [guarded.issuer.user("manager-*")],
        "url": link_in(asked),
    }
    assert link_in(asked) not in str([await got(guarded.proxy, "refusals"), await guarded.proxy.receipts()])

    await Visitor("manager-1").answer(waiting["url"])
    assert (await got(guarded.proxy, "approvals"))["items"] == []
