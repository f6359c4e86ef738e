"""A scene that a whole module shares, for tables whose cases change no config."""

from contextlib import AsyncExitStack

import pytest
import pytest_asyncio

from tests.support import scene


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def _shared(request, tmp_path_factory):
    async with AsyncExitStack() as running:
        options = getattr(request.module, "SHARED", {})
        yield await scene.stage(running.enter_async_context, tmp_path_factory.mktemp("shared"), **options)


@pytest.fixture
def shared(_shared):
    """Staged with the module's `SHARED`. Its tests are marked `asyncio(loop_scope="module")`."""
    _shared.agent.seen.clear()
    if relay := _shared.relay:
        relay.seen.clear()
        relay.on_request = relay.on_reply = relay.on_card = lambda message: None
        relay.on_event = lambda frame: frame
    return _shared
