"""The programs that scripts/install-deploy-tools installs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATH = os.pathsep.join([str(ROOT / ".tools/bin"), str(Path(sys.executable).parent), os.environ["PATH"]])


class Failed(Exception):
    """Its text is what the program printed."""


def program(name):
    found = shutil.which(name, path=PATH)
    assert found, f"{name} is missing: run `make test-deploy`"
    return found


def run(name, *arguments, **options):
    """Returns standard output."""
    done = subprocess.run([program(name), *map(str, arguments)], capture_output=True, text=True, **options)
    if done.returncode:
        raise Failed(done.stdout + done.stderr)
    return done.stdout
