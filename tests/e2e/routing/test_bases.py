"""`/did/`, `/url/` and `/discover`."""

from urllib.parse import quote

import pytest

from tests.e2e.routing.market import CAPABILITY, chosen
from tests.support.exchange import fetch
from tests.support.leaks import readable
from tests.support.names import did
from tests.support.stub import Stub


def at(url):
    return f"/url/{quote(url, safe='')}/"


async def names(market, query=""):
    found = (await fetch(market.proxy.via("alice", f"/discover?{query}"))).json
    return [item["name"] for item in found["items"]]


async def test_a_url_names_its_registered_agent(either):
    await either.open()
    for url in (either.agents["fair"].url, either.agents["fair"].url + "/"):
        assert chosen(await either.alice(at(url)).send()) == "fair"


@pytest.mark.parametrize(("name", "has_hint"), [("localhost:8443", True), ("localhost:agents:1", False)])
async def test_a_did_web_whose_port_the_client_decoded_is_told_how_to_write_it(either, name, has_hint):
    await either.open()

    reply = await either.alice(f"/did/did:web:{name}/").send()

    assert (reply.refusal, "%253A" in reply.error["message"]) == ("AGENT_NOT_FOUND", has_hint)


async def test_a_url_that_is_not_registered_is_never_fetched(either, start):
    stranger, best = await start(Stub()), either.agents["best"]
    if either.registry:
        either.registry.ignores_filters = True
    proxy = await either.open()

    for url in (stranger.url, best.url + "/other", "not a url", "/"):
        assert (await either.alice(at(url)).send()).refusal == "AGENT_NOT_FOUND", url
        assert (await fetch(proxy.via("alice", at(url) + ".well-known/agent-card.json"))).status == 404
    assert not (stranger.card_fetches or stranger.seen or best.card_fetches or either.calls())


@pytest.mark.parametrize(
    ("targets", "reason"),
    [
        ({"min_trust": 60}, "TRUST_SCORE_BELOW_THRESHOLD"),
        ({"deny": [did("fair")]}, "TARGET_DENIED"),
        ({"allow": ["did:web:*"]}, "TARGET_DENIED"),
        ({"require_proof": True}, "IDENTITY_MISMATCH"),
    ],
)
async def test_targets_bind_a_did_and_a_url_alike(either, targets, reason):
    await either.open(targets)
    for route in ("fair", at(either.agents["fair"].url)):
        assert (await either.alice(route).send()).refusal == reason
    assert not either.calls()


async def test_the_file_wins_over_the_api(remote):
    proxy = await remote.open()
    proxy.registry = [{"did": did("best"), "status": "suspended"}]
    await proxy.reload()

    assert (await remote.alice("best").send()).refusal == "AGENT_NOT_ACTIVE"
    assert (await remote.alice(at(remote.agents["best"].url)).send()).status in (403, 404)
    assert (chosen(await remote.alice().send()), await names(remote)) == ("good", ["good", "fair"])


async def test_discover_filters_ranks_and_pages(either):
    await either.add("cook", 80, capabilities=["cooking"])
    await either.add("denied", 99)
    await (await either.add("dead", 60)).stop()
    if either.registry:
        either.entries["dead"]["isLive"] = False
    await either.open({"deny": [did("denied")]})

    for query, expected in {
        "capability=&query=&min_trust=&live=&limit=": ["best", "cook", "good", "fair"],
        "capability=booking": ["best", "good", "fair"],
        "capability=booking&live=false": ["best", "good", "dead", "fair"],
        "query=COOK": ["cook"],
        "min_trust=80": ["best", "cook"],
        "limit=3&page=2": ["fair"],
        "limit=3&page=3": [],
    }.items():
        assert await names(either, query) == expected, query


async def test_discover_refuses_bad_parameters(three):
    proxy = await three.open()
    for query in (
        "limit=0",
        "limit=1001",
        "page=x",
        "min_trust=nan",
        "live=maybe",
        "skill=x",
        "query=" + "x" * 257,
    ):
        reply = await fetch(proxy.via("alice", f"/discover?{query}"))
        assert reply.refusal == "MALFORMED_REQUEST" and query.partition("=")[0] in reply.error["message"]


async def test_every_page_of_the_registry_is_read_and_a_warm_call_asks_nothing(remote):
    for number in range(250):
        remote.registry.add(did(number), "https://example.com", trustScore=1, capabilities=["booking"])
    await remote.add("last", 99)
    await remote.open()

    assert chosen(await remote.alice().send()) == "last"
    assert len(await names(remote, "capability=booking&limit=1000")) == 254
    assert chosen(await remote.alice(CAPABILITY).send()) == "last"
    assert len(remote.registry.seen) == 3


async def test_a_token_says_which_agent_calls(three):
    proxy = await three.open(agents={"alice": {"targets": {}}, "bob": {"targets": {"deny": [did("best")]}}})
    bare = three.alice()
    bare.url = proxy.outbound_url + CAPABILITY

    assert chosen(await three.alice().send()) == "best"
    assert chosen(await bare.send(headers={"Trust-Token": proxy.token("bob")})) == "good"
    for headers in ({}, {"Trust-Token": "wrong"}):
        assert (await bare.send(headers=headers)).refusal == "CREDENTIAL_INVALID"
    assert "token-of" not in readable(proxy.logs, [agent.seen for agent in three.agents.values()])
