"""Spending limits, refunds, revocation and rates: what replicas must agree on."""

import asyncio
from collections import Counter

import pytest
from aiohttp import web

from a2a_proxy.crypto import delegation
from tests.e2e.policy.hotel import PRICED, looked_up
from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did
from tests.support.stub import Stub
from tests.support.waiting import eventually
from tests.support.wallet import Wallet

ALICE, USER = did("alice"), Wallet()


@pytest.fixture
def fleet(stage, start, each_store):
    """Gives the scene and two proxies: replicas on Redis, and the same one twice on SQLite."""

    async def fleet(hotels=PRICED, **options):
        scene = await stage(
            agent=await start(Stub()), hotels=hotels, store=each_store, outbound=False, **options
        )
        return scene, [scene.inbound, await start(scene.inbound.replica()) if each_store else scene.inbound]

    return fleet


def caller(proxy, name="alice", **options):
    return Caller(name, proxy.url("hotels"), proxy.did("hotels"), **options)


async def book(proxy, grant, name="alice"):
    return (await caller(proxy, name).send(skill="book", delegation=grant)).refusal


async def test_200_concurrent_calls_at_10_cents_against_3_dollars_reach_the_agent_30_times(fleet):
    scene, proxies = await fleet(process=True)
    grant = USER.delegate(ALICE, "hotel-booking", limit="3.00 USD")

    outcomes = await asyncio.gather(*(book(proxy, grant) for proxy in proxies * 100))

    assert Counter(outcomes) == {None: 30, "SPEND_LIMIT_EXCEEDED": 170}
    assert len(scene.agent.seen) == 30
    assert [(await looked_up(proxy, grant))["spent"] for proxy in proxies] == [{"USD": "3.00"}] * 2


async def test_a_replayed_call_is_charged_once(fleet):
    _, proxies = await fleet()
    grant = USER.delegate(ALICE, limit="3.00 USD")
    request = caller(proxies[0]).request(skill="book", delegation=grant)

    replies = await asyncio.gather(*(request.send() for _ in range(10)))

    assert Counter(reply.refusal for reply in replies) == {None: 1, "REPLAYED": 9}
    assert (await looked_up(proxies[1], grant))["spent"] == {"USD": "0.10"}


async def test_amounts_are_exact(fleet):
    _, [proxy, _] = await fleet()
    nights = {"0.30 USD": 3, "0.299999999999999999 usd": 2, "0.09 USD": 0, "0 USD": 0, "9 EUR": 0, None: 0}
    for limit, admitted in nights.items():
        grant = USER.delegate(ALICE, limit=limit)
        outcomes = [await book(proxy, grant) for _ in range(admitted + 1)]
        assert outcomes == [None] * admitted + ["SPEND_LIMIT_EXCEEDED"], limit


async def test_the_largest_limit_and_expiry_work(fleet):
    _, [proxy, _] = await fleet()
    terms = delegation.Terms(USER.address, ALICE, "*", 2**256 - 1, "a/b é?", ("9" * 24, "USD"))
    grant = delegation.sign(terms, USER.key)

    assert [await book(proxy, grant) for _ in range(2)] == [None, None]
    assert (await looked_up(proxy, grant))["spent"] == {"USD": "0.20"}


async def test_a_user_and_a_nonce_name_one_total_however_the_grant_is_written(fleet):
    _, [proxy, _] = await fleet()
    grant = USER.delegate(ALICE, limit="0.10 USD", nonce="trip")
    assert await book(proxy, grant) is None

    respelt = {
        "delegation": grant["delegation"] | {"userAddress": USER.address.lower()},
        "signature": f"{grant['signature'][:-2]}{int(grant['signature'][-2:], 16) - 27:02}",
    }
    for_bob = USER.delegate(did("bob"), limit="0.1 usd", nonce="trip")
    assert [await book(proxy, respelt), await book(proxy, for_bob, "bob")] == ["SPEND_LIMIT_EXCEEDED"] * 2
    assert await book(proxy, USER.delegate(ALICE, limit="0.20 USD", nonce="trip")) is None
    assert await book(proxy, Wallet("other").delegate(ALICE, limit="0.10 USD", nonce="trip")) is None


async def test_only_a_call_that_was_never_sent_is_refunded(fleet):
    scene, [proxy, _] = await fleet(inbound={"registry": {"cache": "1h"}})
    grant = USER.delegate(ALICE, limit="3.00 USD")

    def hang_up(request):
        request.transport.abort()
        return web.Response()

    scene.agent.handler = lambda _: web.Response(status=500)
    await book(proxy, grant)
    scene.agent.handler = hang_up
    assert await book(proxy, grant) == "OUTCOME_UNKNOWN"
    await scene.agent.stop()
    assert await book(proxy, grant) == "AGENT_UNREACHABLE"

    assert (await looked_up(proxy, grant))["spent"] == {"USD": "0.20"}
    assert "charged" not in await proxy.logged(outcome="AGENT_UNREACHABLE")
    assert (await proxy.logged(outcome="OUTCOME_UNKNOWN"))["charged"] == "0.10 USD"


async def test_a_refused_call_spends_nothing(fleet):
    _, [proxy, _] = await fleet({**PRICED, "callers": {"rate": "1/h"}})
    grant = USER.delegate(ALICE, limit="3.00 USD")

    hooked = await caller(proxy).send(skill="book", delegation=grant, webhook="https://hooks.example.com/")
    assert hooked.refusal == "WEBHOOK_NOT_ALLOWED"
    assert await book(proxy, USER.delegate(ALICE, limit="0.01 USD")) == "SPEND_LIMIT_EXCEEDED"
    assert [await book(proxy, grant) for _ in range(2)] == [None, "RATE_LIMITED"]
    assert (await looked_up(proxy, grant))["spent"] == {"USD": "0.10"}


@pytest.mark.parametrize("mode", ["enforce", "audit"])
async def test_a_revocation_holds_on_every_replica_at_the_next_call(fleet, mode):
    _, [one, other] = await fleet({**PRICED, "mode": mode})
    grants = [
        user.delegate(ALICE, limit="3 USD", nonce=n)
        for user, n in ((USER, "a"), (USER, "b"), (Wallet("x"), "a"))
    ]

    async def revoked_after(method, **body):
        reply = await one.admin("/api/revocations", method, json={"user": USER.address.lower(), **body})
        outcomes = [await book(other, grant) for grant in grants]
        shown = [(await looked_up(other, grant))["revoked"] for grant in grants]
        assert outcomes == ["DELEGATION_REVOKED" if revoked else None for revoked in shown]
        assert reply.json["revoked"] == shown[body.get("nonce") != "a"]  # the grant named, or one that is not
        return shown

    assert await revoked_after("POST", nonce="a") == [True, False, False]
    assert await revoked_after("POST") == [True, True, False]
    assert await revoked_after("DELETE", nonce="b") == [True, True, False]
    assert await revoked_after("DELETE") == [True, False, False]
    assert await revoked_after("DELETE", nonce="a") == [False, False, False]


async def test_a_malformed_revocation_names_its_fault(stage):
    proxy = (await stage(outbound=False)).inbound
    wrong_checksum = USER.address[:2] + USER.address[2:].swapcase()
    for body, fault in [
        ({"user": "0x123"}, "40 hex digits"),
        ({"user": wrong_checksum}, "checksum"),
        ({"user": USER.address, "nonce": 7}, "nonce"),
        ({"user": USER.address, "nonce": ""}, "nonce"),
        ({"user": USER.address, "nonse": "a"}, "nonce"),
        ([USER.address], "user"),
    ]:
        reply = await proxy.admin("/api/revocations", "POST", json=body)
        assert reply.status == 400 and fault in reply.body.decode(), reply
    assert (await proxy.admin("/api/grants/nobody/a")).status == 400


async def test_a_rate_is_for_each_caller_across_replicas(fleet):
    scene, proxies = await fleet({"callers": {"rate": "10/h", "accept": ["proof", "anonymous"]}})

    replies = await asyncio.gather(*(caller(proxy).send() for proxy in proxies * 15))
    strangers = await asyncio.gather(*(caller(proxy, sign=UNSIGNED).send() for proxy in proxies * 6))

    assert Counter((r.status, r.refusal) for r in replies) == {(200, None): 10, (429, "RATE_LIMITED"): 20}
    assert all(0 < int(r.headers["Retry-After"]) <= 360 for r in replies if r.refusal)
    assert Counter(reply.status for reply in strangers) == {200: 10, 429: 2}
    assert (await caller(proxies[1], "bob").send()).refusal is None
    assert len(scene.agent.seen) == 21


async def test_a_caller_that_keeps_trying_is_admitted_again(fleet):
    _, [proxy, _] = await fleet({"callers": {"rate": "1/200ms"}})

    async def outcome_is(refusal):
        return (await caller(proxy).send()).refusal == refusal

    await eventually(lambda: outcome_is("RATE_LIMITED"))
    await eventually(lambda: outcome_is(None))


async def test_audit_mode_counts_spend_and_rate_as_enforcing_would_and_forwards(fleet):
    scene, [proxy, _] = await fleet({**PRICED, "mode": "audit", "callers": {"rate": "3/h"}})
    grant = USER.delegate(ALICE, limit="0.20 USD")

    assert [await book(proxy, grant) for _ in range(3)] == [None] * 3
    assert [(await caller(proxy).send()).refusal for _ in range(2)] == [None] * 2

    noted = [line.get("would_refuse") for line in proxy.logs if line["event"] == "call"]
    assert noted == [None, None, "SPEND_LIMIT_EXCEEDED", None, "RATE_LIMITED"]
    assert await proxy.metric("a2a_proxy_audit_refusals_total", agent="hotels", reason="RATE_LIMITED") == 1
    assert (len(scene.agent.seen), (await looked_up(proxy, grant))["spent"]) == (5, {"USD": "0.20"})


async def test_a_gateway_charges_for_the_agents_behind_it_and_refunds(start, run_proxy):
    agent = await start(Stub())
    config = {"agents": {"hotels": {"gateway": True, **PRICED}}, "registry": {"cache": "1h"}}
    proxy = await run_proxy(
        config, registry=[{"did": did("inn"), "url": agent.url, "capabilities": ["rooms"]}]
    )
    alice = Caller("alice", f"{proxy.url('hotels')}/capability/rooms", proxy.did("hotels"))
    grant = USER.delegate(ALICE, limit="3.00 USD")

    assert (await alice.send(skill="book")).refusal == "DELEGATION_REQUIRED"
    assert (await alice.send(skill="book", delegation=grant)).refusal is None
    await agent.stop()
    assert (await alice.send(skill="book", delegation=grant)).refusal == "AGENT_UNREACHABLE"

    assert [seen.headers["Trust-User"] for seen in agent.seen] == [USER.address]
    assert (await looked_up(proxy, grant))["spent"] == {"USD": "0.10"}
