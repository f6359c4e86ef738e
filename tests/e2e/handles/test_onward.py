"""What a peer learns of the user, and what becomes of a call with a bad handle or none."""

import time

import pytest
from aiohttp import web

from a2a_proxy.crypto import chain
from a2a_proxy.wire import handles, trust_metadata
from tests.e2e.handles.trip import PASSES, task
from tests.support import release
from tests.support.caller import Caller
from tests.support.exchange import fetch
from tests.support.names import did
from tests.support.ports import free_port
from tests.support.stub import Stub, wrap
from tests.support.wallet import Wallet


async def test_only_a_listed_peer_learns_the_user_and_every_peer_keeps_users_apart(plan):
    trip = await plan({"pass_user": [{"did": did("hotels"), "scopes": ["rooms", "admin"]}, "did:web:*"]})
    expires = int(time.time()) + 500
    ann = await trip.open_handle(scope="rooms pay", groups=["staff"], exp=expires, act={"sub": "app"})
    received = (await trip.front.receipts())[0]

    await trip.onward(ann).send()
    told, sent = trip.peer.seen[-1].headers, (await trip.front.receipts())[0]
    assert (told["Trust-User"], told["Trust-User-Scope"]) == (trip.name("ann"), "rooms")
    assert told["Trust-Via"] == ", ".join(sent["via"]) and sent["via"][1:] == [did("planner")]
    assert "staff" in told["Trust-User-Claims"] and "Trust-Context" not in told
    assert chain.parse(sent["user_chain"]).expires == expires
    assert (sent["user"], sent["parent"]) == (trip.name("ann"), received["request_id"])
    assert sent["txn"] == received["txn"] == (await trip.back.receipts())[0]["txn"]

    subs = [(await trip.last_proof())["sub"]]
    started = await trip.onward(ann, "cars").send("ask")
    assert not {"Trust-User", "Trust-Via"} & {*trip.peer.seen[-1].headers}
    assert not {"user", "via", "user_chain"} & (await trip.back.receipts())[0].keys()
    assert (await trip.last_proof())["sub"] not in subs
    for handle, refusal in {
        await trip.open_handle(): None,
        await trip.open_handle("ben"): "TASK_NOT_FOUND",
        None: "TASK_NOT_FOUND",
    }.items():
        assert (await trip.onward(handle, "cars").call("get", started.task)).refusal == refusal


async def test_the_log_says_why_a_peer_missed_the_user(plan):
    trip = await plan()
    await trip.back.reload({"agents": {"cars": {"users": {"required": True}}}})
    assert (await trip.onward(await trip.open_handle(), "cars").send()).refusal == "USER_REQUIRED"
    assert "targets.pass_user" in (await trip.front.logged(outcome="USER_REQUIRED"))["hint"]


async def test_a_token_with_odd_claims_is_carried(plan):
    trip = await plan()
    await trip.onward(await trip.open_handle("é #,", scope="rooms \ud800 é", exp=10**30)).send()
    told = trip.peer.seen[-1].headers
    assert (told["Trust-User"], told["Trust-User-Scope"]) == (trip.name("%C3%A9 #,"), "rooms")


async def test_a_bad_handle_is_never_taken_for_no_user(plan):
    trip = await plan(
        agents={"other": {"targets": PASSES}, "twin": {"targets": PASSES, "key_file": "planner.key"}}
    )
    ann, ben = await trip.open_handle(), await trip.open_handle("ben")

    for caller in (
        trip.onward(handles.new()),
        trip.onward(ann[:-1]),
        trip.onward(""),
        trip.onward("é" * 47),
        trip.onward(ann, name="other"),
        trip.onward(ann, name="twin"),
        trip.onward(baggage="trust-context="),
        trip.onward(ann, baggage=f"trust-context={ben}"),
        trip.onward(baggage=f"trust-context={ann},trust-context={ben}"),
    ):
        assert (await caller.send()).refusal == "USER_INVALID", caller.headers
    assert not trip.peer.seen

    for caller in (
        trip.onward(ann, baggage=f"trust-context={ann}"),
        trip.onward(baggage=f"a=b, trust-context = {ann} ;p=1"),
        trip.onward(Correlation_Context=f"trust-context={ann}"),
        trip.onward(ann, Trust_Chain="forged"),
    ):
        await caller.send()
        assert trip.peer.seen[-1].headers["Trust-User"] == trip.name("ann")
        assert ann not in str(trip.peer.seen[-1].headers)

    stale = {"baggage": f"trust-context={handles.new()}"}
    for route in ("/discover?capability=cars", f"/did/{did('cars')}/.well-known/agent-card.json"):
        assert (await fetch(trip.front.via("planner", route), headers=stale)).status == 200


async def test_no_user_and_a_wallet(plan):
    trip = await plan()
    await trip.stranger().send("ask")
    nobody, received = trip.handle, (await trip.front.receipts())[0]
    await trip.stranger().send("ask", delegation=(wallet := Wallet()).delegate(did("alice")))
    by_wallet = trip.handle

    await trip.onward(nobody).send()
    sent = (await trip.front.receipts())[0]
    assert (sent["parent"], sent["txn"], sent["via"]) == (received["call"], received["txn"], [did("planner")])
    await trip.onward(by_wallet).send()
    assert (await trip.front.receipts())[0]["user"] == wallet.address
    await trip.onward().send()
    assert (await trip.last_proof())["txn"] != sent["txn"]
    assert ["Trust-User" in seen.headers for seen in trip.peer.seen] == [False] * 3

    await trip.front.reload({"agents": {"planner": {"targets": {"require_user": True}}}})
    refusals = [(await trip.onward(each).send()).refusal for each in (None, nobody, by_wallet)]
    assert refusals == ["USER_REQUIRED", "USER_REQUIRED", None]


async def test_a_scope_is_kept_within_its_user(plan):
    trip = await plan()
    ann, ben, grant = (
        await trip.open_handle(),
        await trip.open_handle("ben"),
        Wallet().delegate(did("planner")),
    )

    asked = await trip.onward(ann, Trust_Scope="s").send("ask")
    others = [trip.onward(ben, Trust_Scope="s"), trip.onward(Trust_Scope="s"), trip.onward(ann)]
    for caller in others:
        assert (await caller.send()).context != asked.context
    assert (await trip.onward(await trip.open_handle(), Trust_Scope="s").send("done")).task == asked.task

    def manage(method, path, handle, **options):
        url = trip.front.via("planner", f"/scopes/s{path}")
        return fetch(url, method, headers={"Trust-Context": handle}, **options)

    async def delegates(handle):
        await trip.onward(handle, "cars", Trust_Scope="s").send()
        return "Trust-User" in trip.peer.seen[-1].headers

    assert (await manage("PUT", f"/delegations/{did('cars')}", ann, json=grant)).status == 204
    assert (await manage("DELETE", "", ben)).status == 204
    assert (await manage("DELETE", "", handles.new())).refusal == "USER_INVALID"
    assert [await delegates(each) for each in (ann, ben, None)] == [True, False, False]
    await manage("DELETE", "", ann)
    assert not await delegates(ann)


async def test_a_failover_decides_afresh_who_learns_the_user(plan, start):
    first, second = await start(Stub()), await start(Stub())
    more = [
        {"did": did(name), "url": peer.url, "capabilities": ["x"], "trust_score": score}
        for name, peer, score in (("first", first, 90), ("second", second, 50))
    ]
    trip = await plan({"pass_user": [did("first")]}, more=more)
    onward = trip.onward(await trip.open_handle(), "/capability/x")
    await onward.send()
    await first.stop()
    await onward.send()
    assert ["Trust-Chain" in peer.seen[-1].headers for peer in (first, second)] == [True, False]
    assert "user_chain" not in (await trip.front.receipts())[0]


async def test_the_longest_chain_stops_a_loop(plan, start):
    async def call_itself(request):
        replies.append(await trip.onward(request.headers["Trust-Context"], "planner").send())
        return replies[-1].json.get("result") or {"message": {"messageId": "m", "role": "ROLE_AGENT"}}

    replies, listen = [], f"127.0.0.1:{free_port()}"
    trip = await plan(
        {"pass_user": ["*"]},
        planner=await start(Stub(call_itself)),
        rules={"users": {"vouched_by": [did("planner")]}},
        more=[{"did": did("planner"), "url": f"http://{listen}/agents/planner"}],
        inbound={"listen": listen},
    )
    await trip.user().send()
    assert [reply.refusal for reply in replies] == ["USER_INVALID"] + [None] * chain.MAX_LINKS
    assert "loop" in replies[0].error["message"]


async def test_the_facts_in_metadata_do_not_go_on(plan, start):
    plain = await start(Stub())
    trip = await plan(rules={"users": {"in_metadata": True}}, more=[{"did": did("plain"), "url": plain.url}])
    handle = await trip.open_handle()
    metadata = trip.planner.seen[-1].json["params"]["message"]["metadata"]
    assert metadata[trust_metadata.KEY]["context"] == handle

    await trip.onward(handle, "plain").send(metadata=metadata | {"kept": 1})
    sent = plain.seen[-1].json["params"]["message"]["metadata"]
    assert sent["kept"] == 1 and trust_metadata.KEY not in sent


async def test_no_header_gives_the_handle_to_the_caller(plan, start):
    async def echo(request):
        handle = request.headers["Trust-Context"]
        headers = {"baggage": request.headers["baggage"], "Trust-Context": handle, "X-Debug": f"<{handle}>"}
        return web.json_response(await wrap(request, task("WORKING")), headers=headers)

    trip = await plan(planner=await start(Stub(echo)))
    reply = await trip.user().send(headers={"baggage": "a=b"})
    assert reply.headers["baggage"] == "a=b" and trip.handle not in str(reply.headers)


async def test_no_header_gives_the_handle_to_a_peer(plan):
    """Some propagators write baggage into a header of their own, as AWS X-Ray's and Brave's do."""
    trip = await plan()
    ann = await trip.open_handle()
    headers = {"X-Amzn-Trace-Id": f"Root=1-5;trust-context={ann}", "baggage-trust-context": ann}
    await trip.onward(ann, baggage=f"a=b,renamed={ann}", **headers).send()
    told = trip.peer.seen[-1].headers
    assert ann not in str(told) and told["Trust-User"] == trip.name("ann")
    assert told["X-Amzn-Trace-Id"].startswith("Root=1-5;") and told["baggage"].startswith("a=b,")


async def test_a_released_config_gets_no_handle(plan):
    trip = await plan({})
    await Caller("alice", trip.front.url("planner"), did("planner")).send(
        headers={"baggage": "a=%20b , c=d;e"}
    )
    assert trip.planner.seen[-1].headers.getall("baggage") == ["a=%20b , c=d;e"]
    assert "Trust-Context" not in trip.planner.seen[-1].headers
    assert (await trip.onward("anything").send()).state == "completed"
    assert not {"txn", "sub", "chain"} & (await trip.last_proof()).keys()


@pytest.mark.skipif(not release.is_available(), reason="the release is in git's history")
async def test_a_released_peer_ignores_the_chain_and_keeps_users_apart(plan, tmp_path):
    trip = await plan(peers_run=release.unpack(tmp_path / "release"))
    ann, ben = await trip.open_handle(), await trip.open_handle("ben")

    asked = await trip.onward(ann).send("ask")
    assert asked.info["responseVerified"] and "chain" in await trip.last_proof()
    assert not {"Trust-User", "Trust-Chain"} & {*trip.peer.seen[-1].headers}
    assert (await trip.onward(ben).call("get", asked.task)).refusal == "TASK_NOT_FOUND"
    assert (
        await trip.onward(await trip.open_handle()).call("send", asked.task, text="done")
    ).state == "completed"
