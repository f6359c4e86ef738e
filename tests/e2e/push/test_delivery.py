"""From the queue to the webhook: order, retries, caps, the address guard, restarts and replicas."""

import asyncio
import json
import socket
import sqlite3
import threading
from contextlib import closing

import pytest
from aiohttp import web

from a2a_proxy.directory.guard import Guard
from a2a_proxy.pipeline.push.queue import PushQueue
from a2a_proxy.wire import relay_urls
from tests.e2e.matrix.block_rules import without_waits
from tests.e2e.policy.chains import ANN, carrying, chain_of
from tests.e2e.push.relays import CREDENTIALS, SECRETS, TOKEN, notify, relay_url, subscribed, update
from tests.support.egress import EgressProxy, resolving
from tests.support.names import did
from tests.support.waiting import eventually
from tests.support.webhook import Webhook

pytestmark = pytest.mark.usefixtures("quick_retries")


def numbered(number, **more):
    return update("WORKING", metadata={"n": number}, **more)


def numbers(posts):
    return [seen.json["statusUpdate"]["metadata"]["n"] for seen in posts]


async def outcomes(proxy):
    return [each["outcome"] for each in reversed(await proxy.receipts()) if each["part"] == "push"]


async def test_retries_keep_the_order_and_the_id_across_turns_and_a_restart(by_hand, webhook, each_store):
    scene = await by_hand(outbound=False, store=each_store)
    webhook.answer = lambda seen: 503
    for number in range(6):
        await scene.caller().send("t1", task="t1" if number else None, webhook=webhook.url)
        await notify(relay_url(scene.agent), numbered(number))
    await scene.inbound.logged(event="push", outcome="RETRYING", attempts=7, webhook=webhook.url)
    await eventually(lambda: scene.inbound.metric("a2a_proxy_push_queue_bytes"))

    async def is_all_on_record():
        return await outcomes(scene.inbound) == ["ACCEPTED"] * 6

    await eventually(is_all_on_record)
    await scene.inbound.stop()
    webhook.answer = lambda seen: 200 if len(webhook.seen) % 2 else 429
    await scene.inbound.start()

    await webhook.until("working", 6)
    assert numbers(webhook.taken) == list(range(6)) and numbers(webhook.seen) == sorted(numbers(webhook.seen))
    assert len({seen.headers["Trust-Push-Id"] for seen in webhook.seen}) == 6

    async def is_empty():
        return await scene.inbound.metric("a2a_proxy_push_queue_bytes") == 0

    await eventually(is_empty)


async def test_replicas_share_one_queue_and_deliver_one_at_a_time(by_hand, start, webhook, redis_url):
    scene = await by_hand(outbound=False, store=redis_url)
    replica, at_once = await start(scene.inbound.replica()), []

    async def slowly(seen):
        at_once.append(len(webhook.seen) - len(webhook.taken))
        await asyncio.sleep(0.005)
        return 200

    webhook.answer = slowly
    url = await subscribed(scene, webhook.url)
    urls = [url, url.replace(scene.inbound.inbound_url, replica.inbound_url)]
    for number in range(20):
        await notify(urls[number % 2], numbered(number))
    together = await asyncio.gather(*(notify(urls[number % 2], numbered(number)) for number in range(20, 40)))

    assert {reply.status for reply in together} == {200}
    await webhook.until("working", 40)
    delivered = numbers(webhook.seen)
    assert (delivered[:20], sorted(delivered), set(at_once)) == (list(range(20)), list(range(40)), {1})


async def test_a_replica_whose_lease_ran_out_does_not_repeat_after_a_later_one(
    by_hand, start, webhook, redis_url, monkeypatch
):
    scene = await by_hand(outbound=False, store=redis_url)
    await start(scene.inbound.replica())
    read, stalled = PushQueue.body, []

    async def stall_once(queue, number):
        body = await read(queue, number)
        if not stalled:
            stalled.append(asyncio.current_task())
            await webhook.until("completed")
        return body

    monkeypatch.setattr(PushQueue, "body", stall_once)
    monkeypatch.setattr("a2a_proxy.server.push.LEASE_SECONDS", 0.1)
    await notify(url := await subscribed(scene, webhook.url), update("WORKING"))
    await notify(url)

    await eventually(lambda: stalled and stalled[0].done())
    assert webhook.states == ["working", "completed"]


async def test_a_task_keeps_its_order_although_a_callers_proxy_gives_a_new_url_each_turn(by_hand, webhook):
    scene = await by_hand(outbound=False)
    webhook.answer = lambda seen: 503 if b"INPUT" in seen.body and len(webhook.seen) < 5 else 200
    given = []
    for known in (None, "t1"):
        await scene.caller().send("t1", task=known, webhook=f"{webhook.url}/{relay_urls.new_secret()}")
        given.append(relay_url(scene.agent))
    await notify(given[0], update("INPUT_REQUIRED"))
    await notify(given[1])

    await eventually(lambda: len(webhook.taken) == 2)
    assert webhook.states == ["input-required", "completed"]


async def test_a_queue_that_is_never_empty_stays_listed(by_hand, webhook):
    scene = await by_hand(outbound=False)
    webhook.answer = lambda seen: 503
    await notify(url := await subscribed(scene, webhook.url), update("WORKING"))
    with closing(sqlite3.connect(scene.inbound.directory / "a2a-proxy.db")) as database, database:
        assert database.execute("DELETE FROM state WHERE key LIKE 'queues:%'").rowcount  # It has expired.
    await notify(url)
    await scene.inbound.stop()
    webhook.answer = lambda seen: 200
    await scene.inbound.start()

    await webhook.until("completed")


async def test_several_dead_hosts_leave_room_for_another(by_hand, start, webhook):
    scene = await by_hand(outbound=False, hotels={"webhooks": {"queue": "32KiB"}})
    taken = []
    for _ in range(3):
        dead = await start(Webhook(lambda seen: asyncio.Event().wait()))
        urls = [await subscribed(scene, f"{dead.url}/{n}") for n in range(4)]
        taken.append([(await notify(url)).status for url in urls].count(200))

    assert taken == [4, 2, 1]
    await notify(await subscribed(scene, webhook.url))
    await webhook.until("completed")


async def test_many_deliveries_to_a_name_that_hangs_delay_no_other_lookup(monkeypatch):
    resolving(monkeypatch, dead=["127.0.0.1"], live=["127.0.0.1"])
    guard, resolve, over = Guard([], timeout=5), socket.getaddrinfo, threading.Event()

    def hang_for_dead(host, *more):
        if host == "dead.example":
            over.wait()
        return resolve(host, *more)

    monkeypatch.setattr(socket, "getaddrinfo", hang_for_dead)
    dead = [asyncio.create_task(guard.resolve("dead.example")) for _ in range(256)]
    try:
        assert await asyncio.create_task(guard.resolve("live.example"))
        dead.pop(0).cancel()  # The others still get their answer.
    finally:
        over.set()
    assert all(await asyncio.gather(*dead))
    await guard.close()


async def test_a_dead_webhook_fills_only_its_share_and_delays_no_other(by_hand, start, webhook):
    scene = await by_hand(outbound=False, hotels={"webhooks": {"queue": "64KiB"}})
    hanging = await start(Webhook(lambda seen: asyncio.Event().wait()))

    async def statuses(webhook_url, task_id):
        url = await subscribed(scene, webhook_url, task_id)
        return [(await notify(url, numbered(n, task_id=task_id))).status for n in range(5)], url

    assert (await statuses(f"{hanging.url}/a", "t1"))[0] == [200] * 4 + [503]
    assert (await statuses(f"{hanging.url}/b", "t2"))[0] == [200] * 4 + [503]
    refused, url = await statuses(f"{hanging.url}/c", "t3")
    assert refused == [503] * 5
    line = await scene.inbound.logged(document="push", outcome="OVERLOADED", task="t3")
    assert "this webhook's host" in line["detail"] and "webhooks.queue" in line["detail"]

    url = await subscribed(scene, webhook.url, "t1")
    for number in range(20):  # This is more than the whole queue, so the room comes back too.
        assert (await notify(url, numbered(number))).status == 200
        await scene.inbound.logged(
            event="push",
            push=(await eventually(lambda n=number: webhook.taken[n:]))[0].headers["Trust-Push-Id"],
        )
    assert (await notify(url, update(metadata={"large": "x" * 20_000}))).refusal == "TOO_LARGE"


async def test_one_that_the_webhook_refuses_makes_way_and_no_redirect_is_followed(by_hand, start, webhook):
    scene, elsewhere = await by_hand(outbound=False), await start(Webhook())
    moved = {"status": 307, "headers": {"Location": elsewhere.url}}
    webhook.answer = lambda seen: web.Response(**moved) if b"WORKING" in seen.body else 200
    url = await subscribed(scene, webhook.url)
    await notify(url, update("WORKING"))
    await notify(url)

    await webhook.until("completed")
    line = await scene.inbound.logged(event="push", outcome="UNDELIVERED")
    assert (line["attempts"], len(webhook.seen), elsewhere.seen) == (5, 6, [])
    assert "no redirect is followed" in line["detail"]
    assert await outcomes(scene.inbound) == ["ACCEPTED", "ACCEPTED", "UNDELIVERED"]


async def test_it_is_given_up_after_retry_for(by_hand, webhook):
    scene = await by_hand(outbound=False, hotels={"webhooks": {"retry_for": "0.2s"}})
    await webhook.stop()
    await notify(await subscribed(scene, f"{webhook.url}/secret-path"))

    line = await scene.inbound.logged(event="push", outcome="UNDELIVERED", level="error")
    assert line["ms"] >= 200 and "secret-path" not in json.dumps(scene.inbound.logs)
    assert await outcomes(scene.inbound) == ["ACCEPTED", "UNDELIVERED"]


async def test_a_private_address_is_refused_in_the_call_and_at_delivery(by_hand, webhook, monkeypatch):
    scene = await by_hand(
        outbound=False,
        hotels={"webhooks": {"allow": ["*"]}},
        inbound={"network": {"allow": ["127.0.0.2/32"]}},
    )
    resolving(monkeypatch, hooks=["127.0.0.1"])
    by_name = f"http://hooks.example:{webhook.port}/"
    for private in (webhook.url, by_name):
        assert (await scene.caller().send("t1", webhook=private)).refusal == "ADDRESS_NOT_ALLOWED"
    await scene.inbound.logged(event="call", outcome="ADDRESS_NOT_ALLOWED", address="hooks.example")
    assert scene.agent.seen == []

    monkeypatch.undo()
    monkeypatch.setattr("a2a_proxy.pipeline.push.delivery.FIRST_WAIT", 0.01)
    resolving(monkeypatch, hooks=(addresses := ["127.0.0.2"]))
    url = await subscribed(scene, by_name)
    addresses[:] = ["127.0.0.1"]
    await notify(url)
    line = await scene.inbound.logged(event="push", outcome="UNDELIVERED")
    assert "ADDRESS_NOT_ALLOWED" in line["detail"] and webhook.seen == []


async def test_a_callers_webhook_is_reached_through_the_egress_proxy(by_hand, start, webhook, monkeypatch):
    resolving(monkeypatch)
    egress = await start(EgressProxy())
    hotels, network = {"webhooks": {"allow": ["hooks.example"]}}, {"proxy": egress.url}
    scene = await by_hand(outbound=False, hotels=hotels, inbound={"network": network})
    await notify(await subscribed(scene, f"http://hooks.example:{webhook.port}/"))

    await webhook.until("completed")
    assert egress.asked == [("POST", f"hooks.example:{webhook.port}")]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"callers": {"deny": ["did:*"]}}, "CALLER_DENIED"),
        ({"callers": {"deny": [did("front")]}}, "CALLER_DENIED"),
        ({"callers": {"min_trust": 95}}, "TRUST_SCORE_BELOW_THRESHOLD"),
        ({"users": {"deny": [ANN]}}, "USER_DENIED"),
        ({"webhooks": {"allow": ["a"]}}, "WEBHOOK_NOT_ALLOWED"),
    ],
)
async def test_what_waits_is_not_delivered_once_the_rules_would_refuse_it(by_hand, webhook, change, reason):
    scene = await by_hand(outbound=False, hotels={"users": {"vouched_by": [did("front")]}})
    await webhook.stop()
    chain = chain_of("front", "alice", to=scene.did, user=ANN)
    await carrying(scene.caller().request("send", text="t1", webhook=webhook.url), chain).send()
    await notify(relay_url(scene.agent))
    await scene.inbound.reload({"agents": {"hotels": change}})
    assert reason in (await scene.inbound.logged(event="push", outcome="UNDELIVERED"))["detail"]


@pytest.mark.parametrize(("side", "who"), [("inbound", "alice"), ("outbound", "hotels")])
async def test_a_block_stops_what_waits_and_what_comes(by_hand, webhook, side, who):
    scene = await by_hand(hotels={"webhooks": {"relay": side == "inbound"}})
    proxy, webhook.answer = getattr(scene, side), lambda seen: 503
    caller = scene.caller() if side == "inbound" else scene.local()
    await notify(url := await subscribed(scene, webhook.url, caller=caller))
    await proxy.logged(event="push", outcome="RETRYING")
    with without_waits():
        await proxy.admin("/api/blocks", "POST", json={"who": did(who)})

        assert "BLOCKED" in (await proxy.logged(event="push", outcome="UNDELIVERED"))["detail"]
        assert (await notify(url)).refusal == "BLOCKED"


async def test_the_store_shows_no_token_url_or_body(by_hand, webhook):
    scene = await by_hand(outbound=False)
    webhook.answer = lambda seen: 503
    config = {"taskPushNotificationConfig": {"url": f"{webhook.url}/secret-path", **SECRETS}}
    await scene.caller().send("t1", params={"configuration": config})
    await notify(url := relay_url(scene.agent), update(metadata={"said": "what was said"}))
    await scene.inbound.logged(event="push", outcome="RETRYING")

    database = sqlite3.connect(scene.inbound.directory / "a2a-proxy.db")
    state, receipts = (
        repr(database.execute(f"SELECT * FROM {name}").fetchall()) for name in ("state", "receipts")
    )
    database.close()
    assert "'body:" in state and "'webhook:" in state
    hidden = (TOKEN, CREDENTIALS, "secret-path", "what was said", url[-43:])
    assert [each for each in hidden if each in state + receipts] == []


async def test_the_store_is_polled_only_while_an_agent_relays(by_hand, webhook):
    def pollers():
        frames = (each.get_coro().cr_frame for each in asyncio.all_tasks())
        return sum("PushWorker" in repr(frame.f_locals.get("job")) for frame in frames if frame)

    scene = await by_hand(outbound=False, hotels={"webhooks": {"relay": False}})
    assert pollers() == 0
    await scene.inbound.reload({"agents": {"hotels": {"webhooks": {"relay": True}}}})
    await notify(await subscribed(scene, webhook.url))
    await webhook.until("completed")
    assert pollers() == 1
    await scene.inbound.reload({"agents": {"hotels": {"webhooks": {"relay": False}}}})
    await eventually(lambda: pollers() == 0)
