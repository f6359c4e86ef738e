import os
from uuid import uuid4

import pytest

from tests.support.s3 import S3Server

pytest.register_assert_rewrite("tests.faults.fleet")


@pytest.fixture(autouse=True)
def _no_aws_variables(monkeypatch):
    """A developer's own account must never be reached."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """One server for all tests, where each has a prefix of its own. To break it, start another."""
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def settings(s3):
    return s3.settings(f"tests/{uuid4().hex}")
