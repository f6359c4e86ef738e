"""Each recipe of docs/identity.md admits a token of its vendor's shape, and refuses those it should."""

import shutil

from a2a_proxy.config.advice import warnings
from a2a_proxy.config.registry_file import load_registry
from tests.config.folder import SEED, config, loads
from tests.e2e.identity.recipes import blocks, recipe
from tests.e2e.identity.tokens import key_file
from tests.e2e.policy.issuer import Issuer, new_key
from tests.support.caller import UNSIGNED, Caller

ENTRA_V1, ENTRA_V2 = "https://sts.windows.net/TENANT_ID/", "https://login.microsoftonline.com/TENANT_ID/v2.0"
ENTRA = {"sub": "pairwise", "oid": "object-1", "tid": "TENANT_ID", "roles": ["Agent.Call"]}
POD = {"namespace": "travel", "serviceaccount": {"name": "planner", "uid": "1"}}

# Each has a heading, a token's claims, the subject that they name, and changes that must each be refused.
TOKENS = [
    (
        "Microsoft Entra",
        ENTRA | {"iss": ENTRA_V2, "aud": "APP_ID", "azp": "client", "ver": "2.0"},
        "object-1",
        [{"roles": None}, {"roles": ["Agent.Read"]}, {"iss": ENTRA_V2.replace("TENANT_ID", "other")}],
    ),
    (
        "Microsoft Entra",
        ENTRA | {"iss": ENTRA_V1, "aud": "api://APP_ID", "appid": "client", "ver": "1.0"},
        "object-1",
        [{"roles": None, "scp": "Agent.Call"}, {"aud": "https://graph.microsoft.com"}],
    ),
    (
        "AWS Cognito",
        {"iss": "https://cognito-idp.eu-west-1.amazonaws.com/POOL_ID", "sub": "CLIENT_ID", "version": 2}
        | {"client_id": "CLIENT_ID", "token_use": "access", "scope": "hotels/call"},
        "CLIENT_ID",
        [{"token_use": "id"}, {"token_use": "id", "aud": "CLIENT_ID", "client_id": None}, {"client_id": "x"}],
    ),
    (
        "Keycloak",
        {"iss": "https://keycloak.example.com/realms/travel", "aud": ["hotels", "account"], "sub": "f81d"}
        | {"typ": "Bearer", "azp": "planner", "realm_access": {"roles": ["offline_access", "agent-caller"]}},
        "f81d",
        [{"typ": "ID"}, {"realm_access": {"roles": ["offline_access"]}}, {"aud": "account"}],
    ),
    (
        "Okta",
        {"iss": "https://example.okta.com/oauth2/default", "aud": "api://default", "ver": 1}
        | {"cid": "0oa1", "sub": "0oa1", "scp": ["hotels.call"]},
        "0oa1",
        [{"scp": ["openid"]}],
    ),
    (
        "Auth0",
        {"iss": "https://example.eu.auth0.com/", "aud": "https://hotels.example.com", "sub": "a1@clients"}
        | {"gty": "client-credentials", "azp": "a1", "permissions": ["call:hotels"]},
        "a1@clients",
        [{"permissions": []}],
    ),
    (
        "Kubernetes",
        {"iss": "https://kubernetes.default.svc.cluster.local", "aud": ["hotels"], "kubernetes.io": POD}
        | {"sub": "system:serviceaccount:travel:planner"},
        "system:serviceaccount:travel:planner",
        [{"kubernetes.io": POD | {"namespace": "default"}}, {"aud": ["https://kubernetes.default.svc"]}],
    ),
    (
        "SPIFFE",
        {"aud": ["hotels"], "sub": "spiffe://example.org/planner"},
        "spiffe://example.org/planner",
        [{"sub": "spiffe://other.org/planner"}],
    ),
]


def callers_of(heading):
    written = recipe(heading)
    return written["agents"]["hotels"]["callers"] if "agents" in written else written["callers"]


def test_every_block_loads_without_a_warning_about_callers(tmp_path, tls):
    files = {
        "tls.crt": tls.cert_file,
        "tls.key": tls.key_file,
        "clients.pem": tls.ca_file,
        "ca.crt": tls.ca_file,
    }
    for name, source in files.items():
        shutil.copy(source, tmp_path / name)
    (tmp_path / "hotels.key").write_text(SEED)
    (tmp_path / "token").write_text("token")
    registry, *configs = sorted(blocks(), key=lambda block: not block.startswith("agents"))

    for block in configs:
        text = config(block) if block.startswith("callers") else block
        loaded = loads(tmp_path, text.replace("/var/run/secrets/kubernetes.io/serviceaccount/", ""))
        assert [
            each for each in warnings(loaded) if "public_url" not in each and "makes a key" not in each
        ] == []
    (tmp_path / "listed.yaml").write_text(registry)
    assert len(load_registry(tmp_path / "listed.yaml")) == 3


async def test_the_recipes_for_tokens(run_proxy, agent, tmp_path):
    """Only where the keys come from is changed."""
    key, agents = new_key("RS256"), {}
    keys, writer = key_file(tmp_path / "keys.json", key), Issuer()
    for number, (heading, *_) in enumerate(TOKENS):
        callers = callers_of(heading)
        for entry in callers["jwt"] if isinstance(callers["jwt"], list) else [callers["jwt"]]:
            entry.pop("jwks_url", None)
            entry.pop("jwks_token_file", None)
            entry["jwks_file"] = keys
        agents[f"a{number}"] = {"url": agent.url, "callers": callers}
    proxy = await run_proxy({"agents": agents})

    async def send(name, claims):
        token = writer.token(key, **dict.fromkeys(("iss", "aud", "scope")) | claims)
        caller = Caller(
            "nobody", proxy.url(name), sign=UNSIGNED, headers={"Authorization": f"Bearer {token}"}
        )
        return await caller.send("direct")

    for name, (heading, claims, subject, refused) in zip(agents, TOKENS, strict=True):
        assert (await send(name, claims)).refusal is None, heading
        issuer = claims.get("iss", "spiffe://example.org")
        assert agent.seen[-1].headers["Trust-Caller"] == f"jwt:{issuer}#{subject}"
        for changes in refused:
            assert (await send(name, claims | changes)).status in (401, 403), (heading, changes)
    assert len(agent.seen) == len(TOKENS)


async def test_the_recipe_for_istio(stage):
    """The test connects from 127.0.0.1, which the recipe does not trust until it is added."""
    inbound = {name: value for name, value in recipe("Istio")["inbound"].items() if name != "listen"}
    scene = await stage(hotels={"callers": callers_of("Istio")}, inbound={"inbound": inbound}, outbound=False)

    async def refusal(namespace):
        header = (
            f"By=spiffe://cluster.local/ns/hotels/sa/default;Hash={'ab' * 32};"
            f'Subject="";URI=spiffe://cluster.local/ns/{namespace}/sa/planner'
        )
        return (await scene.caller(sign=UNSIGNED).send(headers={"X-Forwarded-Client-Cert": header})).refusal

    assert await refusal("travel") == "SIGNATURE_REQUIRED"
    await scene.inbound.reload({"inbound": {"trusted_proxies": [*inbound["trusted_proxies"], "127.0.0.1"]}})
    assert [await refusal("travel"), await refusal("default")] == [None, "CALLER_DENIED"]
    assert scene.agent.seen[0].headers["Trust-Caller"] == "spiffe://cluster.local/ns/travel/sa/planner"
