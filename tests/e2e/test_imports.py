"""A feature that is off imports nothing, and one that is turned on is there before its first call."""

import asyncio
import json
import os
import re

import pytest
import yaml
from aiohttp import web
from joserfc.jwk import ECKey, KeySet

from a2a_proxy.cli import init_listeners
from a2a_proxy.server.features import FEATURES
from tests.config.command import run
from tests.support import names
from tests.support.exchange import fetch
from tests.support.ports import free_port
from tests.support.proxy import merged
from tests.support.stub import Stub

pytestmark = pytest.mark.slow

LISTING_IMPORTS = os.environ | {"PYTHONVERBOSE": "1"}
LIBRARIES = (
    *("a2a", "cel_expr_python", "cryptography", "eth_account", "google", "grpc", "jinja2", "joserfc"),
    *("obstore", "opentelemetry", "redis", "rich", "ryml", "typer", "aiohttp.web"),
)

# These are all of each feature's modules and packages. Config models, and what refuses its use, stay.
MODULES = {
    "translation": ["pipeline.translation", "wire.translation"],
    "gRPC": ["server.listeners.grpc", "server.upstream.grpc", "server.grpc_arrivals", "wire.protobuf"],
    "rules": [
        *("config.expressions", "policy.rules", "policy.authzen", "directory.decision_point"),
        *("pipeline.rule_runner", "pipeline.inbound.content_policy"),
    ],
    "interceptors": ["pipeline.interceptors", "plugins"],
    "consent page": ["consent", "server.consent", "pipeline.inbound.asking", "wire.consent_page"],
    "push relay": ["pipeline.push", "server.push", "wire.push_configs", "wire.notifications"],
    "replicas": [
        *("pipeline.replicas", "pipeline.routing.replicas", "pipeline.inbound.merged_list"),
        "server.replica_monitor",
    ],
    "WebSockets": ["pipeline.websocket", "server.websocket", "server.upstream.handshake", "wire.websocket"],
    "chains": ["crypto.chain", "pipeline.inbound.authn.chain"],
    "handles": ["pipeline.handles", "pipeline.outbound.behalf"],
    "facts in metadata": ["wire.trust_metadata"],
    "archive": ["archive", "server.archiving"],
    "traces": ["pipeline.tracing", "telemetry.traces", "telemetry.spans", "telemetry.conventions"],
    "key rotation": ["crypto.key_links"],
    "tokens": ["directory.issuers", "pipeline.inbound.authn.claims"],
    "client certificates": ["crypto.certificates", "wire.forwarded_cert"],
}

RULE = {"when": 'message.text == "no"', "then": "deny"}
JWT = {"issuer": "https://127.0.0.1:1", "audience": "hotels", "jwks_file": "keys.json"}

# A reload turns these on. One that uses another's modules comes after it.
BY_RELOAD = {
    "key rotation": {"did": "did:web:hotels.example", "other_key_files": ["next.key"]},
    "tokens": {"callers": {"accept": ["proof", "jwt"], "jwt": JWT}},
    "chains": {"users": {"vouched_by": [names.did("alice")]}},
    "handles": {"targets": {"pass_user": [names.did("bob")]}},
    "facts in metadata": {"users": {"in_metadata": True}},
    "client certificates": {"callers": {"accept": ["proof", "jwt", "mtls"]}},
    "interceptors": {"interceptors": ["builtins:id"]},
    "rules": {"rules": [RULE]},
    "translation": {"translate": True},
    "push relay": {"webhooks": {"relay": True, "allow": ["127.0.0.1"]}},
}


@pytest.fixture
async def from_init(start, run_proxy, tmp_path, monkeypatch):
    """`await from_init(changes)` runs a real process on what `init` wrote for the agent `stub`."""
    monkeypatch.setattr(init_listeners, "PORTS", (free_port(), free_port(), free_port()))
    agent, path = await start(Stub()), tmp_path / "a2a-proxy.yaml"
    assert (await asyncio.to_thread(run, "init", agent.url, "-c", path)).exit_code == 0
    config = yaml.safe_load(path.read_text())
    config["registry"]["file"] = str(tmp_path / config["registry"]["file"])
    config["agents"]["stub"]["key_file"] = str(tmp_path / "stub.key")

    def launch(changes=None, environment=LISTING_IMPORTS):
        return run_proxy(merged(config, changes or {}), environment=environment)

    launch.did = yaml.safe_load((tmp_path / "registry.yaml").read_text())["agents"][0]["did"]
    return launch


def imported(proxy):
    """Returns each module that the process has imported so far."""
    said = (line["text"] for line in proxy.logs if line["event"] == "stray")
    return {found[1] for text in said if (found := re.match(r"import '([\w.]+)'", text))}


def found(proxy, feature):
    modules = imported(proxy)
    return [name for name in MODULES[feature] if f"a2a_proxy.{name}" in modules]


async def call_itself(proxy, did):
    """The call passes the outbound side and then the inbound."""
    message = {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    return await fetch(f"{proxy.outbound_url}/did/{did}/", "POST", headers={"A2A-Version": "1.0"}, json=body)


def test_every_feature_is_tried_here():
    assert MODULES.keys() == FEATURES.keys()


async def test_a_feature_is_imported_by_the_reload_that_turns_it_on_and_no_sooner(from_init):
    proxy = await from_init()
    assert (await call_itself(proxy, from_init.did)).info["responseVerified"]
    assert {name: modules for name in MODULES if (modules := found(proxy, name))} == {}
    assert "uvloop" in imported(proxy) and not imported(proxy).intersection(LIBRARIES)
    assert "a2a_proxy.server.admin.api" not in imported(proxy)

    (proxy.directory / "next.key").touch(0o600)
    (proxy.directory / "next.key").write_text(names.seed("next").hex())
    (proxy.directory / "keys.json").write_text(
        json.dumps(KeySet([ECKey.generate_key()]).as_dict(private=False))
    )
    url = proxy.config["agents"]["stub"]["url"]
    changes = {name: {"agents": {"stub": settings}} for name, settings in BY_RELOAD.items()}
    changes["client certificates"]["inbound"] = {
        "trusted_proxies": ["127.0.0.2"],
        "forwarded_client_cert": True,
    }
    changes["replicas"] = {"agents": {"stub": {"url": [url]}}}
    changes["WebSockets"] = {"agents": {"site": {"url": url, "protocol": "http", "host": "site.example"}}}
    changes["consent page"] = {"agents": {"stub": {"users": {"wallets": True}}}}
    for name, change in changes.items():
        assert found(proxy, name) == []
        await proxy.reload(change)
        assert not [line for line in proxy.logs if line["event"] == "reload failed"]
        assert found(proxy, name) == MODULES[name]


async def test_a_feature_that_needs_a_restart_is_imported_at_the_start(from_init, start, tmp_path):
    collector = await start(Stub(lambda request: web.Response()))
    proxy = await from_init(
        {
            "inbound": {"grpc_listen": f"127.0.0.1:{free_port()}"},
            "archive": {"url": (tmp_path / "archive").as_uri()},
            "traces": {"endpoint": collector.url},
        }
    )
    for name in ("gRPC", "archive", "traces"):
        assert found(proxy, name) == MODULES[name]


async def test_a_plugin_that_comes_by_a_reload_can_make_requests_over_tls(from_init, start, tls, tmp_path):
    """aiohttp's own TLS context has no authorities until then."""
    service = await start(Stub(lambda request: web.Response(text="from afar"), tls=tls))
    (tmp_path / "asking.py").write_text(
        "import aiohttp\n"
        "async def ask(call):\n"
        f"    async with aiohttp.request('GET', '{service.url}') as reply:\n"
        "        return {'X-Asked': await reply.text()}\n"
    )
    environment = os.environ | {"SSL_CERT_FILE": str(tls.ca_file), "PYTHONPATH": str(tmp_path)}
    proxy = await from_init(environment=environment)
    await proxy.reload({"agents": {"stub": {"interceptors": ["asking:ask"]}}})
    assert (await call_itself(proxy, from_init.did)).result["messageId"] == "m1"
    assert len(service.seen) == 1
