"""The source of the last release, from this repository's history, to run beside the working tree's."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

RELEASE = "ead6456"
ROOT = Path(__file__).parents[2]


def is_available():
    """A copy of the source without its history has no release to compare with."""
    return _git("cat-file", "-e", RELEASE, check=False).returncode == 0


def file(path):
    return _git("show", f"{RELEASE}:{path}").stdout.decode()


def unpack(folder):
    """Returns the environment in which `python -m a2a_proxy` runs the release."""
    with tarfile.open(fileobj=io.BytesIO(_git("archive", RELEASE, "proxy").stdout)) as archive:
        archive.extractall(folder, filter="data")
    environment = os.environ | {"PYTHONPATH": str(Path(folder) / "proxy")}
    imported = subprocess.check_output(
        [sys.executable, "-c", "import a2a_proxy; print(a2a_proxy.__file__)"], env=environment, text=True
    )
    assert imported.startswith(str(folder)), f"the working tree shadows the release: {imported}"
    return environment


def _git(*arguments, check=True):
    return subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, check=check)
