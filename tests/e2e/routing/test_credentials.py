"""`targets.credentials`."""

import asyncio
from base64 import b64encode

import pytest
from aiohttp import web

from a2a_proxy.archive.packs import Pointer
from tests.archive import sample
from tests.e2e.routing.market import chosen
from tests.support.leaks import readable
from tests.support.names import did
from tests.support.stub import MESSAGE, Stub


@pytest.fixture
def secret(tmp_path):
    (file := tmp_path / "secret").write_text("s3cret\n")
    return str(file)


@pytest.fixture
async def issuer(start):
    """Gives out token-1, token-2 and so on."""
    issuer = Stub(lambda _: {"access_token": f"token-{len(issuer.seen)}", "expires_in": 3600})
    return await start(issuer)


@pytest.fixture
async def oauth2(three, issuer, secret):
    settings = {"token_url": f"{issuer.url}/token", "client_id": "alice", "client_secret_file": secret}
    await three.open({"credentials": {did("best"): {"oauth2": settings | {"scopes": ["a", "b"]}}}})
    return three


def tokens(agent):
    return [seen.headers["Authorization"].removeprefix("Bearer ") for seen in agent.seen]


def refusing(*refused):
    def handler(request):
        return web.Response(status=401) if request.headers["Authorization"].endswith(refused) else MESSAGE

    return handler


@pytest.mark.parametrize(
    ("key", "arrives"),
    [
        (None, lambda seen: seen.headers["Authorization"] == "Bearer s3cret"),
        ({}, lambda seen: seen.headers["X-API-Key"] == "s3cret"),
        ({"in": "query", "name": "key"}, lambda seen: seen.path == "/?key=s3cret"),
        ({"in": "cookie", "name": "key"}, lambda seen: seen.headers["Cookie"] == "key=s3cret"),
    ],
)
async def test_a_credential_goes_only_to_its_own_did(three, secret, key, arrives):
    credential = {"bearer_file": secret} if key is None else {"api_key": {"file": secret, **key}}
    proxy = await three.open({"credentials": {did("best"): credential}})
    best, good = three.agents["best"], three.agents["good"]

    replies = [await three.alice(route).send() for route in ("best", "/capability/booking/", "good")]
    await best.stop()
    replies.append(await three.alice().send())

    assert [arrives(seen) for seen in best.seen] == [True, True] and len(good.seen) == 2
    assert "s3cret" not in readable(
        [good.seen, good.card_fetches, replies, proxy.logs, await proxy.receipts()]
    )


async def test_the_callers_own_credentials_go_only_to_a_peer_that_it_named(three):
    await three.open()
    own = {"Authorization": "Bearer mine", "Cookie": "session=mine"}

    await three.alice("best").send(headers=own)
    await three.alice().send(headers=own)

    named, picked = three.agents["best"].seen
    assert own.items() <= dict(named.headers).items() and "mine" not in str(picked)


async def test_a_redirect_does_not_take_a_credential_along(three, secret):
    three.agents["best"].handler = lambda _: web.Response(
        status=307, headers={"Location": three.agents["good"].url}
    )
    await three.open({"credentials": {did("best"): {"bearer_file": secret}}})
    await three.alice("best").send()
    assert three.calls() == {"best": 1}


async def test_one_token_serves_many_calls(oauth2, issuer):
    await asyncio.gather(*(oauth2.alice().send() for _ in range(5)))

    [asked] = issuer.seen
    assert asked.headers["Authorization"] == "Basic " + b64encode(b"alice:s3cret").decode()
    assert asked.body == b"grant_type=client_credentials&scope=a+b"
    assert tokens(oauth2.agents["best"]) == ["token-1"] * 5


async def test_an_expired_token_is_not_sent(oauth2, issuer):
    issuer.handler = lambda _: {"access_token": f"token-{len(issuer.seen)}", "expires_in": 0}
    for _ in range(2):
        await oauth2.alice().send()
    assert len(set(tokens(oauth2.agents["best"]))) == 2


async def test_after_a_401_the_call_is_signed_afresh_and_sent_once_more(oauth2):
    best = oauth2.agents["best"]
    best.handler = refusing("token-1")

    assert chosen(await oauth2.alice().send()) == "best"
    first, second = best.seen
    assert tokens(best) == ["token-1", "token-2"]
    assert first.headers["Trust-Proof"] != second.headers["Trust-Proof"]
    assert len({seen.json["params"]["message"]["messageId"] for seen in best.seen}) == 1

    best.handler = refusing("")
    assert ((await oauth2.alice().send()).status, oauth2.calls()) == (401, {"best": 4})


async def test_both_sendings_keep_their_bodies_as_one_call_for_erasure(market, issuer, secret, tmp_path):
    await market.add("best", 90, Stub(refusing("token-1")))
    settings = {"token_url": f"{issuer.url}/token", "client_id": "alice", "client_secret_file": secret}
    alice = {"targets": {"credentials": {did("best"): {"oauth2": settings}}}, "record": "bodies"}
    proxy = await market.open(agents={"alice": alice}, archive=sample.settings(folder := tmp_path / "kept"))
    await market.alice().send()
    await sample.written(proxy)

    receipts = await proxy.receipts()
    assert [Pointer.parse(each["bodies"]).call for each in receipts] == [1, 1]
    for each in receipts:
        assert [kind for kind, _ in await sample.bodies(folder, each)] == ["request", "answer"]


async def test_the_second_sending_passes_the_peers_replay_check(market, issuer, secret):
    agent = await market.add("best", 90, Stub(refusing("token-1")), guard={})
    settings = {"token_url": f"{issuer.url}/token", "client_id": "alice", "client_secret_file": secret}
    await market.open({"credentials": {did("best"): {"oauth2": settings}}})

    reply = await market.alice().send()

    assert (chosen(reply), reply.info["responseVerified"]) == ("best", True)
    assert tokens(agent) == ["token-1", "token-2"]
    sent, received = [await proxy.receipts() for proxy in (market.proxy, market.guards["best"])]
    assert [each["status"] for each in received] == [200, 401] and sent[0]["call"] == received[0]["call"]


async def test_nothing_else_is_sent_twice(oauth2, secret):
    for agent, status in (("best", 403), ("good", 401)):
        oauth2.agents[agent].handler = lambda _, status=status: web.Response(status=status)
    bearer = {"credentials": {did("good"): {"bearer_file": secret}}}
    await oauth2.proxy.reload({"agents": {"alice": {"targets": bearer}}})

    assert [(await oauth2.alice(name).send()).status for name in ("best", "good")] == [403, 401]
    assert oauth2.calls() == {"best": 1, "good": 1}


@pytest.mark.parametrize(
    "answer", [lambda _: web.Response(status=400), lambda _: [], lambda _: {"access_token": "a\r\nb: c"}]
)
async def test_with_no_token_nothing_is_sent_to_that_peer(oauth2, issuer, answer):
    issuer.handler = answer

    reply = await oauth2.alice("best").send()

    assert reply.refusal == "AGENT_UNREACHABLE" and "token endpoint" in reply.error["message"]
    assert (chosen(await oauth2.alice().send()), oauth2.calls()) == ("good", {"good": 1})
