"""`targets.pass_user` and `grant: token_exchange`, as they are written and checked."""

import pytest

from a2a_proxy.config.advice import warnings
from a2a_proxy.policy.passing import passed_scope
from tests.config.folder import faults, loads
from tests.config.test_advice import agent

OAUTH2 = "token_url: 'https://i.example/token', client_id: c, client_secret_file: a.token"


@pytest.mark.parametrize(
    ("written", "passed"),
    [
        ("did:web:a.example", ("read", "write")),
        ("{did: 'did:web:*', scopes: read}", ("read",)),
        ("[{did: did:web:a.example, scopes: []}, '*']", ()),
        ("[did:web:b.example, {did: '*', scopes: [write, admin]}]", ("write",)),
        ("[{did: '*', scopes: }]", ()),
        ("[did:web:b.example]", None),
        ("'*', sign: aletheia", None),
        ("", None),
    ],
)
def test_the_first_entry_that_matches_decides(tmp_path, written, passed):
    targets = loads(tmp_path, agent(f"targets: {{pass_user: {written} }}")).config.agents["a"].targets
    assert passed_scope(targets, "did:web:a.example", ["read", "write"]) == passed


@pytest.mark.parametrize(
    ("pattern", "peer", "matches"),
    [
        ("did:web:*.example.com", "did:web:a.b.example.com", True),
        ("did:web:*.example.com", "did:web:evil.test:a.example.com", False),
        ("did:web:*.example.com", "did:web:a.example.evil.test:a.example.com", False),
        ("did:web:????.??.example.com", "did:web:e.vi.l:.example.com", False),
        ("did:web:*.example.com:*", "did:web:a.example.com:agents:hotels", True),
        ("did:web:*.example.com:*", "did:web:evil.test:a.example.com:hotels", False),
        ("did:web:example.com*", "did:web:example.com%3A8443:agents:hotels", True),
        ("did:web:*:hotels", "did:web:example.com:agents:hotels", True),
    ],
)
def test_a_path_on_another_host_is_no_subdomain(tmp_path, pattern, peer, matches):
    written = f"targets: {{pass_user: '{pattern}', allow: '{pattern}'}}"
    targets = loads(tmp_path, agent(written)).config.agents["a"].targets
    assert (passed_scope(targets, peer, []) is not None, peer in targets.allow) == (matches, matches)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ("pass_user: '*', sign: aletheia", "needs `proof` in `sign`"),
        ("pass_user: [hotels]", "can never match"),
        ("pass_user: ['did:web:*', {did: did:web:a.example, scopes: a}]", "an earlier entry matches first"),
    ],
)
def test_what_cannot_work_is_warned_of(tmp_path, targets, expected):
    (warning,) = warnings(loads(tmp_path, agent(f"targets: {{{targets}}}")))
    assert "targets.pass_user" in warning and expected in warning


def test_an_exchange_with_no_source_of_tokens_is_warned_of(tmp_path):
    credentials = f"{{did:web:a.example: {{oauth2: {{grant: token_exchange, {OAUTH2}}}}}}}"
    (warning,) = warnings(loads(tmp_path, agent(f"targets: {{credentials: {credentials}}}")))
    assert "`users: true`" in warning


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            f"credentials: {{oauth2: {{grant: token_exchange, {OAUTH2}}}}}",
            "is only for `targets.credentials`",
        ),
        (f"credentials: {{oauth2: {{subject_token_type: jwt, {OAUTH2}}}}}", "needs `grant: token_exchange`"),
        ("targets: {pass_user: [{did: '*', scope: a}]}", "scopes"),
        ("targets: {pass_user: true}", "is not true or false"),
        ("targets: {pass_user: 'did:web:a.example, did:web:b.example'}", "in brackets"),
    ],
)
def test_faults(tmp_path, text, expected):
    (fault,) = faults(tmp_path, agent(text))
    assert expected in fault
