"""Runs the commands and the programs of docs/partners.md, from its own text."""

import asyncio
import json
import os
import re
import shlex
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp
import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from a2a_proxy.crypto.did import document
from a2a_proxy.crypto.encoding import digest
from a2a_proxy.crypto.keys import Key
from tests.support.ports import free_port
from tests.support.stub import Stub
from tests.support.waiting import eventually

HERE = Path(__file__).parent
PAGE = (HERE.parent.parent / "docs/partners.md").read_text()
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
PROGRAMS = {"python": ("python", "partner.py"), "javascript": ("node", "partner.mjs")}


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


class Terminal(AsyncExitStack):
    """Runs command lines in a folder, and at the end stops those that were sent to the background."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    async def run(self, line):
        """Returns the exit code and all output."""
        process = await self._start(line, asyncio.subprocess.PIPE)
        output, _ = await process.communicate()
        return process.returncode, output.decode()

    async def must(self, line):
        code, output = await self.run(line)
        assert code == 0, f"{line}\n{output}"
        return output

    async def background(self, line):
        process = await self._start(line, None)
        self.push_async_callback(process.wait)
        self.callback(lambda: process.returncode is None and process.kill())

    def _start(self, line, output):
        options = {"cwd": self.folder, "env": os.environ | {"PATH": PATH}, "stdout": output}
        return asyncio.create_subprocess_exec(*shlex.split(line), stderr=asyncio.subprocess.STDOUT, **options)


@pytest.fixture
async def terminal(tmp_path):
    async with Terminal(tmp_path) as terminal:
        yield terminal


async def serves(port):
    async def answers():
        with suppress(aiohttp.ClientError):
            async with aiohttp.request(
                "GET", f"http://127.0.0.1:{port}/.well-known/agent-card.json"
            ) as reply:
                return reply.ok

    await eventually(answers, timeout=60)


async def once_admitted(terminal, line):
    """A proxy needs a moment to see that its registry file has changed."""

    async def output():
        _, text = await terminal.run(line)
        return "CALLER_DENIED" not in text and text

    return await eventually(output, timeout=60)


async def test_two_folders_go_from_nothing_to_a_verified_call(terminal):
    """Only the ports differ from the page's."""
    ports = {port: str(free_port()) for port in ("9001", "9002", "8001", "8002")}
    section = re.sub("|".join(ports), lambda port: ports[port[0]], PAGE.split("\n## ")[1])
    agents, proxies, registering, [send] = (block.splitlines() for block in blocks(section, "sh"))
    for lines, awaited in ((agents, ("9001", "9002")), (proxies, ("8001", "8002"))):
        for line in lines:
            await (terminal.background(line[:-1]) if line.endswith("&") else terminal.must(line))
        for port in awaited:
            await serves(ports[port])

    assert f"did:web:localhost%3A{ports['8002']}" in await terminal.must(registering[0])
    code, output = await terminal.run(send)
    assert code == 1 and "CALLER_DENIED" in output
    await terminal.must(registering[1])

    output = await once_admitted(terminal, send)
    assert set(blocks(section, "text")[0].splitlines()) <= set(output.splitlines()), output


@pytest.fixture(params=PROGRAMS)
def program(request, tmp_path):
    """Saves a program of the page, and returns the command that runs it."""
    runner, name = PROGRAMS[request.param]
    [source] = blocks(PAGE, request.param)
    assert "a2a_proxy" not in source
    (tmp_path / name).write_text(source)
    (tmp_path / "node_modules").symlink_to(HERE / "node_modules")
    return f"{runner} {name}"


async def test_a_partner_without_a_proxy_is_registered_and_gets_a_verified_answer(terminal, program, agent):
    port = free_port()
    url, did = f"http://localhost:{port}/agents/hotels", f"did:web:localhost%3A{port}:agents:hotels"
    await terminal.must(f"a2a-proxy init {agent.url} --public-url {url}")
    await terminal.background("a2a-proxy serve")
    partner, call = (await terminal.must(program)).strip(), f"{program} {url} {did} 'grüß dich'"
    await serves(f"{port}/agents/hotels")
    agent.seen.clear()

    code, output = await terminal.run(call)
    assert code != 0 and "Refused: CALLER_DENIED" in output and agent.seen == []

    registering = re.search(r"`(a2a-proxy peer add) did:key:z6Mk\.\.\.(.*?)`", PAGE)
    await terminal.must(f"{registering[1]} {partner}{registering[2]}")
    assert "result" in json.loads(await once_admitted(terminal, call))
    [seen] = agent.seen
    assert (seen.headers["Trust-Caller"], seen.headers["Trust-Score"]) == (partner, "60")
    assert (terminal.folder / "partner.pem").stat().st_mode & 0o777 == 0o600


DID, BODY = "did:web:hotels.example.com", b'{"result": "genuine"}'
OLD, OWN, OTHER = (bytes([n]) * 32 for n in range(3))
FORGERIES = {
    "unsigned": {"seed": None},
    "another key": {"seed": OTHER},
    "another type": {"typ": "trust-call+jwt"},
    "another signer": {"iss": "did:web:other.example.com"},
    "another call": {"call": digest(b"an earlier call")},
    "another status": {"status": 500},
    "another body": {"body": digest(b"what the agent said")},
}


async def test_a_forged_answer_is_rejected(terminal, program, start):
    """The genuine answer is signed by the second of two keys, as during a rotation."""
    keys, other = (document(DID, Key(seed).public, "") for seed in (OLD, OWN))
    for member in ("verificationMethod", "authentication"):
        keys[member] += other[member]

    async def answer(request):
        if request.path == "/did.json":
            return web.json_response(keys)
        text = json.loads(await request.read())["params"]["message"]["parts"][0]["text"]
        claims = {"iss": DID, "iat": 1, "status": 200, "body": digest(BODY), "seed": OWN}
        claims |= {"call": digest(request.headers["Trust-Proof"].encode()), **FORGERIES.get(text, {})}
        seed, header = claims.pop("seed"), {"typ": claims.pop("typ", "trust-answer+jwt")}
        proof = seed and jwt.encode(claims, Ed25519PrivateKey.from_private_bytes(seed), "EdDSA", header)
        return web.Response(body=BODY, headers={"Trust-Proof": proof} if proof else {})

    forger = await start(Stub(answer))
    assert json.loads(await terminal.must(f"{program} {forger.url} {DID} hello")) == {"result": "genuine"}
    for forgery in FORGERIES:
        code, output = await terminal.run(f"{program} {forger.url} {DID} '{forgery}'")
        assert code != 0 and "Not verified: HTTP 200" in output and "genuine" not in output, forgery
