"""The examples in the manual's pages on policy work."""

import json
import re
import shlex
import shutil
from textwrap import dedent
from types import SimpleNamespace

import pytest

from a2a_proxy.plugins import Refuse
from tests.config.command import run
from tests.config.folder import DID, ROOT, SEED, config, loads, write


def blocks(language, page="policy"):
    found = re.findall(rf"```{language}\n(.*?) *```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    return list(map(dedent, found))


@pytest.mark.parametrize("page", ["policy", "rules", "consent"])
def test_the_settings_load(tmp_path, page):
    (tmp_path / "login.secret").write_text("s3cret")
    settings = [block for block in blocks("yaml", page) if "cerbos" not in block]

    assert len([loads(tmp_path, config(block)) for block in settings]) >= 3


def test_the_interceptors_run(tmp_path, monkeypatch):
    for name, code in zip(("tenants", "guard"), blocks("python", "interceptors"), strict=True):
        (tmp_path / f"{name}.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)

    first, second = (
        loads(tmp_path, config(each)).config.agents["a"] for each in blocks("yaml", "interceptors")
    )

    assert first.interceptors[0].function(SimpleNamespace(caller="key:acme")) == {"X-Tenant": "blue"}
    with pytest.raises(Refuse):
        second.answer_interceptors[0].function(SimpleNamespace(text="BEGIN PRIVATE KEY"))


@pytest.mark.parametrize(
    ("block", "words", "rule"),
    [
        ("big-refund", "--text 'Refund my room' --data '{\"amount\": 600}'", "rules.big-refund"),
        ("big-refund", "--text hello --data {}", None),
        ("read-only", '--data \'{"method": "tools/call", "params": {"name": "drop"}}\'', "rules.read-only"),
        ("read-only", '--data \'[{"method": "tools/call", "params": {"name": "drop"}}]\'', "rules.read-only"),
        ("read-only", '--data \'{"method": "tools/call", "params": {"name": "fetch"}}\'', None),
        ("read-only", "--request 'GET /mcp'", None),
    ],
)
def test_the_rules_decide_as_is_said(tmp_path, block, words, rule):
    [settings] = [each for each in blocks("yaml", "rules") if f"name: {block}\n" in each]
    path = write(tmp_path, config(settings))
    result = run("explain", "-c", path, "--json", "--caller", DID, *shlex.split(words))
    assert (json.loads(result.stdout)["refused"] or {}).get("rule") == rule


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
