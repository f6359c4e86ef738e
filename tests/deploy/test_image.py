"""The Dockerfile's own steps, run in a folder in place of a container. Needs no Docker engine."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.dockerfile import BUILD, ENTRYPOINT, FINAL, IMAGE
from tests.deploy.tools import ROOT, run

pytestmark = pytest.mark.timeout(900)


def in_root(text, root):
    return re.sub(r"(?<![\w.])/(?=(opt|var|etc|src)\b)", f"{root}/", text)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The root of the final stage, with the build's sources gone."""
    folder = tmp_path_factory.mktemp("image")
    context, root, base = folder / "context", folder / "root", folder / "base"
    rules = (ROOT / ".dockerignore").read_text().split()
    for kept in (rule[1:] for rule in rules if rule.startswith("!")):
        copy(ROOT / kept, context / kept)
    subprocess.run([sys.executable, "-m", "venv", base], check=True)
    environment = os.environ | {"PATH": f"{base}/bin:{os.defpath}"}
    for word, rest in BUILD:
        if word == "ENV":
            environment |= dict(pair.split("=") for pair in rest.split())
        elif word == "WORKDIR":
            (workdir := Path(in_root(rest, root))).mkdir(parents=True)
        elif word == "COPY":
            *sources, target = rest.split()
            for source in sources:
                copy(context / source, workdir / target / (Path(source).name if target[-1] == "/" else ""))
        else:
            assert word == "RUN"
            run("sh", "-c", in_root(rest, root), cwd=workdir, env=environment)
    for gone in (workdir, context, base):
        shutil.rmtree(gone)
    assert [rest for word, rest in FINAL if word == "COPY"] == ["--from=build /opt/a2a-proxy /opt/a2a-proxy"]
    return root


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, target)


def in_image(image, *command):
    path = in_root(IMAGE["ENV"].removeprefix("PATH="), image).replace("$PATH", os.defpath)
    return run("env", "-i", f"PATH={path}", *command, cwd=image)


def test_it_runs_the_demo_and_writes_nothing_to_its_root(image):
    before = sorted(image.rglob("*"))
    assert "REPLAYED" in in_image(image, *ENTRYPOINT, "demo")
    assert sorted(image.rglob("*")) == before


def test_it_holds_the_lock_with_the_extras_and_no_installer(image):
    listing = (
        "from importlib.metadata import *; [print(d.name, d.version, sep='==') for d in distributions()]"
    )
    held = set(in_image(image, "python", "-c", listing).lower().replace("_", "-").split())
    locked = set(re.findall(r"^\S+==\S+", (ROOT / "requirements/runtime.lock").read_text(), re.MULTILINE))
    assert [name.partition("==")[0] for name in held - locked] == ["a2a-trust-proxy"]
    in_image(image, "python", "-c", "import a2a_proxy.server.listeners.grpc, a2a_proxy.telemetry.traces")
    in_image(image, "python", "-c", "import a2a_proxy.archive.s3")


def test_it_holds_every_file_of_the_package(image):
    (installed,) = image.glob("opt/a2a-proxy/lib/*/site-packages/a2a_proxy")
    tracked = run("git", "ls-files", cwd=ROOT / "proxy/a2a_proxy").split()
    assert "store/redis/script.lua" in tracked
    assert [file for file in tracked if not (installed / file).exists()] == []


def test_its_user_is_a_number_above_root_and_owns_the_data_folder():
    user, group = map(int, IMAGE["USER"].split(":"))
    assert user and group
    assert f"-o {user} -g {group} /var/lib/a2a-proxy /var/lib/a2a-archive" in IMAGE["RUN"]
