"""Whatever works between two frameworks directly gives the same answers through the proxies.

A client and a server that share no version converse through translation.
"""

from uuid import uuid4

import pytest

from tests.frameworks.catalog import CLIENTS, ROUTES, SERVERS, WELL_KNOWN, only
from tests.frameworks.model import answer
from tests.frameworks.programs import ClientFailed
from tests.support.names import did

NOT_DIRECTLY = {
    ("strands", "mastra"): "the client cannot be given a card's URL",
    ("mastra", "microsoft"): "the client wants the card's interface to name its version",
}

PAIRINGS = [
    pytest.param(client, server, version, streaming, id=f"{client}-{server}-{version}-{mode}")
    for client in CLIENTS
    for server in SERVERS
    for version in [each for each in client.speaks if each in server.serves][:1]
    for mode, streaming in {"send": False, "stream": True}.items()
    if (client.name, server.name) not in NOT_DIRECTLY
    and not (streaming and version in server.garbled_streams)
]

# Only Mastra's client can be told a version. The others take the newest that they speak and a card offers.
TRANSLATED = [
    pytest.param(client, server, version, streaming, id=f"{client}-{server}-{version}-{mode}")
    for client in CLIENTS
    for server in SERVERS
    for version in (client.speaks if client.name == "mastra" else client.speaks[:1])
    for mode, streaming in {"send": False, "stream": True}.items()
    if version not in server.serves
]
CITIES = ("Paris", "Rome", "Oslo")


@pytest.mark.parametrize(
    ("client", "server", "version", "streaming"), PAIRINGS, indirect=["client", "server"]
)
async def test_two_turns(reach, client, server, version, streaming):
    answers = {}
    for route, caller in ROUTES.items():
        await server.reset()
        card_url = await reach(server, route)
        answers[route] = await client.converse(
            card_url, "Any rooms in Paris?", "Any rooms in Rome?", stream=streaming, version=version
        )
        assert server.callers == {caller}

    first, second = (" ".join(text.split()) for text in answers["direct"])  # CrewAI pads each chunk.
    assert answer("Paris") in first
    assert answer("Paris", "Rome") in second or answer("Rome") in second
    assert answers == dict.fromkeys(ROUTES, answers["direct"])


@only("client", "strands")
@only("server", "mastra")
async def test_the_proxy_serves_a_card_where_the_client_looks(reach, client, server):
    card_url = await reach(server, "did")

    assert await client.converse(card_url, "Any rooms in Paris?", stream=True) == [answer("Paris")]


@pytest.fixture
def translating(stage, run_proxy):
    """`await translating(server)` gives each route's card URL, and the proxy that translates on it."""
    anyone = {"callers": {"accept": ["anonymous"]}}

    async def translating(server):
        inbound = await stage(agent=server, hotels={"translate": True, **anyone}, outbound=False)
        both = await stage(agent=server, targets={"translate": True})
        front = {"gateway": True, "targets": {"verify_identity": False, "translate": True}, **anyone}
        entry = {"did": did("hotels"), "name": "hotels", "url": server.url}
        gateway = await run_proxy({"agents": {"front": front}}, registry=[entry])
        routes = {
            "inbound": (inbound.url, inbound.inbound),
            "gateway": (f"{gateway.url('front')}/did/{did('hotels')}", gateway),
            "did": (both.via("alice").rstrip("/"), both.outbound),
            "capability": (both.outbound.via("alice", "/capability/hotel-booking"), both.outbound),
        }
        return {route: (url + WELL_KNOWN, proxy) for route, (url, proxy) in routes.items()}

    return translating


@pytest.mark.parametrize(
    ("client", "server", "version", "streaming"), TRANSLATED, indirect=["client", "server"]
)
async def test_three_turns_through_translation(translating, client, server, version, streaming):
    questions = [f"Any rooms in {city}?" for city in CITIES]
    remembers = server.framework.remembers and client.framework.keeps_context
    expected = [answer(*CITIES[: n + 1]) if remembers else answer(city) for n, city in enumerate(CITIES)]
    options = {"stream": streaming, "version": version}
    if crewai_and_adk := (client.framework.name, server.framework.name) == ("crewai", "adk"):
        # ADK gives its answer as a message and as an artifact, and CrewAI joins the two.
        expected = [f"{text} {text}" for text in expected]

    for route, (card_url, proxy) in (await translating(server)).items():
        await server.reset()
        proxy.logs.clear()
        if crewai_and_adk:  # CrewAI would take the context from the agent's last message, and ADK's has none.
            options["context_id"] = uuid4().hex
        answers = await client.converse(card_url, *questions, **options)

        assert [" ".join(text.split()) for text in answers] == expected, route
        assert server.callers == {ROUTES[route]}
        calls = [line for line in proxy.logs if line["event"] == "call"]
        assert {(line.get("translated_from"), line.get("translated_to")) for line in calls} == {
            (f"{version} JSONRPC", f"{server.framework.serves[0]} JSONRPC")
        }


@only("client", "strands")
@only("server", "adk")
async def test_without_translation_the_pair_fails(reach, client, server):
    for route in ("direct", "did"):
        with pytest.raises(ClientFailed):
            await client.converse(await reach(server, route), "Any rooms in Paris?", stream=True)


@only("client", "mastra")
@only("server", "microsoft")
async def test_a_translating_proxy_names_the_version_that_the_card_lacks(translating, client, server):
    for card_url, _ in (await translating(server)).values():
        answers = await client.converse(card_url, "Any rooms in Paris?", stream=True, version="1.0")

        assert answers == [answer("Paris")]
