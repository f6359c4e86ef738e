import pytest

from tests.e2e.push.relays import relayed, starting_tasks
from tests.support.agent import Agent
from tests.support.webhook import Webhook


@pytest.fixture
async def webhook(start):
    return await start(Webhook())


@pytest.fixture
async def pushing(start):
    """The official agent, with the official sender."""
    return await start(Agent(pushes=True))


@pytest.fixture
def by_hand(start, stage):
    """`await by_hand(...)` gives a scene whose agent leaves notifying to the test."""

    async def staged(**options):
        return await relayed(stage, await start(starting_tasks()), **options)

    return staged


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("a2a_proxy.pipeline.push.delivery.FIRST_WAIT", 0.01)
    monkeypatch.setattr("a2a_proxy.pipeline.push.delivery.LONGEST_WAIT", 0.1)
    monkeypatch.setattr("a2a_proxy.server.push.POLL_SECONDS", 0.05)
