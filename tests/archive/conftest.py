import pytest

from tests.archive.site import site_in
from tests.receipts.conftest import clock, location, store  # noqa: F401


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def site(tmp_path):
    with site_in(tmp_path) as site:
        yield site
