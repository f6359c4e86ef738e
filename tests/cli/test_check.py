import shutil

import pytest

from tests.config.command import run
from tests.config.folder import DID, ROOT, SEED, config, write


@pytest.mark.parametrize("example", ["sidecar.yaml", "ingress.yaml"])
def test_the_examples_are_valid_and_draw_no_warning(tmp_path, monkeypatch, example):
    monkeypatch.setenv("REDIS_URL", "redis://127.0.0.1:6379/0")
    folder = shutil.copytree(ROOT / "config", tmp_path / "config")
    for name in ("hotels.key", "flights.key", "tools.key", "admin.token"):
        (folder / name).write_text(SEED)
    result = run("check", "-c", folder / example)
    assert (result.exit_code, result.stderr) == (0, "")
    assert "registry.yaml lists 3 agents" in result.stdout


def test_warnings_do_not_fail_it(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, config()).parent)
    result = run("check")
    assert result.exit_code == 0 and f"a: {DID} at http://127.0.0.1:8080/agents/a/" in result.stdout
    assert result.stderr.startswith("warning: a2a-proxy.yaml:3: agents.a.callers: ")


def test_it_says_where_the_archive_is_and_how_it_keeps_bodies(tmp_path):
    text = config("record: bodies", "archive: {url: file://kept, retention: 3m}")
    said = run("check", "-c", write(tmp_path, text)).stdout
    assert f"The archive is file://{tmp_path}/kept\n    It keeps bodies unencrypted, for 3 minutes" in said


def test_a_fault_in_the_registry_file(tmp_path):
    (tmp_path / "registry.yaml").write_text("agents:\n  - did: hotels\n")
    result = run("check", "-c", write(tmp_path, config(top="registry: {file: registry.yaml}")))
    assert result.exit_code == 2 and "registry.yaml:2: agents[0].did: expected a DID" in result.stderr


def test_a_bad_redis_url_is_not_quoted(tmp_path):
    result = run("check", "-c", write(tmp_path, config(top="store: redis://:hunter2@r/zero")))
    assert result.exit_code == 2 and ":6: store: " in result.stderr and "hunter2" not in result.output


def test_with_no_config_it_points_to_init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run("check")
    assert result.exit_code == 2 and "a2a-proxy init" in result.stderr
