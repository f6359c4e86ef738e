"""did:web callers and peers, whose documents are on a TLS server of the test's."""

import asyncio

import pytest
from aiohttp import web

from a2a_proxy.crypto.did import document
from a2a_proxy.crypto.encoding import b64
from tests.support.caller import ENVELOPE, PROOF
from tests.support.names import identity
from tests.support.stub import Stub

FAILED = "DID_RESOLUTION_FAILED"


class Host(Stub):
    """`document` is served at every path. It may be a response."""

    def __init__(self, tls, owner="carol"):
        super().__init__(self._answer, tls=tls)
        self.did = f"did:web:localhost%3A{self.port}"
        self.config = {"network": {"allow": ["127.0.0.0/8"], "ca_file": str(tls.ca_file)}}
        self.publish(owner)

    def publish(self, name):
        self.document = document(self.did, identity(name).key.public, self.url)

    def _answer(self, _):
        return self.document


@pytest.fixture
async def host(start, tls):
    return await start(Host(tls))


async def test_a_did_web_signs_either_way_and_is_fetched_once(stage, host):
    scene = await stage(inbound=host.config, outbound=False)
    callers = [scene.caller("carol", did=host.did, sign=sign) for sign in (PROOF, ENVELOPE) * 5]

    await asyncio.gather(*(caller.send() for caller in callers))

    assert [seen.headers["Trust-Caller"] for seen in scene.agent.seen] == [host.did] * 10
    assert [seen.path for seen in host.seen] == ["/.well-known/did.json"]
    assert (await scene.caller("mallory", did=host.did).send()).refusal == "SIGNATURE_INVALID"


async def test_a_did_with_a_path_and_a_jwk(stage, host):
    did, jwk = (
        host.did + ":agents:carol",
        {"kty": "OKP", "crv": "Ed25519", "x": b64(identity("carol").key.public)},
    )
    host.document = {"id": did, "verificationMethod": [{"id": f"{did}#1", "publicKeyJwk": jwk}]}
    scene = await stage(inbound=host.config, outbound=False)

    assert (await scene.caller("carol", did=did).send()).state == "completed"
    assert host.seen[0].path == "/agents/carol/did.json"


DOCUMENTS = {
    "of another DID": lambda good: good | {"id": "did:web:other.example"},
    "with no key": lambda good: good | {"verificationMethod": []},
    "whose key is not for authentication": lambda good: good | {"authentication": ["#other"]},
    "too large": lambda good: good | {"padding": "x" * 70_000},
    "not an object": lambda good: [good],
    "not JSON": lambda _: web.Response(text="<html>"),
    "missing": lambda _: web.Response(status=404),
    "moved": lambda _: web.Response(status=302, headers={"Location": "/did.json"}),
}


@pytest.mark.parametrize("case", DOCUMENTS)
async def test_a_bad_document_is_refused_and_not_fetched_again(stage, host, case):
    host.document = DOCUMENTS[case](host.document)
    scene = await stage(inbound=host.config, outbound=False)

    replies = [await scene.caller("carol", did=host.did).send() for _ in range(2)]

    assert [(reply.status, reply.refusal) for reply in replies] == [(401, FAILED)] * 2
    assert (len(host.seen), scene.agent.seen) == (1, [])


@pytest.mark.parametrize("missing", ["allow", "ca_file"])
async def test_a_private_or_untrusted_host_gets_no_request(stage, host, missing):
    del host.config["network"][missing]
    scene = await stage(inbound=host.config, outbound=False)

    reply = await scene.caller("carol", did=host.did).send()

    assert (reply.refusal, host.seen) == (FAILED, [])
    assert f"network.{missing}" in reply.error["message"]


async def test_a_host_that_stalls_is_given_up_on(stage, host):
    host.handler = lambda _: asyncio.Event().wait()
    scene = await stage(inbound=host.config | {"registry": {"timeout": "200ms"}}, outbound=False)

    assert "timed out" in (await scene.caller("carol", did=host.did).send()).error["message"]


async def test_a_stale_or_misdirected_signature_causes_no_fetch(stage, host):
    scene = await stage(inbound=host.config, outbound=False)
    stale, misdirected = (
        scene.caller("carol", did=host.did, sign=ENVELOPE),
        scene.caller("carol", did=host.did),
    )
    stale.clock_error, misdirected.audience = -3600, host.did

    assert [(await each.send()).refusal for each in (stale, misdirected)] == [
        "SIGNATURE_EXPIRED",
        "WRONG_AUDIENCE",
    ]
    assert host.seen == []


async def test_a_new_key_keeps_the_dids_tasks_and_ends_the_old_keys_use(stage, host):
    scene = await stage(inbound=host.config | {"registry": {"cache": "0s"}}, outbound=False)
    old, new = (scene.caller(name, did=host.did) for name in ("carol", "carol's next"))
    task = (await old.send()).task

    host.publish("carol's next")

    assert [(await caller.call("get", task)).refusal for caller in (old, new)] == ["SIGNATURE_INVALID", None]


@pytest.mark.parametrize(
    ("published", "targets", "expected"),
    [
        ("hotels", {"require_proof": True}, (200, None, True)),
        ("eve", {}, (502, "IDENTITY_MISMATCH", None)),
        (None, {}, (502, FAILED, None)),
        (None, {"verify_identity": False}, (200, None, None)),
        (None, {"verify_identity": False, "require_proof": True}, (502, FAILED, None)),
    ],
)
async def test_a_did_web_peer(stage, host, published, targets, expected):
    scene = await stage(hotels={"did": host.did}, targets=targets, outbound=host.config)
    if published:
        host.publish(published)
    else:
        await host.stop()

    reply = await scene.local().send()

    assert (reply.status, reply.refusal, reply.info["responseVerified"]) == expected
    assert reply.info["didVerified"] == bool(expected[2])
    assert len(scene.agent.seen) == (reply.status == 200)
