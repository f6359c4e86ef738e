import asyncio
import re

import pytest
from aiohttp import web

from a2a_proxy.cli import init
from a2a_proxy.config.loader import load
from a2a_proxy.config.registry_file import load_registry
from tests.config.command import run
from tests.support.agent import Agent
from tests.support.ports import free_port
from tests.support.service import HttpService

CARD_PATH = "/.well-known/agent-card.json"
CARD = {"name": "Hotel Agent", "url": "http://localhost:9000/"}


class Site(HttpService):
    def __init__(self, pages):
        super().__init__()
        self.pages = pages

    async def handle(self, request):
        return web.json_response(
            self.pages.get(request.path), status=200 if request.path in self.pages else 404
        )


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr(init, "PORTS", (free_port(), free_port(), free_port()))
    return tmp_path / "a2a-proxy.yaml"


async def start(url, config):
    return await asyncio.to_thread(run, "init", url, "-c", config)


async def test_it_sets_up_an_sdk_agent_to_call_itself(config):
    async with Agent() as real:
        result = await start(real.url, config)
    loaded = load(config).config
    agent, [entry] = loaded.agents["hotels"], load_registry(loaded.registry.file)
    assert (agent.url, agent.path, agent.skills) == (real.url, "", {})
    assert agent.targets and loaded.outbound and loaded.admin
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
    assert load(config).config.agents["hotel-agent"].url == site.url + found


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
        monkeypatch.setattr(init, "PORTS", (site.port, advertised, site.port))
        await start(site.url, config)
    loaded = load(config).config
    ports = {listener.listen.port for listener in (loaded.inbound, loaded.outbound, loaded.admin)}
    assert len(ports - {site.port, advertised}) == 3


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
        ({"detail": "hello"}, "lists no JSON-RPC"),
        (CARD | {"description": "x" * 2**20}, "larger than 1MiB"),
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
