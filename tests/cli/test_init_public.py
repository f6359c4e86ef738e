"""`init --public-url`. tests/interop/test_partners.py takes two folders on loopback as far as a call."""

import asyncio

import pytest

from a2a_proxy.cli import init_listeners
from a2a_proxy.config.advice import warnings
from a2a_proxy.config.loader import load
from a2a_proxy.config.public_place import PublicPlace
from a2a_proxy.config.registry_file import load_registry
from a2a_proxy.server.app import Server
from tests.config.command import run
from tests.support.ports import free_port
from tests.support.stub import Stub
from tests.support.waiting import eventually


@pytest.fixture
async def stub(start, monkeypatch):
    monkeypatch.setattr(init_listeners, "PORTS", (free_port(), free_port(), free_port()))
    return await start(Stub())


async def command(folder, *arguments):
    folder.mkdir(exist_ok=True)
    return await asyncio.to_thread(run, *arguments, "-c", folder / "a2a-proxy.yaml")


@pytest.mark.parametrize(
    ("given", "url", "did"),
    [
        (" Hotels.Example.com/ ", "https://hotels.example.com", "did:web:hotels.example.com"),
        ("https://example.com:443", "https://example.com", "did:web:example.com"),
        ("HTTPS://example.com:8443/a/B/", "https://example.com:8443/a/B", "did:web:example.com%3A8443:a:B"),
        ("https://bücher.example", "https://xn--bcher-kva.example", "did:web:xn--bcher-kva.example"),
    ],
)
async def test_a_real_host(stub, tmp_path, given, url, did):
    result = await command(tmp_path, "init", stub.url, "--public-url", given)
    loaded = load(tmp_path / "a2a-proxy.yaml")
    config, [agent] = loaded.config, loaded.config.agents.values()
    assert (agent.did, config.inbound.public_url + agent.path) == (did, url)
    assert agent.callers.require_registered and not config.network.allow and warnings(loaded) == []
    assert [(entry.did, entry.url) for entry in load_registry(config.registry.file)] == [(did, url)]
    assert "answered a call" in result.stdout and did in result.stdout
    assert f"plain HTTP at 127.0.0.1:{init_listeners.PORTS[0]}" in result.stdout


def test_where_a_real_host_with_a_certificate_listens():
    assert PublicPlace.parse("https://example.com").listen(has_tls=True) == ("0.0.0.0", 443)


def test_neighbouring_urls_share_no_port():
    public = range(8000, 9100)
    spare = [port for each in public for port in PublicPlace.parse(f"http://localhost:{each}").spare_ports()]
    assert len({*public, *spare}) == len(public) + len(spare)


async def test_two_folders_with_tls(stub, tmp_path, tls, start):
    urls = {tmp_path / name: f"https://localhost:{free_port()}" for name in ("a", "b")}
    files = "--tls-cert-file", tls.cert_file, "--tls-key-file", tls.key_file, "--ca-file", tls.ca_file
    for folder, url in urls.items():
        await command(folder, "init", stub.url, "--public-url", url, *files)
        await start(Server(load(folder / "a2a-proxy.yaml")))
    a, b = urls
    await command(a, "peer", "add", urls[b])
    await command(b, "peer", "add", urls[a])

    async def answered():
        result = await command(a, "send", urls[b], "hello")
        return "CALLER_DENIED" not in result.output and result

    result = await eventually(answered)
    assert result.exit_code == 0 and "verified: signed by that DID" in result.output


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--public-url http://hotels.example.com", "only a loopback URL"),
        ("--public-url http://[::1]:8002", "IPv6"),
        ("--public-url https://0.0.0.0", "nobody can connect"),
        ("--public-url https://example.com/?a=1", "?query"),
        ("--public-url https://example.com/a:b", "expected a path"),
        ("--public-url https://example.com/.hidden", "did:web"),
        ("--public-url AGENT", "is in use"),
        ("--public-url https://example.com --listen 8080", "--listen: expected"),
        ("--public-url https://example.com --tls-cert-file a", "Give both"),
        ("--public-url https://example.com --tls-cert-file a --tls-key-file b", "readable PEM"),
        ("--listen 127.0.0.1:8080", "need --public-url"),
    ],
)
async def test_bad_options_write_nothing(stub, tmp_path, options, cause):
    result = await command(tmp_path, "init", stub.url, *options.replace("AGENT", stub.url).split())
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, []) and cause in result.stderr, result.output


async def test_listen_is_taken_as_given(stub, tmp_path):
    listen = f"127.0.0.1:{free_port()}"
    await command(tmp_path, "init", stub.url, "--public-url", "example.com", "--listen", listen)
    assert str(load(tmp_path / "a2a-proxy.yaml").config.inbound.listen) == listen
