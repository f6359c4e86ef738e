"""The official client calls each framework's server."""

import asyncio

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.helpers import new_text_message

from a2a_proxy.cli import init_listeners
from a2a_proxy.config.loader import load
from a2a_proxy.server.app import Server
from tests.config.command import run
from tests.frameworks.catalog import ROUTES, SERVERS
from tests.frameworks.model import answer
from tests.support.client import state
from tests.support.ports import free_port

OFFERS = [(framework, version) for framework in SERVERS for version in framework.serves]
STREAMS = [(framework, version) for framework, version in OFFERS if version not in framework.garbled_streams]


@pytest.fixture
async def connect():
    async with httpx.AsyncClient(timeout=60, trust_env=False) as http:

        async def connect(card_url, version, *, streaming):
            reply = await http.get(card_url, headers={"A2A-Version": version} if version == "1.0" else {})
            card = reply.raise_for_status().json()
            if version == "0.3":  # The SDK would prefer 1.0, so it sees only what a 0.3 client reads.
                card.pop("supportedInterfaces", None)
                card.setdefault("protocolVersion", "0.3.0")
            config = ClientConfig(httpx_client=http, streaming=streaming)
            return ClientFactory(config).create(parse_agent_card(card))

        yield connect


async def ask(client, city, context=None):
    message = new_text_message(f"Any rooms in {city}?", context_id=context, role=types.Role.ROLE_USER)
    return [event async for event in client.send_message(types.SendMessageRequest(message=message))]


def text(*artifacts):
    return "".join(part.text for artifact in artifacts for part in artifact.parts).strip()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("server", "version"), OFFERS, indirect=["server"], ids=str)
async def test_two_turns_and_a_get(reach, connect, server, version, route):
    client = await connect(await reach(server, route), version, streaming=False)

    [first] = await ask(client, "Paris")
    [second] = await ask(client, "Rome", first.task.context_id)
    got = await client.get_task(types.GetTaskRequest(id=second.task.id))

    remembered = ["Paris"] if server.framework.remembers else []
    assert (state(first.task), text(*first.task.artifacts)) == ("completed", answer("Paris"))
    assert (state(second.task), text(*second.task.artifacts)) == ("completed", answer(*remembered, "Rome"))
    assert second.task.context_id == first.task.context_id
    assert (got.id, state(got)) == (second.task.id, "completed")
    assert server.callers == {ROUTES[route]}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("server", "version"), STREAMS, indirect=["server"], ids=str)
async def test_a_stream(reach, connect, server, version, route):
    client = await connect(await reach(server, route), version, streaming=True)

    events = await ask(client, "Paris")

    payloads = [getattr(event, event.WhichOneof("payload")) for event in events]
    artifacts = [event.artifact_update.artifact for event in events]
    assert text(*artifacts, *events[-1].task.artifacts) == answer("Paris")
    assert state(payloads[-1]) == "completed"
    assert server.callers == {ROUTES[route]}


async def test_a_conversation_is_closed_to_other_callers(stage, server):
    scene = await stage(agent=server)
    alice, bob = (scene.local(name, server.framework.serves[0]) for name in ("alice", "bob"))
    first = await alice.send("Any rooms in Paris?")

    joined = await bob.send("Any rooms in Rome?", context=first.context)

    assert (first.state, joined.refusal) == ("completed", "TASK_NOT_FOUND")
    assert server.callers == {alice.did}


async def test_a_card_url_beside_the_bare_origin(reach, connect, server):
    hotels = {"url": f"http://127.0.0.1:{server.port}", "card_url": server.card_url}
    client = await connect(
        await reach(server, "did", hotels=hotels), server.framework.serves[0], streaming=False
    )

    [reply] = await ask(client, "Paris")

    assert text(*reply.task.artifacts) == answer("Paris")


@pytest.mark.parametrize("given", ["url", "card_url"])
async def test_init_writes_a_config_that_works(start, server, given, tmp_path, monkeypatch):
    monkeypatch.setattr(init_listeners, "PORTS", (free_port(), free_port(), free_port()))
    config = tmp_path / "a2a-proxy.yaml"

    written = await asyncio.to_thread(run, "init", getattr(server, given), "-c", config)
    assert written.exit_code == 0, written.output

    loaded = load(config)
    [agent] = loaded.config.agents.values()
    await start(Server(loaded))
    await server.reset()
    sent = await asyncio.to_thread(run, "send", "-c", config, agent.did, "Any rooms in Paris?")
    assert sent.exit_code == 0, sent.output
    assert answer("Paris") in sent.output.replace("\n> ", "")  # Each part has a line of its own.
    assert server.callers == {agent.did}
