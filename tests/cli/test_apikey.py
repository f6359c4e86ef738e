from hashlib import sha256

from tests.config.command import run
from tests.config.folder import config, loads


def test_its_line_loads_as_the_hash_of_its_key(tmp_path):
    key, line = run("apikey", "no").stdout.splitlines()
    text = config(f"callers:\n  accept: api_key\n  api_key:\n    keys:\n      {line}")
    assert loads(tmp_path, text).config.agents["a"].callers.api_key.keys == {
        "no": sha256(key.encode()).digest()
    }
    assert len(key) > 43 and key not in run("apikey", "no").stdout


def test_a_name_that_would_break_the_line():
    result = run("apikey", "a: b")
    assert (result.exit_code, result.stdout) == (2, "")
