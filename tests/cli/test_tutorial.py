"""Types the commands of docs/tutorial.md into one shell, and compares what they print with the page."""

import asyncio
import os
import re
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from a2a_proxy.config.public_place import PublicPlace
from tests.support.ports import free_port
from tests.support.waiting import eventually

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
PROMPT = b"\nexit status "


def steps(text):
    """Returns each block of commands after the installation, with the output that is shown for it."""
    return re.findall(r"(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", text[text.index("\n## 1. ") :])


def on_free_ports(text):
    """`init` derives the outbound and admin ports from the public one."""
    ports = {usual: free_port() for usual in (8002, 9001, 9002)}
    while 8001 not in ports:
        with suppress(OSError):
            public = free_port()
            derived = dict(zip(spare_ports(8001), spare_ports(public), strict=True))
            for port in derived.values():
                socket.create_server(("127.0.0.1", port)).close()
            ports |= {8001: public} | derived
    return re.sub("|".join(map(str, ports)), lambda found: str(ports[int(found[0])]), text)


def spare_ports(port):
    return PublicPlace.parse(f"http://localhost:{port}").spare_ports()[1:3]


def is_shown(output, shown):
    """A line of `...` stands for any lines, and `...` within a line for any text. Spacing does not count."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + "\n"
        for line in tidy(shown).splitlines()
    )
    return re.match(pattern, tidy(output))


def tidy(text):
    return "".join(" ".join(line.split()) + "\n" for line in text.splitlines())


@pytest.fixture
async def shell(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = await asyncio.create_subprocess_exec(
        "bash",
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "no_proxy": "*"},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    yield process
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    await process.wait()


async def run(shell, commands):
    """Returns the output, and the exit status of the last command."""
    shell.stdin.write(commands.encode() + b'echo "' + PROMPT + b'$?"\n')
    output = await shell.stdout.readuntil(PROMPT)
    return output.removesuffix(PROMPT).decode(), int(await shell.stdout.readline())


def proxies(folder):
    """Returns each started proxy's log, with its config and registry and the number of its reloads."""
    return {
        log: ([file.read_text() for file in sorted(log.with_suffix("").glob("*.yaml"))], reloads(log))
        for log in folder.glob("*.log")
    }


def reloads(log):
    return log.read_text().count('"reloaded"')


@pytest.mark.slow
async def test_each_step_prints_what_the_page_shows(shell, tmp_path):
    for commands, shown in steps(on_free_ports(PAGE.read_text())):
        before = proxies(tmp_path)

        output, status = await run(shell, commands)

        assert is_shown(output, shown), f"{commands}\nprinted\n{output}\nand the page shows\n{shown}"
        assert status == shown.startswith("FAILED"), f"{commands}\n{output}"
        for log, (files, count) in before.items():
            if proxies(tmp_path)[log][0] != files:  # A reader is slower than the reload.
                await eventually(lambda log=log, count=count: reloads(log) > count, timeout=30)

    assert await run(shell, "wait; jobs -r\n") == ("", 0)
    assert (tmp_path / "forged.jsonl").exists()
