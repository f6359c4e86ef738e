import pytest

from tests.e2e.evidence.shown import recording


@pytest.fixture
def recorded(stage, tmp_path):
    """`await recorded(...)` is `stage`, with bodies kept on both sides."""
    return lambda **options: stage(**recording(tmp_path, **options))
