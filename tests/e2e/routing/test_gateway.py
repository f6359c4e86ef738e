"""An ingress whose agents come from the registry."""

from hashlib import sha256
from urllib.parse import quote

import pytest

from a2a_proxy.crypto import jws, proof
from tests.e2e.routing.market import CAPABILITY, task
from tests.support.agent import Agent
from tests.support.caller import BOTH, UNSIGNED, Caller
from tests.support.client import Client, state
from tests.support.exchange import fetch
from tests.support.names import HTTP_PAIRS, did

BEST = f"/did/{did('best')}/"
KEYS = {
    "accept": ["api_key"],
    "api_key": {
        "keys": {name: "sha256:" + sha256(f"{name}-key".encode()).hexdigest() for name in ("ann", "ben")}
    },
}


def gateway(market, grpc=False, **entry):
    return market.open(agents={"gate": {"gateway": True, **entry}}, grpc=grpc)


def caller(market, route=CAPABILITY, name="alice", audience="gate", **options):
    return Caller(name, market.proxy.url("gate") + route, did(audience), **options)


async def test_a_call_by_did_url_or_capability_is_admitted_and_not_signed(either):
    proxy, best = await gateway(either), either.agents["best"]

    for route in (BEST, f"/url/{quote(best.url, safe='')}/", CAPABILITY):
        request = caller(either, route, sign=BOTH).request()
        reply = await request.send()

        assert reply.result["parts"] == [{"text": "hello"}]
        assert jws.parse(reply.headers["Trust-Proof"], proof.ANSWER).claims["iss"] == did("gate")
        seen = best.seen[-1]
        assert (seen.headers["Trust-Caller"], seen.body) == (did("alice"), request.body)
        assert "Trust-Proof" not in seen.headers
        assert (await request.send()).refusal == "REPLAYED"
    answered = await proxy.receipts(outcome="ANSWERED")
    assert [(each["callee"], each["peer"]) for each in answered] == [(did("gate"), did("best"))] * 3


async def test_callers_admit_and_targets_pick(three):
    await gateway(three, callers={"deny": [did("bob")]}, targets={"deny": [did("best")]})

    for refused, reason in [
        (caller(three, sign=UNSIGNED), "SIGNATURE_REQUIRED"),
        (caller(three, audience="good"), "WRONG_AUDIENCE"),
        (caller(three, name="bob"), "CALLER_DENIED"),
        (caller(three, BEST), "TARGET_DENIED"),
        (caller(three, f"/did/{did('stranger')}/"), "AGENT_NOT_FOUND"),
        (caller(three, "/scopes/s/"), "AGENT_NOT_FOUND"),
    ]:
        assert (await refused.send()).refusal == reason
    await caller(three).send()
    assert three.calls() == {"good": 1}


async def test_a_task_is_its_callers_alone_at_each_agent(three):
    for agent in three.agents.values():
        agent.handler = lambda _: task()  # the same ids at every agent
    good = f"/did/{did('good')}/"
    await gateway(three)
    await caller(three).send()
    await caller(three, good, "bob").send()

    for route, name, reason in [
        (CAPABILITY, "alice", None),
        (BEST, "alice", None),
        (good, "bob", None),
        (CAPABILITY, "bob", "TASK_NOT_FOUND"),
        (BEST, "bob", "TASK_NOT_FOUND"),
        (good, "alice", "TASK_NOT_FOUND"),
    ]:
        assert (await caller(three, route, name).call("get", "t1")).refusal == reason
        assert (await caller(three, route, name).send(context="c1")).refusal == reason


async def test_a_new_conversation_fails_over_and_stays_its_callers(three):
    three.agents["good"].handler = lambda _: task()
    await gateway(three)
    await caller(three).send()
    await three.agents["best"].stop()

    assert (await caller(three).send()).task == "t1"
    await three.agents["best"].start()
    await three.proxy.admin("/api/cache", "DELETE")

    assert [(await caller(three, name=n).call("get", "t1")).refusal for n in ("alice", "bob")] == [
        None,
        "TASK_NOT_FOUND",
    ]
    assert three.calls() == {"best": 1, "good": 2}


async def test_cards_and_discover_are_public_and_show_nothing_behind(either):
    proxy = await gateway(either, targets={"min_trust": 60})
    public = proxy.url("gate")

    found = await fetch(f"{public}/discover?capability=booking")
    assert [item["url"] for item in found.json["items"]] == [
        f"{public}/did/{did(n)}" for n in ("best", "good")
    ]
    for route in (BEST, CAPABILITY):
        card = await fetch(f"{public}{route}.well-known/agent-card.json")
        assert card.json["aletheiaExtensions"]["did"] == did("gate")
        assert all(each["url"].startswith(public + route) for each in card.json["supportedInterfaces"])
        assert either.agents["best"].url.encode() not in card.body + found.body
    assert (await fetch(f"{public}/did/{did('fair')}/.well-known/agent-card.json")).status == 403


@pytest.mark.parametrize("pair", [*HTTP_PAIRS, ("1.0", "GRPC")], ids="-".join)
@pytest.mark.parametrize("route", [BEST, CAPABILITY], ids=["did", "capability"])
async def test_a_stock_client_with_an_api_key(market, start, route, pair):
    agent = await market.add("best", 90, Agent())
    proxy = await gateway(market, grpc=True, callers=KEYS)
    ann = await start(Client(proxy.url("gate") + route, *pair, headers={"X-API-Key": "ann-key"}))

    asked = [event async for event in ann.stream("ask")][-1].status_update
    assert state(await ann.send("done", task_id=asked.task_id)) == "completed"
    card = await ann.extended_card()

    assert agent.url not in str(card) and agent.grpc_address not in str(card)
    assert {seen.headers["Trust-Caller"] for seen in agent.seen} == {"key:ann"}
    assert "ann-key" not in str(agent.seen)


async def test_a_list_holds_only_the_callers_tasks(market, start):
    await market.add("best", 90, Agent())
    proxy = await gateway(market, callers=KEYS)
    ann, ben = [
        await start(Client(proxy.url("gate") + BEST, headers={"X-API-Key": f"{n}-key"}))
        for n in ("ann", "ben")
    ]
    hers, _ = await ann.send("hello"), await ben.send("hello")

    assert [each.id for each in (await ann.list()).tasks] == [hers.id]


async def test_the_gateway_adds_the_agents_credential(three, tmp_path):
    (secret := tmp_path / "secret").write_text("s3cret")
    await gateway(three, targets={"credentials": {did("best"): {"bearer_file": str(secret)}}})

    await caller(three).send(headers={"Authorization": "Bearer mine", "Trust-Caller": "forged"})

    [seen] = three.agents["best"].seen
    assert (seen.headers["Authorization"], seen.headers["Trust-Caller"]) == ("Bearer s3cret", did("alice"))


async def test_another_proxy_calls_through_it_and_verifies_the_answer(three, run_proxy):
    proxy = await gateway(three)
    entry = {"did": did("gate"), "url": proxy.url("gate") + CAPABILITY}
    sidecar = await run_proxy({"agents": {"alice": {"targets": {"require_proof": True}}}}, registry=[entry])

    reply = await three.alice("gate", proxy=sidecar).send()

    assert (reply.info["responseVerified"], three.calls()) == (True, {"best": 1})


async def test_a_service_that_is_not_a2a(three):
    three.entries["best"]["protocol"] = "http"
    await gateway(three)

    request = caller(three, BEST, binding="HTTP+JSON").raw(b"", "GET", "/x?y")
    request.url = request.url.replace("/rest/", "/")  # a service has no interface's suffix
    reply = await request.send()

    assert (reply.status, three.agents["best"].seen[-1].path) == (200, "/x?y")


async def test_another_proxy_calls_a_service_through_it(three, run_proxy):
    """That proxy first asks for the service's health, unsigned."""
    three.entries["best"]["protocol"] = "http"
    proxy = await gateway(three)
    entry = {"did": did("gate"), "url": proxy.url("gate") + BEST, "protocol": "http"}
    sidecar = await run_proxy({"agents": {"alice": {"targets": {}}}}, registry=[entry])

    reply = await fetch(sidecar.via("alice", f"/did/{did('gate')}/x"))

    assert (reply.status, reply.info["responseVerified"]) == (200, True)
    assert (await fetch(f"{proxy.url('gate')}/did/{did('stranger')}/health")).refusal == "AGENT_NOT_FOUND"
