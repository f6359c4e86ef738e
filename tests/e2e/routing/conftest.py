import pytest

from tests.e2e.routing.market import SCORES, Market
from tests.support.registry import Registry


@pytest.fixture
def market(start, tmp_path):
    """Empty, on a registry file."""
    return Market(start, tmp_path)


@pytest.fixture
async def three(market):
    return await _filled(market)


@pytest.fixture
async def remote(start, tmp_path):
    """`three`, in a registry with an HTTP API."""
    return await _filled(Market(start, tmp_path, await start(Registry())))


@pytest.fixture(params=["file", "http"])
async def either(request, start, tmp_path):
    """`three`, on both registries."""
    return await _filled(
        Market(start, tmp_path, await start(Registry()) if request.param == "http" else None)
    )


async def _filled(market):
    for name, score in SCORES.items():
        await market.add(name, score)
    return market
