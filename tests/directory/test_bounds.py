"""What others can make the proxy remember is bounded, and the operator's own agents are not crowded out."""

import asyncio
from collections import Counter

import aiohttp
import pytest
from aiohttp import web

from a2a_proxy.crypto.did import document
from a2a_proxy.directory import http_registry
from a2a_proxy.directory.dids import MAX_FETCHES
from a2a_proxy.telemetry import stats
from tests.support.exchange import fetch
from tests.support.names import did, identity
from tests.support.registry import Registry
from tests.support.stub import Stub
from tests.support.waiting import eventually

CARD = "/.well-known/agent-card.json"
BURST = 600


@pytest.fixture
async def slow_cards(start):
    """Gives a card at any path, but none until a burst has had time to arrive."""
    stub = await start(Stub())
    card, stub.card = stub.card, None

    async def answer(_):
        await eventually(lambda: len(stub.seen) >= 256)
        await asyncio.sleep(0.2)
        return card

    stub.handler = answer
    return stub


async def refusals(urls):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def refusal(url):
            async with session.get(url) as reply:
                return reply.headers.get("Trust-Refusal")

        return Counter(await asyncio.gather(*map(refusal, urls)))


async def test_a_cold_burst_to_every_agent_is_served(run_proxy, slow_cards):
    agents = {f"a{n}": {"url": f"{slow_cards.url}/{n}"} for n in range(BURST)}
    proxy = await run_proxy({"agents": agents})

    assert await refusals(proxy.url(name) + CARD for name in agents) == {None: BURST}


async def test_a_cold_burst_to_as_many_peers_is_served(run_proxy, start, slow_cards):
    registry = await start(Registry())
    registry.slow = 0.1
    for n in range(BURST):
        registry.add(f"did:example:{n}", f"{slow_cards.url}/{n}")
    config = {"registry": {"url": registry.url, "timeout": "60s"}, "network": {"allow": ["127.0.0.1/32"]}}
    proxy = await run_proxy(config | {"agents": {"alice": {"targets": {}}}})

    urls = [proxy.via("alice", f"/did/{peer}{CARD}") for peer in registry.agents]
    assert await refusals(urls) == {None: BURST}


async def test_strangers_did_webs_crowd_out_no_registered_caller_peer_or_card(stage, start, tls):
    answering = asyncio.Event()

    async def answer(request):
        if (name := request.path.split("/")[1]) in ("carol", "hotels"):
            return document(f"{web_did}:{name}", identity(name).key.public, host.url)
        await answering.wait()
        return web.Response(status=404)

    host = await start(Stub(answer, tls=tls))
    web_did = f"did:web:localhost%3A{host.port}"
    config = {
        "network": {"allow": ["127.0.0.0/8"], "ca_file": str(tls.ca_file)},
        "registry": {"timeout": "60s"},
        "agents": {"planner": {"targets": {}}},
    }
    scene = await stage(hotels={"did": f"{web_did}:hotels"}, inbound=config, outbound=False)
    scene.inbound.registry.append({"did": f"{web_did}:carol"})
    await scene.inbound.reload()

    def send(name):
        return scene.caller(name, did=f"{web_did}:{name}").send()

    strangers = asyncio.gather(*(send(f"stranger{n}") for n in range(MAX_FETCHES)))
    await eventually(lambda: len(host.seen) == MAX_FETCHES)
    replies = [
        await send("one-more"),
        await send("carol"),
        await fetch(scene.inbound.via("planner", f"/did/{scene.did}{CARD}")),
    ]
    answering.set()
    await strangers

    assert [reply.refusal for reply in replies] == ["OVERLOADED", None, None]


async def test_large_searches_push_each_other_out_and_one_reads_only_so_much(run_proxy, start, monkeypatch):
    monkeypatch.setattr(http_registry, "SEARCHES_ROOM", 1_000_000, raising=False)
    registry = await start(Registry())
    for n in range(1000):
        registry.add(f"did:example:{n}", "https://agent.example", description="ab" * 1000)
    proxy = await run_proxy({"registry": {"url": registry.url}, "agents": {"alice": {"targets": {}}}})

    for query in "aaba":
        assert len((await fetch(proxy.via("alice", f"/discover?query={query}"))).json["items"]) == 20

    assert len(registry.seen) == 3 * (2 + http_registry.PAGES_AT_ONCE)


async def test_long_names_count_as_other_once_a_minutes_room_is_used(stage, monkeypatch):
    monkeypatch.setattr(stats, "MAX_NAMES", 2 * len("hotels" + did("alice")), raising=False)
    minute = stats._minute()
    monkeypatch.setattr(stats, "_minute", lambda: minute)
    scene = await stage(outbound=False, scores={})

    for name in ("alice", "bob", "carol", "dave", "alice"):
        await scene.caller(name).send()

    series = (await scene.inbound.admin("/api/stats")).json["series"]
    assert {each["peer"]: each["calls"] for each in series} == {did("alice"): 2, did("bob"): 1, "(other)": 2}
