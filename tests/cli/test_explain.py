"""tests/e2e/policy/test_agreement.py checks its decisions against a running proxy's."""

import asyncio
import json
import shlex

import pytest

from a2a_proxy.crypto.encoding import b64
from tests.config.command import run
from tests.config.folder import DID, HASH, WALLET, config, write
from tests.support.registry import Registry
from tests.support.wallet import Wallet

HOTEL = f"""
callers:
  accept: [proof, aletheia, jwt, api_key]
  min_trust: 50
  rate: 10/s
  jwt: {{issuer: "https://login.example.com", audience: a}}
  api_key: {{keys: {{acme: "{HASH}"}}}}
default_skill: search
skills:
  search: {{}}
  book:
    min_trust: 80
    delegation: {{scope: booking, price: 25.00 USD}}
targets:
  min_trust: 70
  deny: did:web:bad.*
"""
REGISTRY = f"""
agents:
  - {{did: "{DID}", name: planner, trust_score: 85}}
  - {{did: "did:web:low.example", name: "low\\e[2J", trust_score: 60, url: "https://low.example"}}
  - {{did: "did:web:high.example", trust_score: 90, url: "https://high.example"}}
"""


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "registry.yaml").write_text(REGISTRY)

    def explain(words, agent=HOTEL, top="registry: {file: registry.yaml}"):
        write(tmp_path, config(agent, top))
        return run("explain", *shlex.split(words))

    return explain


def decision(result):
    report = json.loads(result.stdout)
    assert result.exit_code == (0 if report["admitted"] else 1)
    return report["refused"] and (report["refused"]["reason"], report["refused"]["rule"])


def test_it_prints_each_rule_with_its_line_then_the_decision(explain):
    result = explain("--caller did:web:low.example --skill book")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]

    assert result.exit_code == 1
    assert lines[1] == "The registry lists it as low\\x1b[2J: active, trust score 60."
    assert {"pass callers.min_trust 50 a2a-proxy.yaml:8", "pass callers.allow [*] default"} < set(lines)
    assert [line for line in lines if line.startswith("FAIL")] == [
        "FAIL skills.book.min_trust 80 a2a-proxy.yaml:16",
        "FAIL skills.book.delegation booking, 25.00 USD a2a-proxy.yaml:17",
    ]
    assert lines[-2] == "Refused by skills.book.min_trust, at a2a-proxy.yaml:16"
    assert lines[-1].startswith("TRUST_SCORE_BELOW_THRESHOLD: did:web:low.example has trust score 60")


def test_it_says_what_it_cannot_know_and_leaves_no_store(explain, tmp_path):
    result = explain(f"--caller {DID} --skill book --user {WALLET.lower()} --limit '25 usd'")
    unknown = result.stdout.partition("Admitted.\n")[2]
    assert all(word in unknown for word in ("replay", "callers.rate", "revoked", "25.00 USD left"))
    assert not list(tmp_path.glob("*.db"))


def test_in_audit_mode_it_says_what_enforcing_would_do(explain):
    result = explain("--caller anonymous", HOTEL + "mode: audit")
    assert result.exit_code == 0
    assert "Admitted in audit mode. Enforcing would refuse it by callers.accept" in result.stdout


def test_it_shows_the_flow_request(explain):
    assert (
        "flow request for the scope booking and 25.00 USD" in explain(f"--caller {DID} --skill book").stdout
    )


LOW = "TRUST_SCORE_BELOW_THRESHOLD"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (f"--caller ' {DID} '", None),
        (f"--caller {DID} --operation tasks/get", None),
        (f"--caller {DID} --operation GetTask --method aletheia", ("SIGNATURE_REQUIRED", "callers.accept")),
        (f"--caller {DID} --continues book --user {WALLET}", None),
        (f"--caller {DID} --continues search --skill book --user {WALLET}", ("SKILL_NOT_ALLOWED", "skills")),
        (
            f"--caller {DID} --skill book --user {WALLET} --scope a",
            ("SCOPE_NOT_GRANTED", "skills.book.delegation"),
        ),
        (f"--caller {DID[:-1]}", ("DID_RESOLUTION_FAILED", "credential")),
        ("--caller did:aletheia:x", ("DID_RESOLUTION_FAILED", "credential")),
        ("--caller 'jwt:https://login.example.com#Zoë'", (LOW, "callers.min_trust")),
        ("--caller key:acme", (LOW, "callers.min_trust")),
        ("--target did:web:high.example", None),
        ("--target did:web:low.example", (LOW, "targets.min_trust")),
        ("--target did:web:bad.example", ("TARGET_DENIED", "targets.deny")),
        ("--target did:web:new.example", ("AGENT_NOT_FOUND", "registry")),
        (f"--target {DID}", ("AGENT_NOT_FOUND", "registry url")),
    ],
)
def test_decisions(explain, words, expected):
    assert decision(explain(words + " --json")) == expected
    assert ("Refused by" if expected else "Admitted.") in explain(words).stdout


def test_an_agent_without_targets_and_a_service_that_reads_no_envelope(explain):
    assert decision(explain(f"--json --target {DID} --agent a", "")) == ("CALLER_DENIED", "targets")
    assert decision(explain(f"--json --caller {DID}", "protocol: http")) is None
    assert "counts as anonymous" in explain(f"--caller {DID} --method aletheia", "protocol: http").stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_delegation_file_in_either_form(explain, tmp_path, encoding):
    text = json.dumps(Wallet().delegate(DID, "booking", limit="25 USD"), indent=2)
    for written in (text, b64(text.encode())):
        (tmp_path / "grant").write_text(written + "\n", encoding, newline="\r\n")
        assert decision(explain(f"--json --caller {DID} --skill book --delegation grant")) is None


async def test_it_asks_an_http_registry(explain):
    async with Registry() as registry:
        registry.add(DID, "https://planner.example", trustScore=75, isLive=False)

        def ask(option):
            return asyncio.to_thread(
                explain, f"--json {option} {DID}", top=f"registry: {{url: '{registry.url}'}}"
            )

        assert decision(await ask("--caller")) is None
        assert decision(await ask("--target")) == ("AGENT_NOT_LIVE", "targets.require_live")
        registry.down = True
        assert decision(await ask("--caller")) == ("REGISTRY_UNAVAILABLE", "registry")
        assert decision(await ask("--target")) == ("REGISTRY_UNAVAILABLE", "registry")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "either --caller or --target"),
        (f"--caller {DID} --target {DID}", "either --caller or --target"),
        (f"--target {DID} --method proof", "takes no other option"),
        ("--target hotels", "--target: expected a DID"),
        ("--caller a2a_hunter2", "--caller: expected a DID"),
        ("--caller jwt:hunter2", "--caller: expected a DID"),
        ("--caller key:acme --method proof", "--method: this caller's is api_key"),
        (f"--caller {DID} --agent aa", "did you mean `a`?"),
        (f"--caller {DID} --operation gettask", "did you mean `GetTask`?"),
        (f"--caller {DID} --operation GetTask --skill book", "need a message"),
        (f"--caller {DID} --operation GetTask --webhook x", "carries no URL"),
        (f"--caller {DID} --user hunter2", "--user: expected a wallet's address"),
        (f"--caller {DID} --user {WALLET} --limit 'NaN USD'", "--limit: the amount"),
        (f"--caller {DID} --limit '5 USD'", "--user with any"),
        (f"--caller {DID} --delegation missing", "cannot be read"),
        (f"--caller {DID} --delegation a.key", "is not the JSON or the header"),
    ],
)
def test_bad_usage(explain, words, message):
    result = explain(words)
    assert result.exit_code == 2 and message in result.stderr and "hunter2" not in result.output


def test_unsigned_task_access_is_named_with_what_it_assumes(explain):
    lax = "callers: {allow_unsigned_task_access: true, isolate_tasks: false, min_trust: 50}"
    cancel = "--caller anonymous --operation CancelTask"

    assert "callers.allow_unsigned_task_access" in explain(cancel, lax).stdout
    assert decision(explain(f"{cancel} --foreign-task --json", lax)) == (
        "SIGNATURE_REQUIRED",
        "callers.accept",
    )


def test_require_proof_refuses_a_target_of_an_agent_that_signs_nothing(explain):
    asked = "--target did:web:high.example --json"

    assert decision(explain(asked, "targets: {require_proof: true}")) is None
    unsigned = explain(asked, "targets: {require_proof: true, sign: []}")
    assert decision(unsigned) == ("IDENTITY_MISMATCH", "targets.require_proof")


def test_an_extensions_method_meets_the_rules_by_its_name(explain):
    agent = """
callers: {isolate_tasks: false}
extension_methods: [acme/*]
rules: [{name: no-wipes, when: 'operation == "acme/wipe"', then: deny}]
targets: {}
"""
    ask = f"--caller {DID} --operation"
    assert "sends acme/ping to" in explain(f"{ask} acme/ping", agent).stdout
    assert decision(explain(f"{ask} acme/ping --json", agent)) is None
    assert "no-wipes" in decision(explain(f"{ask} acme/wipe --json", agent))[1]

    unlisted = explain(f"{ask} other/ping", agent)
    assert unlisted.exit_code == 2 and "extension_methods" in unlisted.stderr

    for method, needs_proxy in ("acme/ping", False), ("other/ping", True):
        outgoing = explain(f"--target did:web:high.example --operation {method}", agent)
        assert outgoing.exit_code == 0 and ("extension_methods" in outgoing.stdout) == needs_proxy
