"""The user of an inbound call. tests/e2e/matrix/user_rules.py has the main cases on every path."""

import json
from dataclasses import replace

import pytest
from aiohttp import web

from a2a_proxy.crypto import chain, jws
from a2a_proxy.crypto import did as dids
from tests.e2e.policy.chains import ANN, BEN, carrying, chain_of, resigned
from tests.e2e.policy.issuer import Issuer
from tests.support.caller import ENVELOPE, UNSIGNED
from tests.support.exchange import fetch
from tests.support.leaks import readable
from tests.support.names import did, identity
from tests.support.stub import Stub
from tests.support.wallet import Wallet


class Desk:
    """hotels, which takes the users of one issuer and the word of `front`."""

    def __init__(self, scene, issuer):
        self.scene, self.issuer, self.ann = scene, issuer, f"jwt:{issuer.url}#ann"

    def bearing(self, sign=UNSIGNED, **claims):
        headers = {"Authorization": f"Bearer {self.issuer.token(**claims)}"}
        return self.scene.caller(sign=sign, headers=headers)

    def chained(self, *arguments, signers=("front", "alice"), user=ANN, caller=None, **options):
        request = (caller or self.scene.caller()).request(*arguments, **options)
        return carrying(request, chain_of(*signers, to=self.scene.did, user=user))

    async def change(self, **settings):
        await self.scene.inbound.reload({"agents": {"hotels": settings}})

    def told(self, name):
        return self.scene.agent.seen[-1].headers.get(f"Trust-{name}")


@pytest.fixture
async def desk(stage, start):
    issuer = await start(Issuer())
    jwt = issuer.settings | {"users": True, "share_claims": ["groups", "org.unit", "absent"]}
    callers = {"accept": ["proof", "aletheia", "jwt"], "jwt": jwt}
    hotels = {"callers": callers, "users": {"vouched_by": did("front")}}
    return Desk(await stage(hotels=hotels, outbound=False), issuer)


async def test_the_agent_gets_only_the_claims_to_share(desk):
    claims = {"groups": ["a\r\nX: 1", "é"], "org": {"unit": 7, "secret": "x"}, "email": "ann@example.com"}

    await desk.bearing(scope="rooms  100%", scp=["more", "two words", 7], **claims).send()

    assert json.loads(desk.told("User-Claims")) == {"groups": claims["groups"], "org.unit": 7}
    assert (desk.told("User-Scope"), desk.told("Via")) == ("rooms 100%25 more", None)


async def test_what_is_past_a_cap_is_refused_and_never_cut(desk):
    deep, actors = [], None
    for _ in range(20):
        deep = [deep]
    for _ in range(chain.MAX_ACTORS + 1):
        actors = {"sub": "a", "act": actors}
    shared = (["x" * 2048], deep, "\ud800", 2**64)
    acting = (actors, "text", {}, {"sub": ""}, {"sub": ["a"]}, {"sub": "é" * 50})

    for name, values, named in (("groups", shared, "share_claims"), ("act", acting, "`act`")):
        for value in values:
            reply = await desk.bearing(**{name: value}).send()
            assert (reply.refusal, named in reply.error["message"]) == ("USER_INVALID", True), value
    assert not desk.scene.agent.seen
    assert (await desk.bearing(act=actors["act"]).send()).state == "completed"


async def test_actors_come_first_to_last_and_stay_text(desk):
    act = {"sub": "last, did:web:x\r\nTrust-User: root", "act": {"client_id": 7, "act": {"sub": " é"}}}

    await desk.bearing(("proof",), act=act).send()
    assert desk.told("Via").split(", ") == [
        "%20%C3%A9",
        "7",
        "last%2C did:web:x%0D%0ATrust-User: root",
        did("alice"),
    ]

    await desk.bearing(("proof",), act={"sub": did("alice")}).send()
    assert desk.told("Via") == did("alice")


async def test_no_two_subjects_have_one_name(desk):
    subjects = ["ann", "Ann", "ann ", "ann%20", "%61nn", "ann\r\nTrust-Caller: x", "\ud800", "\ufffd", "a#b"]
    names = set()

    for subject in subjects:
        await desk.bearing(sub=subject).send()
        names.add(name := desk.told("User"))
        assert (await desk.chained(user=name).send()).state == "completed"
        assert desk.told("User") == name

    assert len(names) == len(subjects)
    true = chain_of("front", to=desk.scene.did)
    link = jws.sign(identity("front").key, chain.LINK, true.links[0].claims | {"sub": ANN[:-3] + "%61nn"})
    reply = await carrying(desk.scene.caller("front").request(), replace(true, text=link), "front").send()
    assert (reply.refusal, "percent-encoded" in reply.error["message"]) == ("USER_INVALID", True)


async def test_the_first_entry_that_admits_a_token_says_whether_it_is_a_person(desk):
    people = desk.issuer.settings | {"users": True}
    await desk.change(callers={"jwt": [desk.issuer.settings | {"claims": {"gty": "client"}}, people]})

    await desk.bearing(gty="client", act={"sub": "x"}).send()
    assert (desk.told("Caller"), desk.told("User"), desk.told("Via")) == (desk.ann, None, None)
    await desk.chained(caller=desk.bearing(("proof",), gty="client")).send()
    assert desk.told("User") == ANN
    await desk.bearing().send()
    assert desk.told("User") == desk.ann


async def test_a_call_names_one_user(desk):
    grant, with_token = Wallet("ann").delegate(did("alice")), desk.bearing(("proof",))
    for request in (
        with_token.request(delegation=grant),
        desk.chained(delegation=grant),
        desk.chained(delegation=grant, signers=["alice"]),
        desk.chained(caller=with_token, signers=["alice"]),
    ):
        assert (await request.send()).refusal == "USER_INVALID"

    await desk.chained(caller=with_token, user=desk.ann).send()
    assert (desk.told("User"), desk.told("Via")) == (desk.ann, f"{did('front')}, {did('alice')}")
    await desk.chained(caller=with_token, user=desk.ann, signers=["bob", "alice"]).send()
    assert (desk.told("User"), desk.told("Via")) == (desk.ann, did("alice"))


async def test_only_the_first_signer_vouches_and_only_for_its_own_users(desk):
    await desk.change(users={"vouched_by": [{"did": did("front"), "users": ["*#ann"]}]})

    for signers, user, told in (
        (["front", "alice"], ANN, ANN),
        (["front", "alice"], BEN, None),
        (["bob", "front", "alice"], ANN, None),
    ):
        reply = await desk.chained(signers=signers, user=user).send()
        logged = await desk.scene.inbound.logged(request_id=reply.headers["X-Request-Id"])
        assert (desk.told("User"), logged.get("user"), bool(desk.told("Via"))) == (told, told, bool(told))
        assert (f"does not take the word of {did(signers[0])}" in logged.get("hint", "")) == (not told)


async def test_audit_mode_waives_the_rules_on_users_and_no_false_chain(desk):
    await desk.change(mode="audit", users={"required": True, "deny": [BEN]})
    forged = chain_of(identity("mallory", did("front")), "alice", to=desk.scene.did)

    for request, reason in (
        (desk.scene.caller().request(), "USER_REQUIRED"),
        (desk.chained(user=BEN), "USER_DENIED"),
    ):
        logged = await desk.scene.inbound.logged(request_id=(await request.send()).headers["X-Request-Id"])
        assert (logged["would_refuse"], desk.told("User")) == (reason, None)
    assert (await carrying(desk.scene.caller().request(), forged).send()).refusal == "USER_INVALID"
    unsigned = desk.scene.caller(
        sign=UNSIGNED, headers={"Trust-Chain": chain_of("front", to=desk.scene.did).text}
    )
    assert (await unsigned.send()).refusal == "USER_INVALID"


async def test_letter_case_matters_for_subjects_and_not_for_wallets(desk):
    wallet = Wallet("ann")
    await desk.change(users={"allow": ["*#ann", "*" + wallet.address[-8:].upper()]})

    assert (await desk.bearing().send()).state == "completed"
    assert (await desk.bearing(sub="Ann").send()).refusal == "USER_DENIED"
    assert (await desk.scene.caller().send(delegation=wallet.delegate(did("alice")))).state == "completed"
    other = Wallet("ben").delegate(did("alice"))
    assert (await desk.scene.caller().send(delegation=other)).refusal == "DELEGATION_INVALID"

    await desk.change(callers={"deny": [ANN]})
    assert (await desk.chained().send()).refusal == "CALLER_DENIED"


async def test_tasks_from_before_users_keep_their_owners(desk):
    await desk.change(callers={"jwt": {"users": False, "share_claims": []}})
    callers = [desk.bearing(), desk.scene.caller()]
    tasks = [(await caller.send()).task for caller in callers]

    await desk.change(callers={"jwt": {"users": True}})

    assert [
        (await caller.call("get", task)).task for caller, task in zip(callers, tasks, strict=True)
    ] == tasks


async def test_nobody_reaches_a_users_task_without_that_user(desk):
    await desk.change(callers={"allow_unsigned_task_access": True})
    hers, by_envelope = await desk.chained().send(), await desk.bearing(ENVELOPE).send()
    await desk.chained().send()
    page = await desk.chained("list", params={"pageSize": 1}).send()
    paging = {"params": {"pageSize": 1, "pageToken": page.result["nextPageToken"]}}

    for request in (
        resigned(desk.scene.caller().request("get", hers.task), sub=ANN),
        desk.chained("get", hers.task, signers=["alice"]),
        desk.bearing(("proof",)).request("get", hers.task),
        desk.scene.caller(sign=UNSIGNED).request("get", by_envelope.task),
    ):
        assert (await request.send()).refusal == "TASK_NOT_FOUND"
    assert (await desk.chained("list", user=BEN, **paging).send()).refusal == "MALFORMED_REQUEST"
    assert len((await desk.chained("list", **paging).send()).result["tasks"]) == 1
    assert (await desk.bearing(("proof",)).call("get", by_envelope.task)).task == by_envelope.task


async def test_a_did_web_is_looked_up_only_once_a_later_link_has_verified(stage, start, tls):
    def document(request):
        if (name := request.path.split("/")[1]) not in published:
            return web.Response(status=503)
        return web.json_response(dids.document(signers[name].did, signers[name].key.public, host.url))

    host, published = await start(Stub(document, tls=tls)), {"front", "middle"}
    names = ("front", "middle", "down", "unasked")
    signers = {name: identity(name, f"did:web:localhost%3A{host.port}:{name}") for name in names}
    network = {"allow": ["127.0.0.0/8"], "ca_file": str(tls.ca_file)}
    users = {"vouched_by": signers["front"].did}
    scene = await stage(hotels={"users": users}, inbound={"network": network}, outbound=False)

    async def refusal(*cast, lasts=600):
        made = chain_of(*(signers.get(each, each) for each in cast), "alice", to=scene.did, lasts=lasts)
        return (await carrying(scene.caller().request(), made).send()).refusal

    assert (await refusal("unasked", lasts=-5), host.seen) == ("USER_INVALID", [])
    assert await refusal("unasked", identity("mallory", signers["middle"].did)) == "USER_INVALID"
    assert await refusal("unasked", "down") == "DID_RESOLUTION_FAILED"
    assert await refusal(identity("mallory", "did:example:front")) == "USER_INVALID"
    assert await refusal("front", "middle") is None
    assert scene.agent.seen[0].headers["Trust-User"] == ANN
    assert [seen.path.split("/")[1] for seen in host.seen] == ["middle", "down", "front"]


async def test_claims_in_a_chain_have_the_same_cap(desk):
    made = chain_of("front", "alice", to=desk.scene.did, claims={"g": "é" * 1000})
    assert (await carrying(desk.scene.caller().request(), made).send()).refusal == "USER_INVALID"


async def test_interceptors_see_the_user_and_the_record_has_no_token(desk):
    await desk.change(interceptors=["tests.e2e.policy.test_users:repeat_user"])
    caller = desk.bearing(("proof",), groups=["a"])

    await caller.send()

    seen = json.loads(desk.scene.agent.seen[0].headers["X-Seen"])
    assert seen == [desk.ann, ["rooms"], {"groups": ["a"]}, [did("alice")]]
    assert json.loads(desk.told("User-Claims")) == {"groups": ["a"]}
    [receipt] = await desk.scene.inbound.receipts()
    assert (receipt["user"], receipt["via"], len(receipt["txn"])) == (desk.ann, [did("alice")], 32)
    signature = caller.headers["Authorization"].rpartition(".")[2]
    assert signature not in readable(receipt, desk.scene.inbound.logs)


def repeat_user(call):
    seen = json.dumps([call.user, call.user_scope, call.user_claims, call.via])
    call.user_claims["groups"].append("changed")
    return {"X-Seen": seen}


async def test_the_card_offers_only_what_brings_a_user(desk):
    async def ways():
        card = (await fetch(f"{desk.scene.url}/.well-known/agent-card.json")).json
        return [sorted(each.get("schemes", ())) for each in card["securityRequirements"]]

    key = {"keys": {"acme": "sha256:" + "0" * 64}}
    await desk.change(callers={"accept": ["proof", "jwt", "api_key"], "api_key": key})
    assert await ways() == [["trustProxyJwt"], ["trustProxyOidc"], ["trustProxyApiKey"], []]
    await desk.change(users={"required": True})
    assert await ways() == [["trustProxyJwt"], ["trustProxyOidc"], []]
    await desk.change(users={"vouched_by": []})
    assert await ways() == [["trustProxyJwt"], ["trustProxyOidc"]]
