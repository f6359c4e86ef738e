"""A card in the other version is what a2a-sdk's conversions make of it, and keeps what they lose."""

from a2a.compat.v0_3 import conversions
from a2a.compat.v0_3 import types as old
from a2a.compat.v0_3.proto_utils import FromProto
from a2a.types import AgentCard
from google.protobuf.json_format import ParseDict

from a2a_proxy.wire import card_form, protobuf
from a2a_proxy.wire.translation import cards
from tests.wire.translation.forms import OLD_GRPC, OLD_RPC, between, proto_types, success

FLOW = {"tokenUrl": "https://login.example/token", "scopes": {"read": "Reads"}}
CARD = {
    "name": "echo",
    "description": "Echoes",
    "version": "1",
    "defaultInputModes": ["text/plain"],
    "defaultOutputModes": ["text/plain"],
    "supportsAuthenticatedExtendedCard": True,
    "capabilities": {"streaming": True, "extensions": [{"uri": "urn:a", "params": {"n": 3}}]},
    "securitySchemes": {
        "key": {"type": "apiKey", "in": "header", "name": "X-Key"},
        "jwt": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
        "oauth": {"type": "oauth2", "flows": {"clientCredentials": FLOW}},
        "oidc": {"type": "openIdConnect", "openIdConnectUrl": "https://login.example"},
        "tls": {"type": "mutualTLS"},
    },
    "security": [{"key": [], "oauth": ["read"]}, {}],
    "skills": [{"id": "a", "name": "A", "description": "Does", "tags": ["a"], "security": [{"jwt": []}]}],
}


def _by_the_sdk(card):
    core = conversions.to_core_agent_card(card)
    core.ClearField("supported_interfaces")
    return core


EXPECTED = _by_the_sdk(old.AgentCard.model_validate(CARD | {"url": "u"}))


def test_a_card_survives_the_way_to_10_and_back():
    new = cards.in_version(CARD, "1.0")

    assert ParseDict(new, AgentCard()) == EXPECTED
    assert cards.in_version(new | {"own": 2**60}, "0.3") == CARD | {"own": 2**60}


def test_a_card_for_both_versions_reads_alike_in_each():
    both = cards.in_both(CARD)

    assert both == cards.in_both(cards.in_version(CARD, "1.0")) == cards.in_both(both)
    assert ParseDict(both, AgentCard(), ignore_unknown_fields=True) == EXPECTED
    assert _by_the_sdk(old.AgentCard.model_validate(both | {"url": "u"})) == EXPECTED
    assert card_form.as_parsed(both) == card_form.as_parsed(CARD)


def test_a_card_gets_what_clients_of_03_insist_on():
    flows = {"flows": {"clientCredentials": {"tokenUrl": "u"}}}
    sparse = {
        "skills": [{"id": "a"}],
        "provider": {},
        "securitySchemes": {"o": {"oauth2SecurityScheme": flows}},
    }

    assert old.AgentCard.model_validate(cards.in_version(sparse, "0.3") | {"url": "u"}).skills[0].tags == []


def test_an_extended_card_crosses_the_protobuf_of_03():
    card = ("GetExtendedAgentCard", {})
    kind = proto_types(OLD_GRPC, card[0])[1]

    reply = between(OLD_GRPC, OLD_RPC, *card).reply(success(CARD))
    read = FromProto.agent_card(kind.FromString(reply.body))

    assert _by_the_sdk(read).security_schemes == EXPECTED.security_schemes
    assert (read.security, read.skills[0].security) == (CARD["security"], [{"jwt": []}])
    assert (
        cards.in_version(protobuf.read_response("/a2a.v1.A2AService/GetAgentCard", reply.body), "0.3") == CARD
    )
