import pytest

from tests.support.agent import Agent


@pytest.fixture
async def agents(start):
    return [await start(Agent()) for _ in range(3)]


@pytest.fixture
def replicated(stage, agents):
    """`await replicated(hotels, ...)` stages the three agents as replicas, with no outbound proxy."""

    def replicated(hotels=None, **options):
        hotels = {"url": [agent.url for agent in agents], **(hotels or {})}
        return stage(agent=agents[0], hotels=hotels, **{"outbound": False, **options})

    return replicated
