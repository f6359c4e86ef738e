import os
import subprocess
import sys

import pytest

from a2a_proxy import __version__
from a2a_proxy.cli.app import COMMANDS
from tests.config.command import run

SLOW = {
    "aiohttp",
    "asyncio",
    "cryptography",
    "eth_account",
    "grpc",
    "nacl",
    "pydantic",
    "redis",
    "rich",
    "yaml",
}


def python(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, *arguments], text=True, **options)


def test_help_lists_every_command_and_imports_nothing_slow():
    result = python("-X", "importtime", "-m", "a2a_proxy", "--help")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and not imported & SLOW
    assert all(f"\n  {name} " in result.stdout for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(name):
    result = run(name, "-h")
    assert result.exit_code == 0 and "Usage:" in result.stdout


def test_version():
    assert run("--version").stdout == f"a2a-proxy {__version__}\n"


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        ("app.ConfigError('bad')", 2, "bad"),
        ("app.Refusal(Reason.REPLAYED, 'again')", 1, "REPLAYED: again"),
        ("KeyboardInterrupt", 130, ""),
    ],
)
def test_exits(error, code, message):
    script = f"""
from a2a_proxy.cli import app, main
from a2a_proxy.wire.refusal import Reason
@app.app.command()
def boom(): raise {error}
main()"""
    result = python("-c", script, "boom")
    assert (result.returncode, result.stderr.strip()) == (code, message)


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        assert python("-m", "a2a_proxy", "schema", stdout=pipe).stderr == ""
