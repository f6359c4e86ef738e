"""When a did:web's document may come over plain HTTP."""

import pytest
from aiohttp import web

from a2a_proxy.config.models import Network
from a2a_proxy.directory.client import Client, FetchError
from a2a_proxy.directory.did_document import fetch_document
from a2a_proxy.directory.guard import Guard
from a2a_proxy.wire.refusal import Refusal
from tests.support.stub import Stub


@pytest.fixture
async def host(start):
    return await start(Stub(lambda _: web.json_response({"id": "found"})))


async def fetch(did, for_stranger, allow="127.0.0.1"):
    client = Client(Network.model_validate({"allow": allow}), 30)
    try:
        return await fetch_document(client, did, 30, for_stranger)
    finally:
        await client.close()


@pytest.mark.parametrize(("path", "for_stranger"), [("", True), ("", False), (":a", False)])
async def test_on_loopback(host, path, for_stranger):
    assert await fetch(f"did:web:127.0.0.1%3A{host.port}{path}", for_stranger) == {"id": "found"}


async def test_not_outside_network_allow(host):
    with pytest.raises(Refusal, match="ADDRESS_NOT_ALLOWED"):
        await fetch(f"did:web:127.0.0.1%3A{host.port}", False, allow=[])
    assert host.seen == []


async def test_not_at_a_path_that_a_stranger_names(host):
    with pytest.raises(FetchError):
        await fetch(f"did:web:127.0.0.1%3A{host.port}:a", True)
    assert host.seen == []


async def test_not_for_another_name_of_this_machine(host, monkeypatch):
    """The stub resolver leads the name to the test's own server."""
    resolve = Guard.resolve
    monkeypatch.setattr(
        Guard, "resolve", lambda self, _, *rest, **more: resolve(self, "127.0.0.1", *rest, **more)
    )
    with pytest.raises(FetchError, match="TLS"):
        await fetch(f"did:web:hotels.test%3A{host.port}", False)
    assert host.seen == []
