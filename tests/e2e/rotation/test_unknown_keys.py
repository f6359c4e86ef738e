"""A signature by an unknown key of a did:web has its document fetched again, at a bounded rate."""

import asyncio

import pytest

from a2a_proxy.crypto import jws, proof
from a2a_proxy.directory import cache
from tests.e2e.policy.chains import carrying, chain_of
from tests.e2e.rotation.keys import DocumentHost, give
from tests.support.caller import ENVELOPE, PROOF
from tests.support.names import identity
from tests.support.waiting import eventually

LONG_CACHE = {"registry": {"cache": "1h"}}


@pytest.fixture(autouse=True)
def one_window(monkeypatch):
    """A whole test falls within one period of the limit, however slow the machine is."""
    monkeypatch.setattr(cache, "REFRESH_SECONDS", 3600)


@pytest.fixture
async def host(start, tls):
    return await start(DocumentHost(tls, "old"))


@pytest.fixture
async def receiver(stage, host):
    return await stage(inbound=host.config | LONG_CACHE, outbound=False)


@pytest.fixture
def with_peer(stage, host):
    """`hotels` has the did:web, and is called through an outbound proxy."""
    host.keys = ["hotels"]
    return lambda **options: stage(hotels={"did": host.did}, outbound=host.config | LONG_CACHE, **options)


@pytest.mark.parametrize("sign", [PROOF, ENVELOPE])
async def test_concurrent_calls_by_a_new_key_share_one_fetch(receiver, host, sign):
    old, new = (receiver.caller(name, did=host.did, sign=sign) for name in ("old", "new"))
    await old.send()
    host.keys = ["new"]

    replies = await asyncio.gather(*(new.send() for _ in range(10)))

    assert ([each.refusal for each in replies], len(host.seen)) == ([None] * 10, 2)
    assert (await old.send()).refusal == "SIGNATURE_INVALID"


async def test_a_link_of_a_chain(receiver, host):
    async def send(key):
        signers = identity(key, host.did), identity("alice")
        return await carrying(receiver.caller().request(), chain_of(*signers, to=receiver.did)).send()

    assert (await send("old")).refusal is None
    host.keys = ["new", "old"]

    assert [(await send(key)).refusal for key in ("new", "forged")] == [None, "USER_INVALID"]


async def test_false_signatures_cause_one_fetch_and_cost_no_good_key(receiver, host):
    honest, forger = (receiver.caller(name, did=host.did) for name in ("old", "mallory"))
    await honest.send()
    host.keys = []

    assert [(await forger.send()).refusal for _ in range(5)] == ["SIGNATURE_INVALID"] * 5
    assert ((await honest.send()).refusal, len(host.seen)) == (None, 2)


async def test_false_signatures_of_other_dids_keep_no_new_key_out(receiver, host):
    await receiver.caller("old", did=host.did).send()
    forgers = [receiver.caller("mallory", did=f"{host.did}:{number}") for number in range(33)]
    for fetches_each in 1, 2, 2:  # A document that was fetched for this very call is not fetched again.
        await asyncio.gather(*(each.send() for each in forgers))
        assert len(host.seen) == 1 + fetches_each * len(forgers)

    host.keys = ["new"]
    assert (await receiver.caller("new", did=host.did).send()).refusal is None


async def test_a_retired_key_stops_verifying_once_the_cache_has_expired(stage, host):
    scene = await stage(inbound=host.config | {"registry": {"cache": "200ms"}}, outbound=False)
    old = scene.caller("old", did=host.did)
    assert (await old.send()).refusal is None
    host.keys = ["new"]

    await asyncio.sleep(0.2)

    assert (await old.send()).refusal == "SIGNATURE_INVALID"


async def test_a_card_that_is_newer_than_the_document(with_peer, host):
    scene = await with_peer()
    await scene.local().send()
    host.keys = ["next", "hotels"]
    await give(scene.inbound, "hotels", *host.keys)

    reply = await scene.local(version="0.3").send()  # Each version has its own card.

    assert (reply.refusal, reply.info["responseVerified"]) == (None, True)


async def test_a_card_that_is_older_than_the_document(with_peer, host):
    scene = await with_peer()
    await scene.local().send()
    host.keys = ["next"]
    await give(scene.inbound, "hotels", "next")

    replies = [await scene.local().send() for _ in range(2)]  # The first answer brings the new document.

    assert [(each.refusal, each.info["responseVerified"]) for each in replies] == [(None, True)] * 2


async def test_a_stream_that_is_open_outlasts_the_key_that_it_began_with(with_peer, host):
    scene = await with_peer()
    async with scene.local().request("stream", text="hold").open() as stream:
        await stream.next_event()
        host.keys = ["next"]
        await give(scene.inbound, "hotels", "next")
        assert (await scene.local().send()).refusal is None
        await scene.agent.release()
        await stream.finish()

    assert stream.state == "completed"


@pytest.mark.parametrize(("key", "is_verified"), [("next", True), ("mallory", False)])
async def test_a_peer_that_changes_its_key_within_a_stream(with_peer, host, key, is_verified):
    def sealed_anew(frame):
        for word in frame.decode().split():
            if word.startswith("eyJ"):
                token = jws.sign(identity(key).key, proof.SEAL, jws.parse(word, proof.SEAL).claims)
                frame = frame.replace(word.encode(), token.encode())
        return frame

    scene = await with_peer(relay=True)
    scene.relay.on_event = sealed_anew
    streaming = asyncio.create_task(scene.local().stream("hold"))
    await eventually(lambda: scene.agent.seen)
    host.keys = ["next", "hotels"]
    await scene.agent.release()
    reply = await streaming

    assert len(host.seen) == 2
    assert reply.state == "completed" if is_verified else "RESPONSE_NOT_VERIFIED" in reply.error["message"]
