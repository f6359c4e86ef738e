from functools import partial

import pytest

from tests.e2e.handles.trip import trip as _trip


@pytest.fixture
def plan(start, tmp_path):
    """`await plan(...)`: see trip.py."""
    return partial(_trip, start, tmp_path)
