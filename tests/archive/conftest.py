import pytest

from tests.receipts.conftest import clock, location, store  # noqa: F401


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive"
