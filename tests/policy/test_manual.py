"""The examples in docs/policy.md work."""

import re
import shlex
import shutil
from types import SimpleNamespace

from tests.config.command import run
from tests.config.folder import ROOT, SEED, config, loads


def blocks(language):
    return re.findall(rf"```{language}\n(.*?) *```", (ROOT / "docs/policy.md").read_text(), re.DOTALL)


def test_the_settings_load_and_the_interceptor_runs(tmp_path, monkeypatch):
    (tmp_path / "tenants.py").write_text(*blocks("python"))
    monkeypatch.syspath_prepend(tmp_path)

    agents = [loads(tmp_path, config(block)).config.agents["a"] for block in blocks("yaml")]

    [tag] = agents[-1].interceptors
    assert tag.function(SimpleNamespace(caller="key:acme")) == {"X-Tenant": "blue"}


def test_explain_prints_what_is_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "config", tmp_path / "config"))
    (tmp_path / "config/hotels.key").write_text(SEED)
    command, _, shown = blocks("console")[0].partition("\n")

    assert run(*shlex.split(command)[2:]).stdout == shown
