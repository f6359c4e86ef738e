"""Whatever works between two official SDKs directly works through two proxies."""

from itertools import product

import pytest

from tests.interop.sdks import VERSIONS, agent_of, converse
from tests.support.names import PAIRS, did

CONVERSATION = {
    "send": ["completed", "echo: hello"],
    "stream": ["completed", "echo: again"],
    "get": ["completed", "echo: hello"],
    "cancel": "canceled",
}

PAIRINGS = [
    (client, server, version, binding)
    for client, server, (version, binding) in product(VERSIONS, VERSIONS, PAIRS)
    if version in VERSIONS[client] and version in VERSIONS[server]
]


@pytest.mark.parametrize(("client", "server", "version", "binding"), PAIRINGS)
async def test_directly(start, client, server, version, binding):
    agent = await start(agent_of(server))

    assert await converse(client, f"{agent.url}/", version, binding) == CONVERSATION
    assert await agent.callers() == [None] * 5


@pytest.mark.parametrize(("client", "server", "version", "binding"), PAIRINGS)
async def test_through_two_proxies(start, stage, client, server, version, binding):
    agent = await start(agent_of(server))
    scene = await stage(agent=agent, scores={"alice": 90}, grpc=binding == "GRPC")

    assert await converse(client, scene.via("alice"), version, binding) == CONVERSATION
    assert await agent.callers() == [did("alice")] * 5
