"""A grant from the consent page: how it is given, what it is bound to, and how it ends."""

import asyncio
import json
from urllib.parse import quote

from a2a_proxy.crypto import delegation
from a2a_proxy.pipeline.inbound import asking
from tests.e2e.policy.chains import carrying, chain_of
from tests.support.caller import UNSIGNED
from tests.support.names import did
from tests.support.visitor import FLOW, Visitor, link_in
from tests.support.wallet import Wallet


async def test_asked_approved_spent_and_revoked(open_hotel, each_store):
    hotel, ann = await open_hotel(store=each_store), Visitor()
    caller = hotel.caller()

    asked = await caller.send(skill="book")
    link, flow = link_in(asked), asked.result["metadata"][FLOW]
    assert (asked.refusal, flow["type"], flow["payload"]["url"]) == (
        "DELEGATION_REQUIRED",
        "urn:a2a:flow:delegation",
        link,
    )
    assert link_in(await caller.send("in other words", skill="book")) == link
    await ann.open(link)
    assert all(fact in ann.text for fact in ("planner", did("alice"), "hotels", "booking", "25.00 USD"))

    assert await ann.answer(link, limit="50", duration="1 hour") == 200 and "Approved" in ann.text
    assert "0.00 of 50.00 USD" in ann.text
    replies = [await caller.send(skill="book") for _ in range(3)]
    assert [each.refusal for each in replies] == [None, None, "SPEND_LIMIT_EXCEEDED"]
    assert link_in(replies[2]) != link and await ann.open(link) == 404
    told = {(seen.headers["Trust-User"], seen.headers["Trust-User-Scope"]) for seen in hotel.agent.seen}
    assert told == {(hotel.issuer.user("ann"), "rooms booking")}
    paid = [each for each in await hotel.proxy.receipts() if each.get("charged")]
    assert [(each["user"], each["charged"]) for each in paid] == [(hotel.issuer.user("ann"), "25.00 USD")] * 2
    await ann.open(hotel.home)
    assert "50.00 of 50.00 USD" in ann.text

    await ann.open(link_in(replies[2]))
    assert "Too little is left" in str(replies[2].body) and "You have spent 50.00 of 50.00 USD" in ann.text
    await ann.answer(link_in(replies[2]), limit="100")
    assert (await caller.send(skill="book")).refusal is None
    assert await ann.revoke(hotel.home) == 200 and "no active grants" in ann.text
    assert (await caller.send(skill="book")).refusal == "DELEGATION_REQUIRED"
    actions = [line["action"] for line in hotel.proxy.logs if line["event"] == "consent"]
    assert actions == ["signed in", "approved", "approved", "revoked"]
    [change] = await hotel.proxy.receipts(outcome="changed", user=hotel.issuer.user("ann"))
    assert (change["operation"], change["changed_by"]) == ("revoke", "consent page")


async def test_a_grant_is_bound_to_its_user_caller_via_agent_and_scope(open_hotel):
    hotel = await open_hotel({"users": {"vouched_by": [did("front"), did("other")]}})
    await hotel.proxy.reload(
        {"agents": {"twin": hotel.proxy.config["agents"]["hotels"] | {"key_file": "hotels.key"}}}
    )

    async def book(*signers, user="ann", skill="book", agent="hotels"):
        caller = hotel.caller(signers[-1], None)
        caller.url = hotel.proxy.url(agent)
        chain = chain_of(*signers, to=did("hotels"), user=hotel.issuer.user(user))
        return await carrying(caller.request(skill=skill), chain, signers[-1]).send()

    ann = Visitor()
    await ann.open(link := link_in(await book("front", "alice")))
    assert f"Through {did('front')}" in ann.text
    await ann.answer(link, limit="1000")

    others = [
        await book("front", "alice", user="ben"),
        await book("front", "bob"),
        await book("other", "alice"),
        await book("front", "other", "alice"),
        await book("front", "alice", agent="twin"),
        await book("front", "alice", skill="profile"),
        await hotel.caller("alice", "ann").send(skill="book"),
        await hotel.caller("alice", None).send(skill="book"),
    ]
    assert {each.refusal for each in others} == {"DELEGATION_REQUIRED"}
    assert (await book("front", "alice")).refusal is None


async def test_a_user_who_calls_with_only_a_token_gives_a_grant_that_has_no_price(hotel):
    app, ann = hotel.caller(sign=UNSIGNED), Visitor()
    link = link_in(await app.send(skill="profile"))

    await ann.answer(link, "decline")
    again = link_in(await app.send(skill="profile"))
    assert "Declined" in ann.text and again != link

    await ann.open(again)
    assert "an app that you signed in to" in ann.text and 'name="limit"' not in ann.html
    await ann.answer(again)
    assert (await app.send(skill="profile")).refusal is None


async def test_concurrent_calls_over_two_replicas_stay_within_the_limit(open_hotel, start, redis_url):
    hotel = await open_hotel(store=redis_url)
    other = await start(hotel.proxy.replica())
    await Visitor().answer(link_in(await hotel.caller(proxy=other).send(skill="book")), limit="99.99")

    callers = [hotel.caller(proxy=proxy) for proxy in (hotel.proxy, other)] * 6
    replies = await asyncio.gather(*(each.send(skill="book") for each in callers))

    assert len(hotel.agent.seen) == 3
    assert len({link_in(each).rpartition("/")[2] for each in replies if each.refusal}) == 1


async def test_a_limit_or_time_that_cannot_be_used_changes_nothing(hotel):
    link, ann = link_in(await hotel.caller().send(skill="book")), Visitor()
    bad = [{"limit": text} for text in ("", "24.99", "-50", "1e9", "NaN", "50,00", "9" * 30, "\u0665\u0660")]

    for fields in (*bad, {"limit": "50", "duration": "100 years"}, {"limit": "50", "choice": "maybe"}):
        assert await ann.answer(link, **fields) == 400, fields
    assert link_in(await hotel.caller().send(skill="book")) == link
    assert await ann.answer(link, limit=" 25 ") == 200


async def test_the_operator_looks_a_grant_up_and_revokes_it_or_all_of_a_users(hotel):
    caller, ann, user = hotel.caller(), Visitor(), hotel.issuer.user("ann")
    await ann.answer(link_in(await caller.send(skill="book")), limit="100")
    await caller.send(skill="book")
    grant = (await hotel.proxy.logged(event="consent", action="approved"))["grant"]
    assert (await hotel.proxy.admin(f"/api/grants/{quote(user, safe='')}/{grant}")).json["spent"] == {
        "USD": "25.00"
    }

    await hotel.proxy.admin("/api/revocations", "POST", json={"user": user, "nonce": grant})
    refused = await caller.send(skill="book")
    assert refused.refusal == "DELEGATION_REVOKED"

    await hotel.proxy.admin("/api/revocations", "POST", json={"user": user})
    assert await ann.answer(link_in(refused), limit="100") == 403 and "revoked all" in ann.text
    assert "revoked all" in (await caller.send(skill="book")).error["message"]
    assert len(hotel.agent.seen) == 1


async def test_a_user_of_another_issuer_gets_no_link(open_hotel):
    hotel = await open_hotel({"users": {"vouched_by": [did("alice")]}})
    request = hotel.caller("alice", None).request(skill="book")

    reply = await carrying(request, chain_of("alice", to=did("hotels"))).send()

    assert reply.refusal == "DELEGATION_REQUIRED" and "url" not in reply.result["metadata"][FLOW]["payload"]


async def test_a_wallet_signs_the_released_grant_and_signs_in_to_revoke_it(hotel):
    caller, person = hotel.caller("alice", None), Visitor(wallet=Wallet())
    await person.open(link := link_in(await caller.send(skill="book")))

    fields = await person.signed(link, choice="approve", limit="50.00")
    envelope = {
        "delegation": json.loads(person.asked["params"][1])["message"],
        "signature": fields["signature"],
    }
    grant = delegation.recover(*delegation.read(envelope, did("alice"), 0))
    assert (grant.user, grant.scope, str(grant.limit)) == (person.wallet.address, "booking", "50.00 USD")

    for changed in ({"limit": "5000"}, {"duration": "30 days"}, {"address": Wallet("ben").address}):
        assert await person.post(link, **fields | changed) == 403
    assert await person.post(link, **fields | {"at": 1}) == 400
    assert await person.post(link, **fields) == 200 and "Sign out" not in person.html

    # The page's copy and an attached one are the same grant, with one total.
    assert (await caller.send(skill="book")).refusal is None
    assert (await caller.send(skill="book", delegation=envelope)).refusal is None
    assert (await caller.send(skill="book")).refusal == "SPEND_LIMIT_EXCEEDED"
    assert hotel.agent.seen[0].headers["Trust-User"] == person.wallet.address
    caller.sub = "another-session"
    assert (await caller.send(skill="book")).refusal == "DELEGATION_REQUIRED"

    assert await person.sign_in_with_wallet(hotel.home) == 200 and "50.00 of 50.00 USD" in person.text
    await person.revoke(hotel.home)
    assert (await caller.send(skill="book", delegation=envelope)).refusal == "DELEGATION_REVOKED"


async def test_a_wallet_must_count_and_cannot_give_a_signed_in_users_grant(open_hotel):
    hotel, person = await open_hotel({"users": {"deny": ["0x*"]}}), Visitor(wallet=Wallet())
    await person.sign_in_with_wallet(hotel.home)
    token, fields = person.token, {"choice": "approve", "limit": "50", "address": person.wallet.address}

    for user, cause in ((None, "does not count"), ("ann", "not yours")):
        link = link_in(await hotel.caller("alice", user).send(skill="book"))
        assert await person.post(link, token=token, **fields) == 403 and cause in person.page.json["problem"]


async def test_a_wallets_grant_meets_users_required_and_never_pays_for_a_chains_user(open_hotel):
    hotel, person = await open_hotel({"users": {"required": True}}), Visitor(wallet=Wallet())
    caller = hotel.caller("alice", None)
    assert (await caller.send(skill="search")).refusal == "USER_REQUIRED"
    await person.open(link := link_in(await caller.send(skill="book")))
    await person.post(link, **await person.signed(link, choice="approve", limit="50"))
    assert (await caller.send(skill="book")).refusal is None

    await hotel.change(users={"required": False})
    for_ann = carrying(caller.request(skill="book"), chain_of("alice", to=did("hotels")))

    assert (await for_ann.send()).refusal == "DELEGATION_REQUIRED"


async def test_a_call_that_just_missed_the_grant_opens_no_second_request(hotel, monkeypatch):
    link, stored_grant = link_in(await hotel.caller().send(skill="book")), asking.stored_grant

    async def approved_meanwhile(*arguments):
        monkeypatch.undo()
        found = await stored_grant(*arguments)
        await Visitor().answer(link, limit="25")
        return found

    monkeypatch.setattr(asking, "stored_grant", approved_meanwhile)

    assert link_in(await hotel.caller().send(skill="book")) == link
    assert (await hotel.caller().send(skill="book")).refusal is None
