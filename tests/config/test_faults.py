import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from a2a_proxy.config import conflicts, document
from a2a_proxy.config.loader import ConfigError, load
from a2a_proxy.config.models import Config
from a2a_proxy.config.schema import json_schema
from tests.config.folder import DID, HASH, SEED, config, faults, loads

API_KEY = "callers: {accept: api_key, api_key: {keys: %s}}"
JWT = "callers: {accept: jwt, jwt: {audience: a, %s}}"
PRICE = "skills: {s: {delegation: {scope: s, price: %s}}}"


@pytest.mark.parametrize(
    ("text", "key", "message"),
    [
        ("calers: {}", "calers", "did you mean `callers`?"),
        ("callers: {minTrust: 1}", "callers.minTrust", "did you mean `min_trust`?"),
        ("min_trust: 1", "min_trust", "belongs under `callers` or `targets`"),
        ("callers: {webhooks: {}}", "callers.webhooks", "indent it less"),
        ("name: b", "name", "unknown key"),
        ("url: http://b", "url", "duplicate key; also on line 4"),
        ("record: bodies", "record", "needs `archive`"),
        ("mode: enforec", "mode", "did you mean `enforce`?"),
        ("mode:", "mode", "has no value"),
        ("mode: [audit]", "mode", "not a list"),
        ("mode: ${A2A_UNSET}", "mode", "A2A_UNSET is not set"),
        ("mode: ${A:-b}", "mode", "write a variable as ${NAME}"),
        ("path: /a/../b", "path", "expected a path"),
        ("host: a.example:80", "host", "no scheme or port"),
        ("callers: [proof]", "callers", "expected a mapping"),
        ("callers: {min_trust: 101}", "callers.min_trust", "at most 100"),
        ("callers: {min_trust: nan}", "callers.min_trust", "finite"),
        ("callers: {min_trust: }", "callers.min_trust", "has no value"),
        ("callers: {isolate_tasks: maybe}", "callers.isolate_tasks", "true or false"),
        ("callers: {max_message_age: 30}", "callers.max_message_age", "with a unit"),
        ("callers: {max_message_age: 0s}", "callers.max_message_age", "longer than 0"),
        ("callers: {rate: 0/s}", "callers.rate", "such as 100/s"),
        ("callers: {rate: 100}", "callers.rate", "such as 100/s"),
        ("callers: {accept: [proof, jtw]}", "callers.accept[1]", "did you mean `jwt`?"),
        ("callers: {accept: jtw}", "callers.accept", "did you mean `jwt`?"),
        ("callers: {deny: 'key:a, key:b'}", "callers.deny", "in brackets"),
        ("callers: {accept: jwt}", "callers.accept", "needs a `jwt` section"),
        (f"callers: {{api_key: {{keys: {{x: {HASH}}}}}}}", "callers.api_key", "until `accept` names"),
        (API_KEY % f"{{x: {HASH}, y: {HASH}}}", "callers.api_key.keys.y", "same key as `x`"),
        (JWT % "issuer: https://i, algorithms: HS256", "callers.jwt.algorithms", "'HS256' is not allowed"),
        (JWT % "issuer: https://i, algorithms: [none]", "callers.jwt.algorithms[0]", "not allowed"),
        (JWT % "issuer: https://i, algorithms: []", "callers.jwt.algorithms", "at least one"),
        (JWT % "issuer: acme", "callers.jwt.issuer", "add `jwks_url`"),
        (JWT % "isuer: https://i", "callers.jwt.isuer", "did you mean `issuer`?"),
        (JWT % "scopes: x", "callers.jwt.issuer", "is needed"),
        ("users: {deny: [0x1234]}", "users.deny[0]", "40 hex digits"),
        *(
            (PRICE % bad, "skills.s.delegation.price", "amount")
            for bad in ("NaN USD", "1e9 USD", "-1 USD", "25")
        ),
        (PRICE % "", "skills.s.delegation.price", "has no value"),
        ("default_skill: serch\nskills: {search: {}}", "default_skill", "did you mean `search`?"),
        ("skills: {s: {}}\nprotocol: http", "skills", "protocol: http"),
        (
            "callers: {require_delegation: true}\nprotocol: http",
            "callers.require_delegation",
            "protocol: http",
        ),
        (f"did: {DID[:-1]}x", "did", f"which is {DID}"),
        ("did: did:ethr:0x1", "did", "can sign"),
        ("did: did:web:Upper.example", "did", "lower-case host"),
        ("interceptors: [no_such_module:f]", "interceptors[0]", "ModuleNotFoundError"),
        ("interceptors: [os:sep]", "interceptors[0]", "not a function"),
        ("targets: {selector: frist}", "targets.selector", "did you mean `first`?"),
        ("targets: {credentials: {did:web:p: {}}}", "targets.credentials.did:web:p", "exactly one"),
        ("targets: {token_file: gone.token}", "targets.token_file", "gone.token"),
    ],
)
def test_a_fault_of_an_agent_names_line_and_key(tmp_path, text, key, message):
    [fault] = faults(tmp_path, config(text))
    assert fault.startswith(f"6: agents.a.{key}: ") and message in fault


@pytest.mark.parametrize(
    ("text", "key", "message"),
    [
        ("admin:", "admin.listen", "is needed"),
        ("admin: {listen: 9090}", "admin.listen", "a host and a port"),
        ("admin: {listen: 'a:65536'}", "admin.listen", "1 to 65535"),
        ("admin: {listen: 0.0.0.0:8080}", "admin.listen", "taken by inbound.listen"),
        ("admin: {listen: localhost:8080}", "admin.listen", "taken by inbound.listen"),
        ("admin: {listen: 'a:1', tls: {cert_file: a.key, key_file: a.key}}", "admin.tls", "PEM certificate"),
        (
            "outbound: {listen: 'a:1', grpc_public_address: 'a:2'}",
            "outbound.grpc_public_address",
            "grpc_listen",
        ),
        ("network: {ca_file: a.key}", "network.ca_file", "PEM certificates"),
        ("network: {allow: 10.1.2.3/8}", "network.allow", "write 10.0.0.0/8 or 10.1.2.3"),
        ("retention: {max_bytes: 600}", "retention.max_bytes", "give a unit"),
        ("limits: {body: 16MB}", "limits.body", "16MiB"),
        ("limits: {depth: 401}", "limits.depth", "at most 400"),
        ("limits: {calls: '1,000'}", "limits.calls", "whole number"),
        ("registry: {url: r.example}", "registry.url", "http:// or https://"),
        ("registry: {token_file: a.token}", "registry.token_file", "needs `url`"),
        ("archive:", "archive.url", "needed"),
        ("archive: {url: /var/archive}", "archive.url", "expected file:///FOLDER"),
        ("archive: {url: 's3://key:secret@bucket'}", "archive.url", "s3://BUCKET/PREFIX"),
        ("store: sqlite://a.db", "store", "sqlite:///FILE"),
        ("store: 'sqlite:///:memory:'", "store", "a file"),
        ('"\\e[2Jx": 1', "\\x1b[2Jx", "unknown key"),
    ],
)
def test_a_fault_at_the_top_names_line_and_key(tmp_path, text, key, message):
    [fault] = faults(tmp_path, config(top=text))
    assert fault.startswith(f"6: {key}: ") and message in fault


def test_faults_come_all_at_once_in_file_order(tmp_path):
    text = config("mode: x\ncalers:\nmode: audit\nhost: ${A2A_UNSET}", "log: {level: loud}")
    assert [fault.split(": ")[:2] for fault in faults(tmp_path, text)] == [
        ["6", "agents.a.mode"],
        ["7", "agents.a.calers"],
        ["8", "agents.a.mode"],
        ["9", "agents.a.host"],
        ["10", "log.level"],
    ]


@pytest.mark.parametrize(
    ("first", "second", "listen", "message"),
    [
        ("path: /x", "url: http://b, path: /x/", "127.0.0.1", "b.path: `a` is served at /x"),
        ("", "gateway: true", "127.0.0.1", "b.gateway: needs a `registry`"),
        ("targets: {token_file: a.token}", "targets: {}", "127.0.0.1", "several agents"),
        ("targets: {token_file: a.token}", "targets: {token_file: a.token}", "127.0.0.1", "same token"),
        ("targets: {}", "", "0.0.0.0", "off loopback"),
    ],
)
def test_agents_that_cannot_be_told_apart(tmp_path, first, second, listen, message):
    text = f"{config(first)}  b: {{key_file: a.key, {second}}}\noutbound: {{listen: {listen}:81}}"
    [fault] = faults(tmp_path, text)
    assert message in fault


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(conflicts._EXTRAS, "otel", ("not_installed.sdk",))
    [fault] = faults(tmp_path, config(top="traces: {endpoint: http://127.0.0.1:4318}"))
    assert "a2a-trust-proxy[otel]" in fault


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("", "1: there is no listener"),
        ("- a", "1: expected a mapping"),
        ("log:\n\tlevel: info", "2: this line is indented with a tab"),
        ("log:\n\u00a0\u00a0level: info", "2: this line is indented with a no-break space"),
        ("a:\n  b:\u00a0x\n  c: y", "2: a no-break space follows the colon"),
        ("```yaml\na: b\n```", "1: this line is a Markdown fence"),
        ("a: [*]", "1: a value that starts with * needs quotes"),
        ("a: [*.example.com]", "1: a value that starts with * needs quotes"),
        ("a: {b: ${C}}", "1: inside [ ] or { }, a variable needs quotes"),
        ("a: 1\n---\nb: 2", "3: a second YAML document"),
        ("a: !!python/name:os.getcwd", "1: YAML tags are not supported"),
        ("a: &a [*a]", "1: this alias has no anchor"),
        ("<<: 1", "1: << takes a mapping"),
        (b"a: 1\nb: caf\xe9\n", "2: "),
        pytest.param("- " * 100_000, "1: nested more than 32 deep", id="deep"),
        pytest.param(BOMB, "16: aliases repeat", id="bomb"),
    ],
)
def test_what_is_not_a_config(tmp_path, text, start):
    [fault] = faults(tmp_path, text)
    assert fault.startswith(start)


def test_a_file_that_cannot_be_read(tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match="cannot be read"):
        load(tmp_path)
    monkeypatch.setattr(document, "MAX_BYTES", 10)
    assert "is larger than" in faults(tmp_path, config())[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\n", "is empty"), (SEED[:-1].encode(), "64 hex digits"), (SEED.encode("utf-16"), "UTF-8")],
)
def test_a_bad_key_file(tmp_path, content, message):
    (tmp_path / "a.key").write_bytes(content)
    [fault] = faults(tmp_path, config())
    assert message in fault and SEED[:16] not in fault


@pytest.mark.parametrize(
    "text",
    [
        config(top="store: rediz://:hunter2@r"),
        config(top="store: 'redis://:hunter2@r"),
        config(top="store: redis://:hunter2@r: x"),
        config(top="registry: {url: 'https://me:hunter2@r'}"),
        config("targets: {token_file: hunter2}"),
        config("targets: {token: hunter2}"),
        config(API_KEY % "{acme: hunter2}"),
        config(API_KEY % "hunter2"),
    ],
)
def test_no_message_quotes_a_secret(tmp_path, text):
    assert "hunter2" not in "".join(faults(tmp_path, text))


SCHEMA = json_schema(Config)
KEYS = sorted({key for section in (SCHEMA, *SCHEMA["$defs"].values()) for key in section["properties"]})
SCALARS = (
    st.none() | st.text(max_size=8) | st.sampled_from(["a.key", "\0.key", "~x/y", "http://[", "1/s", DID])
)
VALUES = st.recursive(SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(st.sampled_from(KEYS), v))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(section=st.sampled_from(["Agent", "Callers", "Targets", None]), value=VALUES, data=st.data())
def test_any_value_under_any_key_loads_or_is_a_config_error(tmp_path_factory, section, value, data):
    folder = tmp_path_factory.getbasetemp() / "any-value"
    folder.mkdir(exist_ok=True)
    tree = yaml.safe_load(config("callers: {}\ntargets: {}"))
    agent = tree["agents"]["a"]
    parent = {"Agent": agent, "Callers": agent["callers"], "Targets": agent["targets"], None: tree}[section]
    parent[data.draw(st.sampled_from(list(SCHEMA["$defs"].get(section, SCHEMA)["properties"])))] = value
    try:
        assert isinstance(loads(folder, yaml.safe_dump(tree)).config, Config)
    except ConfigError as error:
        assert str(error).startswith(f"{folder}/a2a-proxy.yaml:")


@pytest.mark.parametrize("url", ["http://127.0.0.1:8080", "http://localhost:8080/agents/a"])
def test_an_agent_at_the_proxys_own_address(tmp_path, url):
    (tmp_path / "a.key").write_text(SEED)
    path = tmp_path / "loop.yaml"
    path.write_text(f"inbound: {{listen: 127.0.0.1:8080}}\nagents:\n  a: {{url: '{url}', key_file: a.key}}\n")

    with pytest.raises(ConfigError, match=r"loop\.yaml:3: agents\.a\.url: .*already behind"):
        load(path)


def test_a_callers_relay_needs_the_inbound_listener(tmp_path):
    text = config("targets: {webhooks: {relay: true, allow: localhost}}").replace("inbound", "outbound")
    [fault] = faults(tmp_path, text)
    assert fault.startswith("6: agents.a.targets.webhooks.relay: needs `inbound`")
