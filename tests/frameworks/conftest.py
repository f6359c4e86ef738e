"""Each framework's server and client start when a test first needs them, and serve all tests after it."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.frameworks.catalog import CLIENTS, SERVERS, WELL_KNOWN
from tests.frameworks.model import Model
from tests.frameworks.programs import Client, Server
from tests.support.names import did


@pytest.fixture(scope="session")
def model():
    with Model() as model:
        yield model
    assert model.strays == [], "a framework tried to reach another host: see QUIET in programs.py"


@pytest.fixture(scope="session")
def launch(tmp_path_factory, model):
    with ExitStack() as running:

        @cache
        def launch(role, framework):
            program = role(framework, tmp_path_factory.mktemp(framework.name), model)
            running.callback(program.stop)
            return program

        yield launch


@pytest.fixture(params=SERVERS, ids=str)
async def server(request, launch):
    server = launch(Server, request.param)
    await server.reset()
    return server


@pytest.fixture(params=CLIENTS, ids=str)
def client(request, launch):
    return launch(Client, request.param)


@pytest.fixture
def reach(stage, run_proxy):
    """`await reach(agent, route)` gives the URL of the agent's card on one of `ROUTES`."""
    anyone = {"callers": {"accept": ["anonymous"]}}

    async def inbound(agent, **scene):
        return (await stage(agent=agent, hotels=anyone, **scene)).url

    async def gateway(agent):
        entry = {"did": did("hotels"), "name": "hotels", "url": agent.url}
        front = {"gateway": True, "targets": {"verify_identity": False}, **anyone}
        proxy = await run_proxy({"agents": {"front": front}}, registry=[entry])
        return f"{proxy.url('front')}/did/{did('hotels')}"

    async def by_did(agent, **scene):
        return (await stage(agent=agent, **scene)).via("alice").rstrip("/")

    async def by_capability(agent):
        return (await stage(agent=agent)).outbound.via("alice", "/capability/hotel-booking")

    async def reach(agent, route, **scene):
        if route == "direct":
            return agent.card_url if isinstance(agent, Server) else agent.url + WELL_KNOWN
        ways = {"inbound": inbound, "gateway": gateway, "did": by_did, "capability": by_capability}
        return await ways[route](agent, **scene) + WELL_KNOWN

    return reach
