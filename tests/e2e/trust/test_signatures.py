"""Others' code verifies what a live proxy signs, following docs/proof.md."""

import json
import re
from base64 import urlsafe_b64encode
from hashlib import sha256

import base58
import httpx
import pytest
import rfc8785
from a2a.client import A2ACardResolver
from a2a.utils.signing import InvalidSignaturesError, create_signature_verifier
from joserfc import jws
from joserfc.jwk import OKPKey
from jwt import PyJWK

from a2a_proxy.crypto import envelope
from tests.support import sse
from tests.support.caller import ENVELOPE
from tests.support.exchange import fetch
from tests.support.names import HTTP_PAIRS, VERSIONS, did

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore:EdDSA is deprecated"),
]
SHARED = {"relay": True}
CARD = "/.well-known/agent-card.json"


def b64(data):
    return urlsafe_b64encode(data).decode().rstrip("=")


def h(data):
    return b64(sha256(data).digest())


def jwk(did_key):
    return {"kty": "OKP", "crv": "Ed25519", "x": b64(base58.b58decode(did_key.partition("did:key:z")[2])[2:])}


def verified(token, name):
    return jws.deserialize_compact(token, OKPKey.import_key(jwk(did(name))), algorithms=["EdDSA"])


def claims(token, name, kind):
    signed = verified(token, name)
    found = json.loads(signed.payload)
    assert signed.protected == {"alg": "EdDSA", "typ": f"trust-{kind}+jwt"}
    assert (found.pop("iss"), type(found.pop("iat"))) == (did(name), int)
    return found


async def test_a_call_and_its_answer(shared):
    answers, alice = [], shared.local(binding="HTTP+JSON", headers={"A2A-Extensions": "urn:x"})
    shared.relay.on_reply = answers.append
    task = (await alice.send()).task
    await alice.call("get", task, params={"historyLength": 2})
    await alice.call("get", "unknown")
    expected = [
        ("POST /message:send", {"status": 200}),
        (f"GET /tasks/{task}?historyLength=2", {"status": 200}),
        ("GET /tasks/unknown", {"status": 404, "refusal": "TASK_NOT_FOUND"}),
    ]

    for call, answer, (target, result) in zip(shared.relay.seen, answers, expected, strict=True):
        token = call.headers["Trust-Proof"]
        asked = claims(token, "alice", "call")
        assert asked.pop("jti")
        assert asked == {
            "aud": did("hotels"),
            "target": target,
            "ver": "1.0",
            "ext": "urn:x",
            "body": h(call.body),
        }
        assert claims(answer.headers["Trust-Proof"], "hotels", "answer") == {
            "call": h(token.encode()),
            "body": h(answer.body),
            **result,
        }


@pytest.mark.parametrize(("version", "binding"), HTTP_PAIRS)
@pytest.mark.parametrize("text", ["stream", "ask", "direct"])
async def test_a_stream_and_its_seal(shared, version, binding, text):
    request = shared.caller("alice", version, binding).request("stream", text=text)

    reply = await request.send()

    call = h(request.headers["Trust-Proof"].encode())
    link = sha256(call.encode()).digest()
    for data in filter(None, map(sse.data, reply.frames)):
        link = sha256(link + sha256(data).digest()).digest()
    seal = re.match(rb": trust-seal (\S+)\n", reply.frames[-1])[1]
    assert claims(reply.headers["Trust-Proof"], "hotels", "answer") == {"call": call, "status": 200}
    assert claims(seal, "hotels", "seal") == {"call": call, "count": len(reply.events), "events": b64(link)}
    assert reply.body.count(b"trust-seal") == 1 and sse.data(reply.frames[-1])


async def test_the_answer_to_an_envelope_names_its_signed_text(shared):
    request = shared.caller(sign=ENVELOPE).request(messageId="m1")
    text = {
        "payload": {"messageId": "m1", "partsDigest": sha256(b'[{"text":"hello"}]').hexdigest()},
        "signer": did("alice"),
        "timestamp": json.loads(request.body)["params"]["message"]["metadata"][envelope.KEY]["timestamp"],
    }

    reply = await request.send()

    assert claims(reply.headers["Trust-Proof"], "hotels", "answer")["call"] == h(rfc8785.dumps(text))


@pytest.mark.parametrize("version", VERSIONS)
async def test_the_card_as_served_is_signed_and_announces_the_proof(shared, version):
    card = (await fetch(shared.url + CARD, headers={"A2A-Version": version})).json

    signature = card.pop("signatures")[0]

    verified(f"{signature['protected']}.{b64(rfc8785.dumps(card))}.{signature['signature']}", "hotels")
    [extension] = card["capabilities"]["extensions"]
    assert extension["uri"] == "urn:a2a-trust-proxy:proof:v1"
    assert extension["params"] == {"did": did("hotels"), "needsNoEnvelope": True}


@pytest.mark.parametrize("version", VERSIONS)
async def test_the_official_verifier_accepts_the_card_by_the_did_document(shared, version):
    document = (await fetch(shared.url + "/.well-known/did.json")).json
    keys = {m["id"]: jwk("did:key:" + m["publicKeyMultibase"]) for m in document["verificationMethod"]}
    verify = create_signature_verifier(lambda kid, _: PyJWK(keys[kid]), ["EdDSA"])

    async with httpx.AsyncClient(headers={"A2A-Version": version}, verify=False, trust_env=False) as http:
        card = await A2ACardResolver(http, shared.url).get_agent_card(signature_verifier=verify)

    card.supported_interfaces[0].url += "elsewhere"
    with pytest.raises(InvalidSignaturesError):
        verify(card)
