"""The settings on users: what loads, what cannot work, and what `check` warns of."""

import jsonschema
import pytest
import yaml

from a2a_proxy.config.advice import warnings
from a2a_proxy.config.models import Config
from a2a_proxy.config.schema import json_schema
from tests.config.folder import DID, config, faults, loads
from tests.config.test_advice import OUTBOUND, REGISTRY

ISSUER = "issuer: https://i.example, audience: a"


def agent(users="", jwt=f"{{{ISSUER}, users: true}}", accept="proof, jwt", more=""):
    callers = f"callers: {{allow: {DID}, accept: [{accept}]{jwt and f', jwt: {jwt}'}}}"
    return config(f"{callers}\nusers: {{{users}}}\n{more}")


@pytest.mark.parametrize(
    "vouched_by",
    [
        DID,
        f"['did:web:*.example.com', 'did:web:example.com:*', 'did:web:localhost%3A*', {DID}]",
        f"{{did: {DID}}}",
        f"[did:web:x.example, {{did: {DID}, users: '*#ann'}}]",
    ],
)
def test_a_voucher_is_a_pattern_or_a_mapping(tmp_path, vouched_by):
    text = agent(f"vouched_by: {vouched_by}, required: true, deny: 'jwt:https://other.example#*'")
    loaded = loads(tmp_path, text)

    last = loaded.config.agents["a"].users.vouched_by[-1]
    assert DID in last.did and "jwt:i#ann" in last.users and warnings(loaded) == []
    jsonschema.validate(yaml.safe_load(text), json_schema(Config))


@pytest.mark.parametrize(
    ("pattern", "user", "matches"),
    [
        ("jwt:*#admin", "jwt:https://i.example#admin", True),
        ("jwt:*#admin", "jwt:https://i.example#eve#admin", False),
        ("*#admin", "jwt:https://i.example#eve#admin", False),
        ("jwt:https://*.partner.example#*", "jwt:https://eu.partner.example#a#b", True),
        ("jwt:https://*.partner.example#*", "jwt:https://i.example#eve.partner.example#", False),
        ("jwt:https://i.example*", "jwt:https://i.example#a#b", True),
    ],
)
def test_a_subject_cannot_pass_for_the_end_of_an_issuer(tmp_path, pattern, user, matches):
    users = loads(tmp_path, agent(f"allow: '{pattern}'")).config.agents["a"].users
    assert (user in users.allow) == matches


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (agent(accept="proof"), "callers.jwt: has no effect until `accept` names `jwt`"),
        (agent(f"vouched_by: {DID}", accept="jwt"), "needs `proof` in `callers.accept`"),
        (agent(jwt=f"{{{ISSUER}, share_claims: groups}}"), "has no effect without `users: true`"),
        (agent(jwt="{issuer: 'i#j', jwks_url: 'https://i', audience: a, users: true}"), "has a #"),
        (agent("vouched_by: true"), "is not true or false"),
        (agent("allow: ann@example.com"), "jwt:ISSUER#SUBJECT"),
        (agent("deny: 'jwt:https://i.example'"), "starts a comment"),
        (agent("deny: 'did:web:*'"), "jwt:ISSUER#SUBJECT"),
        (agent(f"vouched_by: [{{did: {DID}, user: '*'}}]"), "did you mean `users`?"),
        (agent(f"vouched_by: '{DID}, did:web:x'"), "write a list in brackets"),
    ],
    ids=lambda value: "config" if "\n" in value else value,
)
def test_one_fault(tmp_path, text, expected):
    [fault] = faults(tmp_path, text)
    assert expected in fault


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (agent("vouched_by: '*'"), "anybody can make"),
        (agent("vouched_by: 'did:web:*'"), "anybody can make"),
        (agent("vouched_by: 'did:web:*example.com'"), "anybody can make"),
        (agent("vouched_by: 'did:web:example.com*'"), "anybody can make"),
        (agent("vouched_by: '*.example.com'"), "anybody can make"),
        (agent("vouched_by: 'did:key:z6MkuiHo*'"), "anybody can make"),
        (agent("deny: 'jwt:https://i.example#100%'"), "so write jwt:https://i.example#100%25"),
        (
            agent(jwt=f"{{{ISSUER}}}", more=f"targets: {{pass_user: {DID}}}") + REGISTRY + OUTBOUND,
            "has no user to pass",
        ),
        (agent("vouched_by: front"), "can never match"),
        (agent(f"vouched_by: {{did: {DID}, users: '0x*'}}"), "can never match"),
        (agent("deny: 'jwt:https://other.example#ann'"), "can never match"),
        (agent("deny: 'jwt:https://i.example#é'"), "so write jwt:https://i.example#%C3%A9"),
        (agent("required: true", jwt=f"{{{ISSUER}}}"), "refuses every call but"),
        (agent("in_metadata: true", more="protocol: http"), "does nothing"),
        (
            agent(jwt=f"[{{{ISSUER}, users: true}}, {{{ISSUER}, claims: {{gty: client}}}}]"),
            "put this one first",
        ),
    ],
    ids=lambda value: "config" if "\n" in value else value,
)
def test_one_warning(tmp_path, text, expected):
    [warning] = warnings(loads(tmp_path, text))
    assert expected in warning
