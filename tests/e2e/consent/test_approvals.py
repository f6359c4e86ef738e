"""The approval of one call: who gives it, what it is bound to, and that it is used once."""

import asyncio
import json
import time
from uuid import uuid4

import pytest

from a2a_proxy.consent import requests
from a2a_proxy.plugins import Refuse
from a2a_proxy.server.consent import overview
from tests.e2e.consent.login import LoginIssuer
from tests.e2e.matrix.block_rules import without_waits
from tests.e2e.policy import hooks
from tests.e2e.policy.chains import carrying, chain_of
from tests.support.caller import BOTH, UNSIGNED
from tests.support.leaks import readable
from tests.support.names import did
from tests.support.visitor import FLOW, Visitor, link_in
from tests.support.wallet import Wallet

BIG = [{"text": "pay it back"}, {"data": {"amount": 600}}]


async def test_twenty_retries_over_two_replicas_reach_the_agent_once(open_hotel, start, redis_url):
    hotel = await open_hotel(store=redis_url)
    other, ann = await start(hotel.proxy.replica()), Visitor()
    asked = await hotel.caller(sign=BOTH).send("refund 100")
    flow = asked.result["metadata"][FLOW]
    assert (asked.status, asked.refusal, flow["type"]) == (
        200,
        "APPROVAL_REQUIRED",
        "urn:a2a:flow:confirmation",
    )
    await ann.open(flow["payload"]["url"])
    assert "A refund" in ann.text and "refund 100" in ann.text
    await ann.answer(link_in(asked))

    changed = await hotel.caller(sign=BOTH).send("refund 900")
    assert changed.refusal == "APPROVAL_REQUIRED" and link_in(changed) != link_in(asked)
    callers = [hotel.caller(proxy=proxy, sign=BOTH) for proxy in (hotel.proxy, other)] * 10
    replies = await asyncio.gather(*(each.send("refund 100") for each in callers))

    assert len(hotel.agent.seen) == 1
    assert sorted(str(each.refusal) for each in replies) == ["APPROVAL_REQUIRED"] * 19 + ["None"]
    assert len({link_in(each).rpartition("/")[2] for each in replies if each.refusal}) == 1
    [receipt] = [each for each in await hotel.proxy.receipts() if "approved_by" in each]
    assert (receipt["rule"], receipt["approved_by"]) == ("refund", hotel.issuer.user("ann"))


async def test_all_that_the_agent_could_act_on_is_bound(open_hotel):
    settings = {
        "callers": {"isolate_tasks": False},
        "webhooks": {"allow": ["*.example.com"]},
        "skills": {"ask": {}},
    }
    hotel = await open_hotel(settings)
    file = {"raw": "AAAA", "filename": "a.pdf"}
    usual = {
        "parts": [{"text": "refund"}, {"data": {"to": "me"}}, file],
        "metadata": {"note": 1},
        "context": "c1",
        "webhook": "https://a.example.com/",
    }
    await Visitor().answer(link_in(await hotel.caller().send(**usual)))

    def with_token(body):
        body["params"]["configuration"]["taskPushNotificationConfig"]["token"] = "other"

    changes = [
        {"parts": [{"text": "refund "}, *usual["parts"][1:]]},
        {"parts": [{"text": "refund", "metadata": {"a": 1}}, *usual["parts"][1:]]},
        {"parts": [{"text": "refund"}, {"data": {"to": "mE"}}, file]},
        {"parts": [*usual["parts"][:2], file | {"raw": "AAAB"}]},
        {"parts": usual["parts"][::-1]},
        {"metadata": {"note": 2}},
        {"params": {"metadata": {"a": 1}}},
        {"context": "c2"},
        {"task": "t1"},
        {"referenceTaskIds": ["t1"]},
        {"skill": "ask"},
        {"webhook": "https://b.example.com/"},
        {"edit": with_token},
        {"edit": lambda body: body["params"]["configuration"].update(acceptedOutputModes=["pay me"])},
    ]
    replies = [await hotel.caller().send(**usual | change) for change in changes]
    replies += [await each.send(**usual) for each in (hotel.caller("bob"), hotel.caller(user="ben"))]

    assert [each.refusal for each in replies] == ["APPROVAL_REQUIRED"] * len(replies)
    assert (await hotel.caller(binding="HTTP+JSON").send(**usual)).refusal is None


async def test_an_approver_finds_it_in_a_list_and_the_calls_own_user_may_not_approve(hotel):
    mia, max_, ben = Visitor("manager-mia"), Visitor("manager-max"), Visitor("ben")
    caller = hotel.caller(user="manager-mia")
    link = link_in(await caller.send(parts=BIG))

    for person, cause in ((mia, "somebody else must approve"), (ben, "for somebody else")):
        assert await person.open(link) == 403 and cause in person.text and "600" not in person.text
        assert await person.post(link, choice="approve") == 403
        await person.open(hotel.home)
        assert "no open requests" in person.text

    await max_.open(hotel.home + "login/hotels")
    assert link.partition("/trust/")[2] in max_.html and hotel.issuer.user("manager-mia") in max_.text
    assert 'pay it back { "amount": 600 }' in max_.text
    await max_.answer(link)
    assert await max_.post(link, choice="decline") == 409
    await max_.open(hotel.home)
    assert "no open requests" in max_.text

    assert (await caller.send(parts=BIG)).refusal is None
    assert await hotel.proxy.logged(rule="big", status=200, approved_by=hotel.issuer.user("manager-max"))


async def test_a_blocked_approver_approves_nothing(hotel):
    caller, approver = hotel.caller(), Visitor("manager-max")
    await approver.answer(link_in(await caller.send(parts=BIG)))
    with without_waits():
        await hotel.proxy.admin("/api/blocks", "POST", json={"who": hotel.issuer.user("manager-max")})
    await hotel.proxy.logged(event="blocks loaded")

    asked = await caller.send(parts=BIG)  # The approval from before the block no longer counts.
    assert asked.refusal == "APPROVAL_REQUIRED"
    assert await approver.answer(link_in(asked)) == 403 and "blocked" in approver.text
    assert (await caller.send(parts=BIG)).refusal == "APPROVAL_REQUIRED"


async def test_a_caller_whose_token_is_no_users_cannot_approve_its_own_call(hotel):
    await hotel.change(callers={"jwt": {"users": False}})
    link = link_in(await hotel.caller(user="manager-mia", sign=UNSIGNED).send(parts=BIG))

    assert await Visitor("manager-mia").open(link) == 403


async def test_an_approval_stops_counting_when_its_approver_does(hotel):
    await Visitor("manager-max").answer(link_in(await hotel.caller().send(parts=BIG)))
    await hotel.change(users={"deny": [hotel.issuer.user("manager-max")]})

    assert (await hotel.caller().send(parts=BIG)).refusal == "APPROVAL_REQUIRED"


async def test_a_declined_call_is_refused_and_requests_and_approvals_expire(hotel, monkeypatch):
    caller, ann = hotel.caller(), Visitor()
    links = [link_in(await caller.send(f"refund {n}")) for n in range(3)]
    await ann.answer(links[0], "decline")
    await ann.answer(links[1])
    declined = await caller.send("refund 0")
    assert declined.refusal == "RULE_DENIED" and "declined" in declined.error["message"]

    class Later:
        time = staticmethod(lambda: time.time() + 3602)

    monkeypatch.setattr(requests, "time", Later)
    assert [await ann.open(link) for link in links] == [404] * 3
    assert [(await caller.send(f"refund {n}")).refusal for n in range(3)] == ["APPROVAL_REQUIRED"] * 3


async def test_an_approval_survives_a_call_that_reached_no_agent_or_was_refused(open_hotel):
    hotel, ann = await open_hotel(), Visitor()
    caller = hotel.caller()
    await ann.answer(link_in(await caller.send(skill="book")), limit="25")
    await ann.answer(link_in(await caller.send("refund", skill="book")))

    await hotel.agent.stop()
    assert (await caller.send("refund", skill="book")).refusal == "AGENT_UNREACHABLE"
    await hotel.agent.start()
    assert (await caller.send(skill="book")).refusal is None
    spent = await caller.send("refund", skill="book")
    assert spent.refusal == "SPEND_LIMIT_EXCEEDED"
    await ann.answer(link_in(spent), limit="25")

    assert (await caller.send("refund", skill="book")).refusal is None


async def test_a_wallet_approves_its_own_call_after_signing_in(hotel):
    person, caller = Visitor(wallet=Wallet()), hotel.caller("alice", None)
    refused = await caller.send("refund")
    assert refused.refusal == "RULE_DENIED" and "the call has none" in refused.error["message"]

    link = link_in(await caller.send("refund it", delegation=person.wallet.delegate(did("alice"))))
    assert (
        await person.open(link) == 200
        and "Sign in with a wallet" in person.text
        and "refund it" not in person.text
    )
    await person.sign_in_with_wallet(hotel.home)
    await person.answer(link)

    assert (await caller.send("refund it", delegation=person.wallet.delegate(did("alice")))).refusal is None


async def test_waiting_requests_are_capped_for_each_caller(open_hotel, each_store, monkeypatch):
    hotel = await open_hotel(store=each_store, limits={"pending": 2})
    replies = [await hotel.caller().send(f"refund {n}") for n in (1, 2, 3, 1)]
    assert [each.status for each in replies] == [200, 200, 429, 200]
    assert "limits.pending" in replies[2].error["message"]

    await Visitor().answer(link_in(replies[0]), "decline")
    assert (await hotel.caller().send("refund 3")).status == 200

    flood = [await hotel.caller("bob", uuid4().hex).send(parts=BIG) for _ in range(11)]
    assert [each.status for each in flood] == [200] * 10 + [429]
    assert (await hotel.caller("carol").send(parts=BIG)).status == 200

    monkeypatch.setattr(overview, "PAGE_SIZE", 10)
    await (max_ := Visitor("manager-max")).open(hotel.home + "login/hotels")
    assert max_.html.count("<article>") == 10 and "?skip=10" in max_.html
    await max_.open(hotel.home + "?skip=10")
    assert max_.html.count("<article>") == 1


async def test_a_message_is_neither_logged_nor_stored_in_the_clear(hotel):
    await Visitor().open(link_in(await hotel.caller().send("refund to DE44500105175407324931")))

    stored = b"".join(file.read_bytes() for file in hotel.proxy.directory.glob("*.db*"))
    assert b"request" in stored and b"DE44500105175407324931" not in stored
    assert all(each not in readable(hotel.proxy.logs) for each in ("DE44500105175407324931", "/trust/"))


async def test_a_message_too_long_to_show_is_refused(hotel):
    reply = await hotel.caller().send("refund" + "x" * 70_000)
    assert reply.refusal == "TOO_LARGE" and "an approver is shown at most" in reply.error["message"]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("</pre><script>alert(1)</script>", "&lt;/pre&gt;&lt;script&gt;alert(1)&lt;/script&gt;"),
        ("{{ 7 * 7 }}", "{{ 7 * 7 }}"),
        ("pay \u202e005\u200b\U000e0041\x00\r.", "pay ⟦U+202E⟧005⟦U+200B⟧⟦U+E0041⟧⟦U+0000⟧⟦U+000D⟧."),
        (
            "a\u200d é\u200c\u200d\u200c \u2764\ufe0f\u200d",
            "a⟦U+200D⟧ é\u200c\u200d⟦U+200C⟧ \u2764\ufe0f\u200d",
        ),
        ("\ud800 Zoë 東京", "⟦U+D800⟧ Zoë 東京"),
    ],
)
async def test_a_callers_text_stays_text_and_hides_nothing(hotel, written, shown):
    ann = Visitor()
    await ann.open(link_in(await hotel.caller().send(f"refund {written}")))
    assert f"refund {shown}</pre>" in ann.html


async def test_a_right_to_left_letter_does_not_reverse_the_numbers_after_it(hotel):
    ann = Visitor()
    await ann.open(link_in(await hotel.caller().send("refund \u05f3 1111 2222")))
    assert "\u05f3 \u20661111 2222\u2069</pre>" in ann.html


async def test_an_actor_of_the_token_and_the_user_of_an_unbelieved_chain_may_not_approve(hotel):
    acting = hotel.caller()
    acting.headers = hotel.issuer.bearer("ann", act={"sub": "manager-mia"})
    chain = chain_of("alice", to=did("hotels"), user=hotel.issuer.user("manager-mia"))

    for request in (acting.request(parts=BIG), carrying(hotel.caller(user=None).request(parts=BIG), chain)):
        link = link_in(await request.send())
        assert [await Visitor(name).open(link) for name in ("manager-mia", "manager-max")] == [403, 200]


async def test_the_empty_parameters_of_an_extensions_method_are_shown_and_bound(open_hotel):
    rule = {"when": 'operation == "account/update"', "then": "approve"}
    hotel = await open_hotel(
        {"rules": [rule], "extension_methods": ["account/*"], "callers": {"isolate_tasks": False}}
    )

    def update(**params):
        call = {"jsonrpc": "2.0", "id": uuid4().hex, "method": "account/update", "params": params}
        return hotel.caller().raw(json.dumps(call).encode()).send()

    await (ann := Visitor()).open(link := link_in(await update(limit=None)))
    assert '"limit": null' in ann.text
    await ann.answer(link)

    assert (await update(limit=None, owner="")).refusal == "APPROVAL_REQUIRED"
    assert (await update(limit=None)).refusal is None


async def test_an_approval_is_given_back_though_a_retry_asked_again_meanwhile(
    open_hotel, each_store, monkeypatch
):
    hotel, ann = (
        await open_hotel({"interceptors": f"{hooks.__name__}:run_first"}, store=each_store),
        Visitor(),
    )
    await ann.answer(link_in(await hotel.caller().send("refund")))

    async def refuse_after_a_retry(call):
        assert (await hotel.caller().send("refund")).refusal == "APPROVAL_REQUIRED"
        raise Refuse("not now")

    monkeypatch.setattr(hooks, "first", refuse_after_a_retry)
    assert "not now" in (await hotel.caller().send("refund")).error["message"]
    hooks.first = None

    assert [(await hotel.caller().send("refund")).refusal for _ in range(2)] == [None, "APPROVAL_REQUIRED"]


@pytest.mark.parametrize("operation", ["send", "stream"])
async def test_a_scope_keeps_its_task_while_a_later_turn_waits_for_approval(stage, start, operation):
    issuer = await start(LoginIssuer())
    rule = {"when": 'message.text == "done"', "then": "approve", "approvers": [issuer.user("mia")]}
    scene = await stage(hotels={"users": {"login": issuer.login}, "rules": [rule]})
    caller = scene.local(headers={"Trust-Scope": "trip"})
    task = (await caller.send("ask")).task

    await Visitor("mia").answer(link_in(await caller.call(operation, text="done")))

    done = await caller.call(operation, text="done")
    assert (done.task, done.state) == (task, "completed")


async def test_a_gateway_asks_nobody_about_a_call_that_its_targets_refuse(hotel):
    gate = {
        "gateway": True,
        "users": {"wallets": True},
        "targets": {"rules": {"when": "true", "then": "deny"}},
    }
    gate["rules"] = {"when": "true", "then": "approve", "approvers": ["0x1*"]}
    hotel.proxy.registry = [{"did": did("peer"), "url": hotel.agent.url}]
    await hotel.proxy.reload({"agents": {"gate": gate}})
    caller = hotel.caller(user=None)
    caller.url, caller.audience = f"{hotel.proxy.url('gate')}/did/{did('peer')}", did("gate")

    assert (await caller.send()).refusal == "RULE_DENIED"
