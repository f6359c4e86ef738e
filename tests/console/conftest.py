import pytest

from tests.console.browser import Browser


@pytest.fixture
async def browser(start):
    return await start(Browser())


@pytest.fixture
async def scene(stage):
    """Alice is admitted, and bob's score is too low."""
    return await stage(hotels={"callers": {"min_trust": 50}}, outbound=False)
