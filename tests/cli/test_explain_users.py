"""`explain` on users and chains. tests/e2e/policy/test_agreement.py holds it against a running proxy."""

import json
import shlex

import pytest

from tests.cli.test_explain import decision
from tests.config.command import run
from tests.config.folder import DID, WALLET, config, write
from tests.e2e.policy.chains import ANN, BEN, chain_of
from tests.support.names import did, identity

FRONT, ALICE, OTHER = did("front"), did("alice"), "jwt:https://other.example#ann"
AGENT = f"""
callers:
  accept: [proof, jwt, aletheia]
  deny: {did("bob")}
  jwt: {{issuer: "https://login.example", audience: a, users: true}}
users: {{vouched_by: {FRONT}, required: true, deny: "{BEN}"}}
targets:
  require_user: true
  pass_user: [{{did: "did:web:tool.example", scopes: [read]}}]
  credentials:
    did:web:crm.example:
      oauth2: {{grant: token_exchange, token_url: "https://i", client_id: a, client_secret_file: a.token}}
"""
PEERS = [{"did": f"did:web:{name}.example", "url": "https://x.example"} for name in ("tool", "crm")]


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "registry.yaml").write_text(json.dumps({"agents": PEERS}))
    write(tmp_path, config(AGENT, "registry: {file: registry.yaml}"))
    for name, made in {
        "good": chain_of("front", "alice", to=DID, scope=["read", "write"], claims={"g": 1}),
        "forged": chain_of(identity("mallory", FRONT), "alice", to=DID),
        "keyless": chain_of(identity("mallory", "did:example:x"), "alice", to=DID),
        "elsewhere": chain_of("front", "alice", to=FRONT),
    }.items():
        (tmp_path / name).write_text(f"\ufeff{made.text}\r\n")
    return lambda words: run("explain", *shlex.split(words))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (f"--caller {ALICE}", ("USER_REQUIRED", "users.required")),
        (f"--caller {ANN} --operation GetTask", []),
        (f"--caller {BEN}", ("USER_DENIED", "users")),
        (f"--caller {ANN} --user {ANN} --scope read", []),
        (f"--caller {ALICE} --user {ANN}", [ALICE]),
        (f"--caller {ALICE} --user {OTHER}", ("USER_REQUIRED", "users.required")),
        (f"--caller {FRONT} --user {OTHER}", [FRONT]),
        (f"--caller {ALICE} --user {OTHER} --via {FRONT} --via {ALICE}", [FRONT, ALICE]),
        (
            f"--caller {ALICE} --user {ANN} --via {FRONT} --via {did('bob')}",
            ("CALLER_DENIED", "callers.deny"),
        ),
        (f"--caller {ALICE} --user {ANN}" + f" --via {FRONT}" * 8, ("USER_INVALID", "chain")),
        (f"--caller {ALICE} --chain good", [FRONT, ALICE]),
        (f"--caller {ALICE} --chain good --user {WALLET}", ("USER_INVALID", "one user")),
        (f"--caller {FRONT} --chain good", ("USER_INVALID", "chain")),
        (f"--caller {ALICE} --method aletheia --chain good", ("USER_INVALID", "chain")),
        *((f"--caller {ALICE} --chain {name}", ("USER_INVALID", "chain")) for name in ("forged", "keyless")),
        (f"--caller {ALICE} --chain elsewhere", ("USER_INVALID", "chain")),
        ("--target did:web:tool.example", ("USER_REQUIRED", "targets.require_user")),
        (f"--target did:web:tool.example --user {ANN}", [DID]),
        (
            f"--target did:web:tool.example --user {ANN} --via {ALICE}",
            ("USER_REQUIRED", "targets.require_user"),
        ),
        (
            f"--target did:web:tool.example --user {ANN}" + f" --via {FRONT}" * 8,
            ("USER_INVALID", "targets.pass_user"),
        ),
        ("--target did:web:crm.example --chain good", ("USER_REQUIRED", "token exchange")),
        (f"--target did:web:crm.example --user {ANN}", None),
    ],
)
def test_the_decision_or_else_who_acted(explain, words, expected):
    result = explain(f"{words} --json")
    user = json.loads(result.stdout)["user"]
    assert (decision(result) or (user and user["via"])) == expected


def test_a_token_names_the_caller_where_the_signature_does_not(explain, tmp_path):
    only_tokens = AGENT.replace("proof, jwt, aletheia", "jwt").replace(f"vouched_by: {FRONT}, ", "")
    write(tmp_path, config(only_tokens, "registry: {file: registry.yaml}"))

    result = explain(f"--caller {ALICE} --user {ANN} --json")

    assert (decision(result), json.loads(result.stdout)["user"]["via"]) == (None, [])
    assert decision(explain(f"--caller {did('bob')} --user {ANN} --json")) == (
        "CALLER_DENIED",
        "callers.deny",
    )


def test_it_says_what_the_peer_is_told(explain):
    words = "--target did:web:tool.example --chain good"

    assert json.loads(explain(f"{words} --json").stdout)["user"] == {
        "name": ANN,
        "scope": ["read"],
        "claims": {"g": 1},
        "via": [FRONT, ALICE, DID],
    }
    assert f"The peer gets a chain for {ANN}, and believes it if it lists {FRONT}." in explain(words).stdout

    words = f"--target did:web:crm.example --user {ANN}"
    assert "The peer gets a token in exchange" in explain(words).stdout
    assert "came in a chain" in explain(f"{words} --via {FRONT}").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"--caller {ALICE} --via {FRONT}", "with any --via"),
        (f"--caller {ALICE} --user jwt:hunter2", "expected jwt:ISSUER#SUBJECT"),
        (f"--caller {ALICE} --user {ANN} --via front", "--via: expected a DID"),
        (f"--caller {ALICE} --user {ANN} --limit '1 USD'", "for a wallet, --limit"),
        (f"--caller {ANN} --user {BEN}", "or is the caller itself"),
        (f"--caller {ALICE} --method aletheia --user {OTHER}", "only a caller with a proof"),
        (f"--caller {ALICE} --chain missing", "cannot be read"),
    ],
)
def test_bad_usage(explain, words, message):
    result = explain(words)
    assert result.exit_code == 2 and message in result.stderr and "hunter2" not in result.output
