import pytest

from a2a_proxy.config.advice import warnings
from tests.config.folder import DID, HASH, config, loads

REGISTRY = "registry: {file: registry.yaml}\n"
OUTBOUND = "outbound: {listen: 127.0.0.1:81}\n"
SAFE = "callers: {min_trust: 1}\n"


@pytest.fixture(autouse=True)
def no_egress_proxy(monkeypatch):
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
        monkeypatch.delenv(name, raising=False)


def callers(text):
    return config(f"callers: {{require_registered: true, {text}}}", REGISTRY)


def ordinary(text):
    """For callers without a DID."""
    settings = f"jwt: {{issuer: https://i.example, audience: a}}, api_key: {{keys: {{x: {HASH}}}}}"
    return config(f"users: {{allow: 0x1*}}\ncallers: {{accept: [jwt, api_key], {settings}, {text}}}")


def agent(text):
    return config(SAFE + text, REGISTRY + (OUTBOUND if "targets" in text else ""))


def top(text):
    return config(SAFE, REGISTRY + text)


@pytest.mark.parametrize(
    "text",
    [
        agent("targets: {allow: ['did:web:*'], deny: [did:web:x.example]}"),
        callers("allow: ['d*', '*:x', 'did:?eb:*']"),
        config(f"callers: {{allow: {DID}}}"),
        agent("targets: {webhooks: {relay: true, allow: localhost}}").replace("url: http", "# url: http"),
        ordinary("allow: ['jwt:*', 'jwt:https://i.example#Zo%C3%AB', key:x, 'key:*']"),
        config(SAFE, "registry: {url: 'http://localhost:1'}"),
    ],
)
def test_a_sound_config_has_no_warning(tmp_path, text):
    assert warnings(loads(tmp_path, text)) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (config(), ":3: agents.a.callers: admits anybody who makes a key"),
        (agent("webhooks: {relay: true}"), "agents.a.webhooks.relay: refuses every webhook"),
        (agent("targets: {webhooks: {relay: true}}"), "targets.webhooks.relay: refuses every webhook"),
        (config("callers: {accept: anonymous}"), "admits callers with no credential"),
        (config(SAFE), ":6: agents.a.callers.min_trust: can never be met"),
        (config(SAFE, "registry: {url: http://r.example}"), "registry.url: is plain http"),
        (config(SAFE, "registry: {url: https://r.example/api/}"), "registry.url: ends in /api"),
        (top("store: sqlite:///nowhere/proxy.db"), "store: is in a folder that does not exist"),
        (config(SAFE, REGISTRY).replace("127.0.0.1:8080", "0.0.0.0:8080"), "inbound.public_url: is not set"),
        (config(SAFE + "targets:", REGISTRY), "there is no `outbound`"),
        (top("archive: {url: file://kept, retention: 1d}"), "archive.retention: is only for bodies"),
        (top(OUTBOUND), "no agent has `targets`"),
        (top("admin: {listen: 0.0.0.0:9090}"), "serves only health and metrics"),
        (top("network: {allow: 0.0.0.0/0}"), "metadata"),
        (top("network: {proxy: env}"), "all connections are direct"),
        (top("network: {no_proxy: a.example}"), "does nothing without `proxy`"),
        (top("limits: {buffered: 1MiB}"), "below `body`"),
        (callers("accept: []"), "every call is refused"),
        (callers("allow: []"), "nobody is allowed"),
        (callers("deny: '*'"), "refuses everybody"),
        (callers("deny: [planner]"), "deny[0]: can never match: here a name starts with did:"),
        (callers("allow: ['key:*']"), "allow[0]: can never match"),
        (callers("deny: [did:web:Evil.example]"), "lower-case host"),
        (callers(f"deny: [{DID[:-1]}]"), "not an Ed25519 key"),
        (callers(f"allow: {DID}, deny: 'did:key:*'"), "also in `deny`"),
        (callers("isolate_tasks: false"), "tasks of others"),
        (callers("allow_unsigned_task_access: true"), "whoever learns"),
        (callers("require_delegation: true"), "any wallet"),
        (callers("accept: [proof, anonymous], min_trust: 1"), "refuses every `anonymous` caller"),
        (
            config(f"callers: {{accept: api_key, api_key: {{in: query, keys: {{x: {HASH}}}}}}}"),
            "keys in URLs",
        ),
        (config("callers: {accept: jwt, jwt: {issuer: http://i.example, audience: a}}"), "forge tokens"),
        (callers("accept: [proof, anonymous]"), "require_registered: refuses every `anonymous` caller"),
        (ordinary("deny: 'jwt:https://i.example/#a'"), "did: or jwt:https://i.example# or key:"),
        (ordinary("deny: 'jwt:*#Zoë'"), "so write jwt:*#Zo%C3%AB"),
        (ordinary("deny: key:y"), "has no such name"),
        (ordinary("require_delegation: true"), "neither proof nor aletheia"),
        (agent("webhooks: {allow: bücher.example}"), "in ASCII"),
        (agent("mode: audit"), "logged and forwarded"),
        (agent("webhooks: {allow: '*'}"), "any host"),
        (agent("webhooks: {allow: https://a.example}"), "a host, not a URL"),
        (agent("targets: {require_proof: true, sign: aletheia}"), "needs `proof` in `sign`"),
        (
            config(SAFE + "targets: {require_proof: true}", REGISTRY).replace(
                "url: http://127.0.0.1:9000", "gateway: true"
            ),
            "a gateway signs none",
        ),
        (
            agent("targets: {deny: 'did:web:*', credentials: {did:web:p: {bearer_file: a.token}}}"),
            "never used",
        ),
    ],
    ids=lambda value: "config" if "\n" in value else value,
)
def test_one_warning(tmp_path, text, expected):
    [warning] = warnings(loads(tmp_path, text))
    assert expected in warning


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "https_proxy"])
def test_an_egress_proxy_in_the_environment_that_is_not_used(tmp_path, monkeypatch, name):
    monkeypatch.setenv(name, "http://ann:s3cret@egress.example:3128")
    [warning] = warnings(loads(tmp_path, top("")))
    assert "network.proxy: is not set, so HTTPS_PROXY is ignored" in warning and "s3cret" not in warning
    assert not any("is ignored" in each for each in warnings(loads(tmp_path, top("network: {proxy: env}"))))
