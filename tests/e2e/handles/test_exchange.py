"""`grant: token_exchange` gives a peer a token for the user, and never one for the proxy itself."""

import asyncio
import time
from base64 import b64encode

import pytest
from aiohttp import web

from tests.e2e.handles.trip import Exchange
from tests.support.leaks import readable
from tests.support.names import did
from tests.support.ports import free_port
from tests.support.redis import RedisServer
from tests.support.stub import MESSAGE, Stub
from tests.support.waiting import eventually


@pytest.fixture
def exchanging(plan, start, tmp_path):
    async def exchanging(**config):
        endpoint, crm, spare = await start(Exchange(tmp_path)), await start(Stub()), await start(Stub())
        endpoint.credential["oauth2"] |= {
            "audience": "crm",
            "resource": ["urn:a", "urn:b"],
            "scopes": ["r", "w"],
        }
        more = [
            {"did": did(name), "url": peer.url, "capabilities": ["x"], "trust_score": score}
            for name, peer, score in (("crm", crm, 90), ("spare", spare, 50))
        ]
        credentials = dict.fromkeys([did("crm"), did("spare")], endpoint.credential)
        return await plan({"credentials": credentials}, more=more, **config), endpoint, crm

    return exchanging


async def test_tokens_are_cached_by_authority_and_peer_and_kept_secret(exchanging, tmp_path):
    with RedisServer(tmp_path) as redis:
        trip, endpoint, crm = await exchanging(store=redis.url, log={"level": "debug"})

        async def token_for(handle):
            assert not (await trip.onward(handle, "crm").send()).refusal
            return crm.seen[-1].headers["Authorization"].removeprefix("Bearer exchanged-")

        user = trip.user()
        await user.send("ask")
        ann, subject = trip.handle, user.headers["Authorization"].removeprefix("Bearer ")
        assert await asyncio.gather(*(token_for(ann) for _ in range(5))) == ["1"] * 5
        assert sorted(endpoint.forms[0].items()) == [
            ("audience", "crm"),
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("resource", "urn:a"),
            ("resource", "urn:b"),
            ("scope", "r w"),
            ("subject_token", subject),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ]
        assert await token_for(await trip.open_handle(jti="renewed")) == "1"
        assert await token_for(await trip.open_handle(scope="rooms admin")) == "2"
        assert await token_for(await trip.open_handle("ben")) == "3"
        await trip.onward(ann, "spare").send()
        assert len(endpoint.forms) == 4

        crm.handler = lambda request: web.Response(status=401) if len(endpoint.forms) == 4 else MESSAGE
        assert await token_for(ann) == "5" and endpoint.forms[-1]["subject_token"] == subject

        assert not any("Authorization" in fetch.headers for fetch in crm.card_fetches)
        stored = [(key, redis.client.dump(key)) for key in redis.client.keys("*")]
        values = [redis.client.get(key) for key in redis.client.keys("*:handle:*")]
        seen = readable(stored, values, trip.front.logs, await trip.front.receipts())
        assert values and ann not in seen and subject.rpartition(".")[2] not in seen
        assert "#ann" not in readable(values)


async def test_a_token_does_not_outlast_the_one_that_it_was_exchanged_for(exchanging):
    trip, endpoint, _ = await exchanging()
    lasting = await trip.open_handle()
    await trip.onward(await trip.open_handle(exp=time.time() + 1), "crm").send()

    async def is_exchanged_again():
        await trip.onward(lasting, "crm").send()
        return len(endpoint.forms) == 2

    await eventually(is_exchanged_again, 10)


async def test_no_token_of_the_user_is_no_call(exchanging):
    trip, endpoint, crm = await exchanging()
    await trip.stranger().send("ask")
    for handle in (None, trip.handle):
        for peer in ("crm", "/capability/x"):
            assert (await trip.onward(handle, peer).send()).refusal == "USER_REQUIRED"
    assert not (endpoint.forms or crm.seen)


async def test_neither_a_chain_nor_a_handle_that_needed_no_token_holds_one(plan, start, tmp_path):
    endpoint, listen = await start(Exchange(tmp_path)), f"127.0.0.1:{free_port()}"
    trip = await plan(
        {
            "pass_user": [
                {"did": did("planner"), "scopes": ["rooms", "pay"]},
                {"did": "*", "scopes": ["pay", "x"]},
            ]
        },
        rules={"users": {"vouched_by": [did("planner")]}},
        more=[{"did": did("planner"), "url": f"http://{listen}/agents/planner"}],
        inbound={"listen": listen},
    )
    early = await trip.open_handle()
    credentials = {did("cars"): endpoint.credential}
    await trip.front.reload({"agents": {"planner": {"targets": {"credentials": credentials}}}})
    await trip.onward(await trip.open_handle(scope="rooms pay x"), "planner").send("ask")
    by_chain = trip.handle

    for handle in (early, by_chain):
        assert (await trip.onward(handle, "cars").send()).refusal == "USER_REQUIRED"
    assert not endpoint.forms
    await trip.onward(by_chain).send()
    assert trip.peer.seen[-1].headers["Trust-User-Scope"] == "pay"


async def test_a_rejected_token_is_not_repeated_and_harms_no_other_user(exchanging):
    trip, endpoint, crm = await exchanging()
    ann = await trip.open_handle()

    for echo in (str, lambda token: token[-25:], lambda token: b64encode(token.encode()).decode()):
        for status, refusal in {500: "AGENT_UNREACHABLE", 400: "USER_INVALID"}.items():

            def refuse(form, echo=echo, status=status):
                said = echo(form["subject_token"])
                return web.json_response({"error": said, "error_description": f"bad {said}"}, status=status)

            endpoint.refuses = refuse
            reply = await trip.onward(ann, "crm").send()
            assert reply.refusal == refusal and "bad" in reply.error["message"]
            assert echo(endpoint.forms[-1]["subject_token"])[-20:] not in str((reply.body, trip.front.logs))

    for status, code in ((400, "invalid_request"), (401, "invalid_grant"), (413, "")):
        endpoint.refuses = lambda form, status=status, code=code: web.json_response(
            {"error": code}, status=status
        )
        assert (await trip.onward(ann, "/capability/x").send()).refusal == "USER_INVALID", status
    endpoint.refuses = lambda form: None
    await trip.onward(await trip.open_handle("ben"), "/capability/x").send()
    assert len(crm.seen) == 1
