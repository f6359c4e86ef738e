"""The card that is served with `translate`."""

from copy import deepcopy

import pytest
from a2a.client.card_resolver import parse_agent_card
from a2a.compat.v0_3.types import AgentCard as OldCard
from a2a.types import AgentCard
from a2a.utils.signing import create_signature_verifier
from google.protobuf.json_format import ParseDict
from jwt import PyJWK

from a2a_proxy.crypto.encoding import b64
from tests.e2e.matrix.caller_rules import KEYS
from tests.support.agent import Agent
from tests.support.client import Client
from tests.support.exchange import fetch
from tests.support.names import HTTP_PAIRS, PAIRS, identity
from tests.support.stub import Stub

KEY = PyJWK({"kty": "OKP", "crv": "Ed25519", "x": b64(identity("hotels").key.public)})
CARD = "/.well-known/agent-card.json"
HOTELS = {"translate": True, "callers": {"accept": ["proof", "api_key"], "api_key": KEYS}}


def forms(card):
    return [(each["protocolVersion"], each["protocolBinding"]) for each in card["supportedInterfaces"]]


def check_for_both_versions(card, url):
    old, new = OldCard.model_validate(card), parse_agent_card(deepcopy(card))
    create_signature_verifier(lambda *_: KEY, ["EdDSA"])(new)
    assert (old.url.startswith(url), old.preferred_transport, old.protocol_version[:3]) == (
        True,
        "JSONRPC",
        "0.3",
    )
    assert set(old.security_schemes) == set(new.security_schemes) != set()
    assert [set(way) for way in old.security] == [set(way.schemes) for way in new.security_requirements]
    return old


@pytest.mark.parametrize("spoken", PAIRS, ids=" ".join)
async def test_it_offers_every_form_and_the_agents_own_first(stage, start, spoken):
    scene = await stage(
        agent=await start(Agent(pairs=[spoken], strict=True)), hotels=HOTELS, outbound=False, grpc=True
    )

    public = [(await fetch(scene.url + CARD, headers={"A2A-Version": v})).json for v in ("", "1.0")]
    extended = (await scene.caller("alice", "0.3").call("extended_card")).result

    for card in (*public, extended):
        assert (forms(card)[0], sorted(forms(card))) == (spoken, sorted(PAIRS))
        assert check_for_both_versions(card, scene.url).supports_authenticated_extended_card
        assert scene.agent.url not in str(card) and scene.agent.grpc_address not in str(card)


@pytest.mark.parametrize("spoken", PAIRS, ids=" ".join)
@pytest.mark.parametrize("side", ["inbound", "outbound"])
async def test_an_extended_card_for_a_call_of_10_has_no_field_of_03(stage, start, spoken, side):
    scene = await stage(
        agent=await start(Agent(pairs=[spoken], strict=True)),
        hotels=HOTELS | {"translate": side == "inbound"},
        targets={"translate": side == "outbound"},
        grpc=True,
    )
    caller = scene.caller() if side == "inbound" else scene.local()

    card = (await caller.call("extended_card")).result

    if side == "outbound":
        card.pop("aletheiaExtensions", None)  # The peer's proxy adds this to a card of 0.3, and it stays.
    strictly_read = ParseDict(card, AgentCard())
    assert strictly_read.capabilities.extended_agent_card and len(strictly_read.skills) == 3
    assert (forms(card)[0], sorted(forms(card))) == (spoken, sorted(PAIRS))
    assert scene.agent.url not in str(card) and scene.agent.grpc_address not in str(card)
    if side == "inbound":
        assert strictly_read.security_requirements and strictly_read.security_schemes
        create_signature_verifier(lambda *_: KEY, ["EdDSA"])(strictly_read)


async def test_a_card_of_03_alone_keeps_its_own_security_for_both_versions(stage, start):
    scheme = {"type": "apiKey", "in": "header", "name": "X-Own"}
    stub = await start(Stub(securitySchemes={"own": scheme}, security=[{"own": []}], protocolVersion="0.3.0"))
    del stub.card["supportedInterfaces"]
    stub.card["url"] = stub.url + "/a2a"
    scene = await stage(agent=stub, hotels=HOTELS, outbound=False)

    card = (await fetch(scene.url + CARD)).json

    assert check_for_both_versions(card, scene.url).url == scene.url + "/a2a"
    assert sorted(forms(card)) == sorted(HTTP_PAIRS)
    assert parse_agent_card(card).security_schemes["own"].api_key_security_scheme.name == "X-Own"


async def test_an_agent_of_grpc_alone_needs_no_grpc_listener(stage, start):
    scene = await stage(agent=await start(Agent(pairs=[("1.0", "GRPC")])), outbound=False)
    assert "or translate: true" in (await fetch(scene.url + CARD)).body.decode()

    await scene.inbound.reload({"agents": {"hotels": {"translate": True}}})

    assert sorted(forms((await fetch(scene.url + CARD)).json)) == sorted(HTTP_PAIRS)
    assert (await scene.caller().send()).state == "completed"


@pytest.mark.parametrize("spoken", [("0.3", "GRPC"), ("1.0", "JSONRPC")], ids=" ".join)
async def test_an_extended_card_on_grpc_keeps_its_requirements(stage, start, spoken):
    scene = await stage(agent=await start(Agent(pairs=[spoken])), hotels=HOTELS, outbound=False, grpc=True)
    client = await start(Client(scene.url, "0.3", "GRPC", headers={"X-API-Key": "ann-s3cret"}))

    assert (await client.extended_card()).security_requirements == client.card.security_requirements
