"""The examples in docs/policy.md and docs/users.md work."""

import json
import re
import shlex
import shutil
from types import SimpleNamespace

from tests.config.command import run
from tests.config.folder import ROOT, SEED, config, loads, write


def blocks(language, page="policy"):
    return re.findall(rf"```{language}\n(.*?) *```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)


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


def test_the_three_steps_for_users_carry_one_to_the_tool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    peers = [{"did": f"did:web:{name}.example.com", "url": "https://x"} for name in ("specialist", "tool")]
    (tmp_path / "registry.yaml").write_text(json.dumps({"agents": peers}))
    _, specialist, tool, *_ = settings = blocks("yaml", "users")
    to_tool, at_specialist = (shlex.split(line)[1:] for line in blocks("sh", "users")[0].splitlines())

    for block in settings:
        loads(tmp_path, config(block))
    for block, command, said in ((tool, to_tool, "The user is"), (specialist, at_specialist, "gets a chain")):
        write(tmp_path, config(block, "registry: {file: registry.yaml}"))
        result = run(*command)
        assert (result.exit_code, said in result.stdout) == (0, True)
