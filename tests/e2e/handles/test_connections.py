"""On a reused connection, uvicorn gives later calls the baggage of an earlier call that had a large body."""

import pytest

from tests.e2e.handles.trip import PASSES
from tests.support.stub import MESSAGE, Stub


@pytest.mark.parametrize(
    ("targets", "size", "connections"), [(PASSES, 70_000, 2), (PASSES, 60_000, 1), ({}, 70_000, 1)]
)
async def test_no_call_follows_a_large_one_that_had_a_handle(plan, start, targets, size, connections):
    ports = set()

    def answer(request):
        ports.add(request.transport.get_extra_info("peername"))
        return MESSAGE

    trip = await plan(targets, planner=await start(Stub(answer)))

    assert (await trip.user("ann").send("x" * size)).status == 200
    assert (await trip.user("bob").send("hello")).status == 200
    assert len(ports) == connections
