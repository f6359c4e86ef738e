import logging

import pytest

from tests.support.stub import Stub


@pytest.fixture(autouse=True)
def no_fault(caplog):
    """Whatever a test sends, neither the proxy nor aiohttp under it may log a fault of its own."""
    yield
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    assert not [
        (record.getMessage(), getattr(record, "fields", record.exc_text))
        for record in errors
        if record.name in ("a2a_proxy", "aiohttp.server")
    ]


@pytest.fixture
def stubbed(start, stage):
    """`await stubbed(handler, ...)`: the usual scene, with a `Stub` agent and inbound `limits`."""

    async def stubbed(*handler, limits=None, **options):
        stub = await start(Stub(*handler))
        return await stage(agent=stub, inbound={"limits": limits or {}}, **options)

    return stubbed
