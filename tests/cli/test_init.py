import asyncio
import re

import pytest
from aiohttp import web

from a2a_proxy.cli import init_listeners
from a2a_proxy.config.loader import load
from a2a_proxy.config.registry_file import load_registry
from tests.config.command import run
from tests.support.agent import Agent
from tests.support.ports import free_port
from tests.support.service import HttpService

CARD_PATH = "/.well-known/agent-card.json"
CARD = {"name": "Hotel Agent", "url": "http://localhost:9000/"}
NO_SUCH_TASK = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32001, "message": "Task not found"}}


class Site(HttpService):
    """A page is JSON, or a function that makes a response. `calls` has the paths that were posted to."""

    def __init__(self, pages, tls=None):
        super().__init__(tls)
        self.pages, self.calls = pages, []
        self.admits = lambda _: True

    async def handle(self, request):
        if not self.admits(request):
            raise web.HTTPUnauthorized
        if request.method == "POST":
            self.calls.append(request.path)
        if (page := self.pages.get(request.path_qs)) is None:
            raise web.HTTPNotFound
        return page() if callable(page) else web.json_response(page)


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr(init_listeners, "PORTS", (free_port(), free_port(), free_port()))
    monkeypatch.setattr(init_listeners, "GRPC_PORTS", (free_port(), free_port()))
    return tmp_path / "a2a-proxy.yaml"


async def start(url, config, *flags):
    return await asyncio.to_thread(run, "init", url, "-c", config, *flags)


async def test_it_sets_up_an_sdk_agent_to_call_itself(config):
    async with Agent() as real:
        result = await start(real.url, config)
    loaded = load(config).config
    agent, [entry] = loaded.agents["hotels"], load_registry(loaded.registry.file)
    assert (agent.url, agent.path, agent.skills) == (real.url, "", {})
    assert agent.targets.sign == ("auto",) and loaded.outbound and loaded.admin
    assert (entry.did, entry.url, entry.capabilities) == (
        agent.did,
        loaded.inbound.public_url,
        ("search", "book"),
    )
    assert f"{agent.did} hello" in result.stdout and agent.key_file.text not in result.output


@pytest.mark.parametrize(
    ("pages", "given", "found"),
    [
        (["/a/.well-known/agent.json", CARD_PATH], "/a/", "/a"),
        ([CARD_PATH], "/rpc", ""),
        (["/.well-known/agent.json"], "/rpc", ""),
        (["/a" + CARD_PATH], "/a" + CARD_PATH, "/a"),
    ],
)
async def test_where_it_looks_for_the_card(config, pages, given, found):
    async with Site(dict.fromkeys(pages, CARD)) as site:
        await start(site.url.removeprefix("http://") + given, config)
    agent = load(config).config.agents["hotel-agent"]
    assert (agent.url, agent.card_url) == (site.url + found, None)


@pytest.mark.parametrize(
    ("place", "given", "rpc"),
    [
        ("/api/.well-known/tides/agent-card.json", None, "/api/a2a/tides"),
        ("/v1/card?tenant=7", None, "/rpc"),
        ("/cards/tides", None, "/rpc"),
        ("/api/.well-known/tides/agent-card.json", "/api/a2a/tides", "/api/a2a/tides"),
        ("/tides/a2a/agentCard/v1.0", "/tides/a2a", "/tides/a2a"),
    ],
)
async def test_a_card_that_is_elsewhere(config, place, given, rpc):
    pages = {place: CARD | {"url": rpc}, rpc: NO_SUCH_TASK}
    async with Site(pages) as site:
        result = await start(site.url + (given or place), config)
    assert result.exit_code == 0, result.output
    assert load(config).config.agents["hotel-agent"].card_url == site.url + place
    assert site.calls == [rpc]


@pytest.mark.parametrize(
    "pair", [("0.3", "JSONRPC"), ("0.3", "HTTP+JSON"), ("1.0", "HTTP+JSON"), ("1.0", "GRPC")]
)
async def test_the_agent_itself_answers_one_call_on_any_binding(config, pair):
    async with Agent(pairs=[pair]) as real:
        result = await start(real.url, config)
    assert result.exit_code == 0 and "The agent answered a call" in result.stdout, result.output
    assert "redirect" not in result.output
    (seen,) = real.seen
    written = load(config).config
    assert seen.headers["Trust-Caller"] == written.agents["hotels"].did
    assert bool(written.inbound.grpc_listen) == (pair[1] == "GRPC")
    assert {file.name for file in config.parent.iterdir()} == {config.name, "registry.yaml", "hotels.key"}


@pytest.mark.parametrize(
    ("flag", "header"), [("--bearer-file", "Authorization"), ("--api-key-file", "X-API-Key")]
)
async def test_a_locked_agent_needs_its_credential(config, flag, header):
    secret = "s3cret-0123456789abcdef0123456789"
    (file := config.parent / "own.token").write_text(secret + "\n")
    async with Site({CARD_PATH: CARD, "/": NO_SUCH_TASK}) as site:
        site.admits = lambda request: request.headers.get(header, "").endswith(secret)
        without, missing = await start(site.url, config), await start(site.url, config, flag, "absent")
        result = await start(site.url, config, flag, file)
    assert without.exit_code == 1 and "`credentials`" in without.stderr and flag in without.stderr
    assert missing.exit_code == 2 and "file" in missing.stderr
    assert (result.exit_code, site.calls) == (0, ["/"]), result.output
    assert "file: own.token" in config.read_text() and secret not in config.read_text() + result.output


async def test_a_private_authority_is_named_by_a_flag(config, tls):
    async with Site({CARD_PATH: CARD, "/": NO_SUCH_TASK}, tls) as site:
        without, result = (
            await start(site.url, config),
            await start(site.url, config, "--ca-file", tls.ca_file),
        )
    assert without.exit_code == 1 and "--ca-file" in without.stderr
    assert (result.exit_code, site.calls) == (0, ["/"]), result.output


@pytest.mark.parametrize(
    ("answer", "works", "said"),
    [
        (lambda: web.Response(status=404), False, "does not take calls"),
        (lambda: web.Response(status=302, headers={"Location": "/login"}), False, "redirect"),
        (lambda: web.Response(status=307, headers={"Location": "/a2a/"}), True, "redirected the call first"),
        (lambda: web.Response(text="<html>"), False, "INVALID_AGENT_RESPONSE"),
        (lambda: web.Response(status=500), False, "HTTP 500"),
        (lambda: web.Response(status=401), True, "`credentials`"),
    ],
)
async def test_what_the_call_shows_is_said_and_the_files_stay(config, answer, works, said):
    async with Site({CARD_PATH: CARD | {"url": "/a2a"}, "/a2a": answer, "/a2a/": NO_SUCH_TASK}) as site:
        result = await start(site.url, config)
    assert result.exit_code == 0 and said in (result.stdout if works else result.stderr), result.output
    assert ("a2a-proxy serve" in result.stdout) == works
    assert load(config).config.agents


async def test_a_card_that_is_redirected_to_another_private_origin(config):
    async with Site({CARD_PATH: CARD}) as other:
        moved = {CARD_PATH: lambda: web.Response(status=302, headers={"Location": other.url + CARD_PATH})}
        async with Site(moved) as site:
            result = await start(site.url, config)
    assert result.exit_code == 1 and "redirected" in result.stderr and "network.allow" in result.stderr


async def test_a_moved_card_and_an_unknown_transport(config):
    card = CARD | {"additionalInterfaces": [{"url": "ws://localhost/", "transport": "WEBSOCKET"}]}
    moved = {CARD_PATH: lambda: web.Response(status=308, headers={"Location": "/card"})}
    async with Site(moved | {"/card": card, "/": NO_SUCH_TASK}) as site:
        result = await start(site.url, config)
    assert result.exit_code == 0 and "WEBSOCKET" in result.stderr, result.output
    assert load(config).config.agents["hotel-agent"].card_url is None


async def test_a_cards_text_stays_text(config):
    ids = ["no", "null", "a: b #c", "${HOME}", "x], status: [y", "旅😀", '"']
    skills = [{"id": id, "name": "x\n    mode: audit\u2028\x85\x1b[2J\ud800"} for id in ids]
    card = CARD | {"name": "../../\n{x}", "skills": [*skills, {"id": "a\nb"}, {"id": 5}, None]}
    async with Site({CARD_PATH: card}) as site:
        await start(site.url, config)
    agent = load(config).config.agents["x"]
    assert (agent.mode, agent.skills, agent.key_file.path.parent) == ("enforce", {}, config.parent)
    assert load_registry(config.parent / "registry.yaml")[0].capabilities == tuple(ids)

    config.write_text(re.sub(r"(?m)^    # (skills:|  )", r"    \1", config.read_text()))
    assert list(load(config).config.agents["x"].skills) == ids


async def test_it_avoids_the_agents_ports(config, monkeypatch):
    advertised = free_port()
    async with Site({CARD_PATH: CARD | {"url": f"http://localhost:{advertised}"}}) as site:
        monkeypatch.setattr(init_listeners, "PORTS", (site.port, advertised, site.port))
        await start(site.url, config)
    loaded = load(config).config
    ports = {listener.listen.port for listener in (loaded.inbound, loaded.outbound, loaded.admin)}
    assert len(ports - {site.port, advertised}) == 3


async def test_it_makes_a_folder_that_is_missing(tmp_path):
    async with Site({CARD_PATH: CARD}) as site:
        await start(site.url, config := tmp_path / "travel" / "a2a-proxy.yaml")
    assert config.exists()


@pytest.mark.parametrize("name", ["a2a-proxy.yaml", "registry.yaml", "hotel-agent.key"])
async def test_it_writes_nothing_if_one_file_exists(config, name):
    (config.parent / name).write_text("mine")
    async with Site({CARD_PATH: CARD}) as site:
        result = await start(site.url, config)
    assert result.exit_code == 2 and f"{name} already exists" in result.stderr
    assert [file.read_text() for file in config.parent.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("card", "message"),
    [
        (
            CARD | {"capabilities": {"extensions": [{"uri": "urn:a2a-trust-proxy:proof:v1"}]}},
            "already behind",
        ),
        ([], "not a JSON object"),
        (CARD | {"preferredTransport": "SOAP"}, "SOAP"),
        (CARD | {"preferredTransport": "SOAP"}, "Correct the card"),
        ({"detail": "hello"}, "lists no JSON-RPC"),
        ({"detail": "hello"}, "`protocol: http`"),
        (CARD | {"description": "x" * 2**20}, "larger than"),
    ],
)
async def test_what_it_cannot_stand_in_front_of(config, card, message):
    async with Site({CARD_PATH: card}) as site:
        result = await start(site.url, config)
    assert result.exit_code == 1 and message in result.stderr
    assert not list(config.parent.iterdir())


async def test_an_agent_that_is_not_running(config):
    result = await start(f"http://127.0.0.1:{free_port()}", config)
    assert result.exit_code == 1 and "Is the agent running?" in result.stderr


async def test_a_bad_url(config):
    result = await start("ftp://127.0.0.1", config)
    assert result.exit_code == 2 and "http://" in result.stderr


@pytest.mark.parametrize("versions", [["1.0"], ["0.3"], ["1.0", "0.3"]], ids=" ".join)
async def test_it_mentions_translation_for_an_agent_of_one_version(config, versions):
    async with Agent(pairs=[(version, "JSONRPC") for version in versions]) as real:
        result = await start(real.url, config)
    assert (f"only A2A {versions[0]}. For clients" in result.stdout) == (len(versions) == 1)
    assert "translate" not in config.read_text()
