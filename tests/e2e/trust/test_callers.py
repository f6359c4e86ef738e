"""Each `callers` rule at a live proxy. alice has a score of 90, bob 40, and carol is not registered."""

import pytest
from aiohttp import web

from tests.support.caller import BOTH, ENVELOPE, PROOF, UNSIGNED, Caller
from tests.support.names import HTTP_PAIRS, did
from tests.support.stub import MESSAGE, Stub
from tests.support.wallet import Wallet

LOW, DENIED, REQUIRED = "TRUST_SCORE_BELOW_THRESHOLD", "CALLER_DENIED", "SIGNATURE_REQUIRED"
OPEN = {"accept": ["proof", "anonymous"]}

# The refusals of alice, bob, carol, and an unsigned caller.
RULES = [
    ({}, (None, None, None, REQUIRED)),
    (OPEN, (None, None, None, None)),
    ({"min_trust": 40}, (None, None, LOW, REQUIRED)),
    ({"min_trust": 41}, (None, LOW, LOW, REQUIRED)),
    (OPEN | {"min_trust": 1}, (None, None, LOW, LOW)),
    (OPEN | {"require_registered": True}, (None, None, DENIED, DENIED)),
    (OPEN | {"allow": [did("alice")]}, (None, DENIED, DENIED, DENIED)),
    ({"allow": ["did:web:*"]}, (DENIED, DENIED, DENIED, REQUIRED)),
    (
        {"allow": [did("alice"), did("bob")], "deny": [did("bob")[:-4] + "*"]},
        (None, DENIED, DENIED, REQUIRED),
    ),
    (OPEN | {"require_delegation": True}, ("DELEGATION_REQUIRED",) * 4),
]


@pytest.mark.parametrize(("callers", "expected"), RULES, ids=lambda value: str(value)[:60])
async def test_who_may_call(stage, callers, expected):
    scene = await stage(hotels={"callers": callers}, outbound=False)
    cast = [*map(scene.caller, ("alice", "bob", "carol")), scene.caller(sign=UNSIGNED)]

    replies = [await caller.send() for caller in cast]

    assert tuple(reply.refusal for reply in replies) == expected
    assert [reply.status for reply in replies] == [{None: 200, REQUIRED: 401}.get(r, 403) for r in expected]
    assert len(scene.agent.seen) == expected.count(None)


@pytest.mark.parametrize(
    ("accept", "expected"), [("proof", [None, None, REQUIRED]), ("aletheia", [REQUIRED, None, None])]
)
async def test_only_an_accepted_signature_counts(stage, accept, expected):
    scene = await stage(hotels={"callers": {"accept": [accept]}}, outbound=False)

    assert [(await scene.caller(sign=sign).send()).refusal for sign in (PROOF, BOTH, ENVELOPE)] == expected
    assert {seen.headers["Trust-Method"] for seen in scene.agent.seen} == {accept}


async def test_a_caller_that_is_not_active_loses_its_tasks_too(stage):
    scene = await stage(outbound=False)
    task = (await scene.caller().send()).task

    for status in ("inactive", "suspended", "pending"):
        scene.registry["alice"]["status"] = status
        await scene.inbound.reload()
        replies = await scene.caller().send(), await scene.caller().call("get", task)
        assert [(reply.status, reply.refusal) for reply in replies] == [(403, "AGENT_NOT_ACTIVE")] * 2
    assert len(scene.agent.seen) == 1


async def test_a_delegation_is_required_of_messages_alone(stage):
    alice = (await stage(hotels={"callers": {"require_delegation": True}}, outbound=False)).caller()

    sent = await alice.send(delegation=Wallet().delegate(alice.did))

    assert (await alice.call("get", sent.task)).state == "completed"
    assert (await alice.stream()).refusal == "DELEGATION_REQUIRED"


async def test_max_message_age(stage):
    alice = (await stage(hotels={"callers": {"max_message_age": "2h"}}, outbound=False)).caller(sign=ENVELOPE)

    for alice.clock_error, reason in ((-7000, None), (-7201, "SIGNATURE_EXPIRED")):
        assert (await alice.send()).refusal == reason


async def test_a_refusal_has_the_form_of_its_call_and_is_signed(stage):
    scene = await stage(hotels={"callers": {"min_trust": 50}})

    for version, binding in HTTP_PAIRS:
        for operation in ("send", "stream"):
            reply = await scene.local("bob", version, binding).call(operation)
            details = reply.error["data" if binding == "JSONRPC" else "details"]
            assert (reply.status, reply.phrase, reply.refusal, details[0]["reason"]) == (403, LOW, LOW, LOW)
            assert reply.error["code"] == (-32000 if binding == "JSONRPC" else 403)
            assert reply.error["message"].startswith(LOW) and reply.info["responseVerified"]
    with pytest.raises(Exception, match=LOW):
        await (await scene.client("bob")).send("hello")


async def test_one_proxy_keeps_its_agents_apart(run_proxy, agent):
    """Both names stand for one server, so only the proxy can tell their tasks apart."""
    agents = {"hotels": {"url": agent.url}, "cars": {"url": agent.url, "callers": {"deny": [did("bob")]}}}
    proxy = await run_proxy({"agents": agents})

    def to(name, caller="alice", audience=None, **options):
        return Caller(caller, proxy.url(name), did(audience or name), **options)

    task = (await to("hotels").send()).task
    unaddressed = to("hotels", sign=ENVELOPE).request()
    await unaddressed.send()
    unaddressed.url = proxy.url("cars")

    assert [(await to(name, "bob").send()).refusal for name in agents] == [None, DENIED]
    assert (await to("cars", audience="hotels").send()).refusal == "WRONG_AUDIENCE"
    assert (await to("cars").call("get", task)).refusal == "TASK_NOT_FOUND"
    assert (await unaddressed.send()).refusal == "REPLAYED"


async def test_an_agent_cannot_write_the_callers_trust_headers(stage, start):
    spoofed = dict.fromkeys(
        ("Trust-Refusal", "Trust-Info", "Trust-Proof", "Trust_Info", "Trust-X"), "REPLAYED"
    )
    agent = await start(Stub(lambda _: web.json_response({"result": MESSAGE}, headers=spoofed)))
    scene = await stage(agent=agent)

    for caller, expected in ((scene.caller(), "Trust-Proof"), (scene.local(), "Trust-Info")):
        headers = (await caller.send()).headers
        assert [name for name in headers if name.startswith("Trust")] == [expected]
        assert headers[expected] != "REPLAYED"


async def test_a_replay_is_refused_after_a_restart(stage, each_store):
    scene = await stage(store=each_store, outbound=False)
    requests = [scene.caller(sign=sign).request() for sign in (PROOF, ENVELOPE)]
    task, _ = [(await request.send()).task for request in requests]

    await scene.inbound.stop()
    await scene.inbound.start()

    assert [(await request.send()).refusal for request in requests] == ["REPLAYED"] * 2
    assert (await scene.caller().call("get", task)).state == "completed"
