"""The real `oidc-provider` exchanges a user's token, and a peer that reads only JWTs learns the user."""

from urllib.parse import urlencode

from joserfc import jwk

from tests.e2e.handles.trip import trip
from tests.interop.provider import Provider
from tests.interop.test_token_endpoint import SECRET, client
from tests.support.agent import Agent
from tests.support.caller import UNSIGNED, Caller
from tests.support.exchange import Request
from tests.support.names import did

PLANNER, CRM = "https://planner.example", "https://crm.example"
EXCHANGES = {"grant_types": ["urn:ietf:params:oauth:grant-type:token-exchange"]}


async def test_each_way_to_authenticate(start, run_proxy, tmp_path):
    key = jwk.generate_key("RSA", 2048, {"kid": "k1"})
    provider = await start(
        Provider(
            *(client("client_secret_post", client_id=user, client_secret=SECRET) for user in ("ann", "ben")),
            client("client_secret_basic", client_secret=SECRET, **EXCHANGES),
            client("client_secret_post", client_secret=SECRET, **EXCHANGES),
            client("private_key_jwt", jwks={"keys": [key.as_dict(private=False)]}, **EXCHANGES),
        )
    )
    (tmp_path / "secret").write_text(SECRET)
    (tmp_path / "key.pem").write_bytes(key.as_pem(private=True))

    def callers(audience):
        return {"accept": ["jwt"], "jwt": {"issuer": provider.url, "audience": audience, "users": True}}

    crm = await start(Agent())
    guard = await run_proxy({"agents": {"crm": {"url": crm.url, "callers": callers(CRM)}}})
    peers = [{"did": did("crm"), "url": guard.url("crm")}]
    scene = await trip(start, tmp_path, {"sign": []}, rules={"callers": callers(PLANNER)}, more=peers)

    async def handle_of(user):
        form = {
            "grant_type": "client_credentials",
            "client_id": user,
            "client_secret": SECRET,
            "resource": PLANNER,
            "scope": "rooms",
        }
        typed = {"Content-Type": "application/x-www-form-urlencoded"}
        token = (await Request("POST", f"{provider.url}/token", typed, urlencode(form).encode()).send()).json
        bearer = {"Authorization": f"Bearer {token['access_token']}"}
        await Caller(user, scene.front.url("planner"), sign=UNSIGNED, headers=bearer).send("ask")
        return scene.handle

    secret = {"client_secret_file": str(tmp_path / "secret")}
    for method, settings in {
        "client_secret_basic": secret,
        "client_secret_post": secret,
        "private_key_jwt": {"private_key_file": str(tmp_path / "key.pem"), "key_id": "k1"},
    }.items():
        usual = {"grant": "token_exchange", "token_url": f"{provider.url}/token", "resource": CRM}
        oauth2 = {"client_id": method, "auth_method": method, **usual, **settings}
        scene.front.config["agents"]["planner"]["targets"]["credentials"] = {did("crm"): {"oauth2": oauth2}}
        await scene.front.reload()
        for user in ("ann", "ben"):
            assert (await scene.onward(await handle_of(user), "crm").send()).state == "completed"
            assert crm.seen[-1].headers["Trust-User"] == f"jwt:{provider.url}#{user}"

    oauth2 = scene.front.config["agents"]["planner"]["targets"]["credentials"][did("crm")]["oauth2"]
    oauth2["subject_token_type"] = "id_token"
    await scene.front.reload()
    refused = await scene.onward(await handle_of("ann"), "crm").send()
    assert refused.refusal == "USER_INVALID" and "the subject is unknown" in refused.error["message"]
