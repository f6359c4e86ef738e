"""What a relay URL takes and refuses, from the agent behind the proxy and from a peer."""

import asyncio
import json
import time

import pytest
from joserfc import jws as jose
from joserfc.jwk import OKPKey

from a2a_proxy.crypto import proof
from a2a_proxy.crypto.encoding import b64, digest
from a2a_proxy.wire import handles
from tests.e2e.push.relays import (
    LOOPBACK,
    RELAY,
    notify,
    relay_url,
    relayed,
    send,
    starting_tasks,
    subscribed,
    task,
    update,
)
from tests.support.exchange import Request, encode
from tests.support.names import did, identity
from tests.support.waiting import eventually


def signed(url, notification, name="hotels", push_id="n1", age=0, **claims):
    """A post as a peer's proxy would make it."""
    body = encode(notification)
    covered = proof.push_claims("t1", url, digest(body)) | claims
    token = proof.sign_push(identity(name, did("hotels")), push_id, covered, time.time() - age)
    return Request("POST", url, {"Content-Type": "application/json", "Trust-Proof": token}, body)


async def test_a_guessed_url_and_another_tasks_notification_are_refused_and_logged(by_hand, webhook):
    scene = await by_hand(outbound=False)
    await subscribed(scene, webhook.url, "t2")
    url = await subscribed(scene, webhook.url, "t1")
    two_tasks = update() | task("t2")

    for to, notification, status, reason in (
        (url[:-43] + "A" * 43, update(), 404, "WEBHOOK_NOT_ALLOWED"),
        (url[:-1], update(), 404, "WEBHOOK_NOT_ALLOWED"),
        (url.replace("hotels", "nobody"), update(), 404, "AGENT_NOT_FOUND"),
        (url, update(task_id="t2"), 404, "TASK_NOT_FOUND"),
        (url, two_tasks, 400, "MALFORMED_REQUEST"),
        (url, update() | {"id": "t2", "status": {}}, 400, "MALFORMED_REQUEST"),
        (url, {"hello": 1}, 400, "MALFORMED_REQUEST"),
        (url, [update()], 400, "MALFORMED_REQUEST"),
    ):
        refused = await notify(to, notification)
        assert (refused.status, refused.refusal) == (status, reason), notification
        await scene.inbound.logged(request_id=refused.headers["X-Request-Id"], outcome=reason)
    twice = b'{"task":{"id":"t2","id":"t1"}}'
    assert (await Request("POST", url, {"Content-Type": "application/json"}, twice).send()).status == 400
    assert (await Request("GET", url).send()).status == 404
    assert [each["part"] for each in await scene.inbound.receipts()] == ["answer", "answer"]

    assert (await notify(url)).status == 200
    await webhook.until("completed")
    assert len(webhook.seen) == 1 and "tp1_" not in json.dumps(scene.inbound.logs)
    assert await scene.inbound.metric("a2a_proxy_push_arrivals_total", outcome="TASK_NOT_FOUND") == 1


@pytest.mark.parametrize("answer", ["the task", "a message"])
async def test_one_that_comes_before_the_tasks_id_waits_for_it(by_hand, webhook, answer):
    scene = await by_hand(outbound=False)

    async def notify_and_then_answer(request):
        for notification in (update("WORKING", "t2"), update("WORKING"), update()):
            assert (await notify(relay_url(scene.agent), notification)).status == 200
        await asyncio.sleep(0.1)
        assert webhook.seen == []
        return task() if answer == "the task" else {"message": {"role": "ROLE_AGENT", "parts": []}}

    scene.agent.handler = notify_and_then_answer
    assert (await scene.caller().send(webhook=webhook.url)).status == 200

    await eventually(lambda: sum(line["event"] == "push" for line in scene.inbound.logs) == 3)
    outcomes = sorted(line["outcome"] for line in scene.inbound.logs if line["event"] == "push")
    recorded = [each["task"] for each in await scene.inbound.receipts() if each["part"] == "push"]
    if answer == "the task":
        assert outcomes == ["DELIVERED", "DELIVERED", "TASK_NOT_FOUND"]
        assert (webhook.states, recorded) == (["working", "completed"], ["t1", "t1"])
    else:
        assert (outcomes, webhook.seen, recorded) == (["UNDELIVERED"] * 3, [], [])


async def test_one_whose_call_is_never_answered_is_dropped_in_time(by_hand, webhook):
    scene = await by_hand(outbound=False, inbound={"limits": {"response": "0.3s", "linger": "0s"}})

    async def notify_and_hang(request):
        await notify(relay_url(scene.agent))
        await asyncio.Event().wait()

    scene.agent.handler = notify_and_hang
    assert (await scene.caller().send(webhook=webhook.url)).refusal == "AGENT_TIMEOUT"

    async def has_ended():
        return (await notify(relay_url(scene.agent))).status == 404

    await eventually(has_ended)
    assert webhook.seen == []


async def test_the_proof_covers_task_id_url_and_body_and_is_no_calls(by_hand, webhook):
    scene = await by_hand(outbound=False)
    await notify(await subscribed(scene, f"{webhook.url}/a?b=c"))
    await webhook.until("completed")
    [seen] = webhook.taken

    key = OKPKey.import_key({"kty": "OKP", "crv": "Ed25519", "x": b64(identity("hotels").key.public)})
    with pytest.warns(match="EdDSA"):
        verified = jose.deserialize_compact(token := seen.headers["Trust-Proof"], key, algorithms=["EdDSA"])
    claims = json.loads(verified.payload)
    assert verified.headers()["typ"] == "trust-push+jwt" and abs(claims.pop("iat") - time.time()) < 60
    assert claims == {
        "iss": scene.did,
        "task": "t1",
        "id": seen.headers["Trust-Push-Id"],
        "url": digest(f"{webhook.url}/a?b=c".encode()),
        "body": digest(seen.body),
    }
    as_call = (
        await scene.caller()
        .raw(
            seen.body.replace(b"{", b'{"jsonrpc":"2.0","method":"ListTasks",', 1),
            headers={"Trust-Proof": token},
        )
        .send()
    )
    assert as_call.refusal == "SIGNATURE_INVALID" and "trust-call+jwt" in as_call.error["message"]


async def peers_url(by_hand, webhook, **options):
    """Returns a scene, and the URL that alice's proxy gave to a peer whose card says that it signs."""
    scene = await by_hand(relay=True, **options)
    await subscribed(scene, webhook.url, caller=scene.local())
    return scene, relay_url(scene.relay)


async def test_the_callers_proxy_takes_only_what_that_peer_signed_and_each_id_once(by_hand, webhook):
    scene, url = await peers_url(by_hand, webhook)
    tampered, unsigned, of_a_call = (signed(url, update()) for _ in range(3))
    tampered.body = encode(update("FAILED"))
    del unsigned.headers["Trust-Proof"]
    of_a_call.headers["Trust-Proof"] = scene.caller("hotels").raw(of_a_call.body).headers["Trust-Proof"]

    for post, reason in (
        (unsigned, "SIGNATURE_REQUIRED"),
        (tampered, "SIGNATURE_INVALID"),
        (of_a_call, "SIGNATURE_INVALID"),
        (signed(url, update(), name="mallory"), "SIGNATURE_INVALID"),
        (signed(url, update(), iss=did("mallory"), name="mallory"), "SIGNATURE_INVALID"),
        (signed(url, update(), task="t2"), "SIGNATURE_INVALID"),
        (signed(url, update(), push_id="a\r\nb"), "SIGNATURE_INVALID"),
        (signed(url, update(), age=120), "SIGNATURE_EXPIRED"),
        (signed(url, update(task_id="t2"), task="t2"), "TASK_NOT_FOUND"),
    ):
        assert (await post.send()).refusal == reason
    elsewhere = signed(url + "x", update())
    elsewhere.url = url
    assert "its `url`" in (await elsewhere.send()).error["message"]

    for push_id, state in (("n1", "WORKING"), ("n1", "WORKING"), ("n2", "COMPLETED")):
        assert (await signed(url, update(state), push_id=push_id).send()).status == 200
    await webhook.until("completed")
    assert [seen.headers["Trust-Push-Id"] for seen in webhook.seen] == ["n1", "n2"]
    assert await scene.outbound.metric("a2a_proxy_push_arrivals_total", outcome="REPEATED") == 1

    scene.registry["hotels"]["status"] = "suspended"
    await scene.outbound.reload()
    assert (await signed(url, update(), push_id="n3").send()).refusal == "AGENT_NOT_ACTIVE"
    scene.inbound.registry.remove(scene.registry["hotels"])
    await scene.outbound.reload()
    assert (await signed(url, update(), push_id="n3").send()).refusal == "AGENT_NOT_FOUND"


async def test_a_gateway_drops_a_peers_repeat(by_hand, webhook):
    anybody = {"callers": {"accept": ["anonymous"]}}
    front = {"inbound": {}, "agents": {"gate": {"gateway": True, **anybody, **RELAY}}, **LOOPBACK}
    scene = await by_hand(relay=True, hotels=anybody, outbound=front)
    caller = scene.local()
    caller.url = f"{scene.outbound.url('gate').rstrip('/')}/did/{scene.did}/"
    await subscribed(scene, webhook.url, caller=caller)

    for push_id, state in (("n1", "WORKING"), ("n1", "WORKING"), ("n2", "COMPLETED")):
        assert (await signed(relay_url(scene.relay), update(state), push_id=push_id).send()).status == 200
    await webhook.until("completed")
    assert webhook.states == ["working", "completed"]


async def test_a_peer_with_no_relay_is_believed_by_the_url_alone_unless_proof_is_required(by_hand, webhook):
    scene = await by_hand(hotels={"webhooks": {"relay": False}})
    await notify(await subscribed(scene, webhook.url, caller=scene.local()))
    await webhook.until("completed")
    assert "Trust-Push-From" not in webhook.taken[0].headers
    [receipt] = [each for each in await scene.outbound.receipts() if each["part"] == "push"]
    assert receipt["state"] == "completed" and "push_proof" not in receipt

    await scene.outbound.reload({"agents": {"alice": {"targets": {"require_proof": True}}}})
    refused = await scene.local().send("t2", webhook=webhook.url)
    assert refused.refusal == "IDENTITY_MISMATCH" and "webhooks.relay" in refused.error["message"]
    assert (await scene.local().send("t2")).task == "t2"


async def test_a_local_webhook_outside_the_list_is_refused(by_hand):
    scene = await by_hand()
    refused = await scene.local().send("t1", webhook="http://localhost:1/")
    assert refused.refusal == "WEBHOOK_NOT_ALLOWED" and "targets.webhooks.allow" in refused.error["message"]
    assert scene.agent.seen == []


async def test_relay_url_says_where_the_agent_reaches_its_proxy(start, stage, webhook):
    hotels = {"webhooks": RELAY["webhooks"] | {"relay_url": "http://sidecar:8080/"}}
    scene = await relayed(stage, await start(starting_tasks()), hotels, outbound=False)
    url = await subscribed(scene, webhook.url)
    assert (await notify(url.replace("http://sidecar:8080", scene.inbound.inbound_url))).status == 200


async def test_a_history_shows_no_handle_and_the_end_of_the_task_ends_it(stage, pushing, webhook):
    hotels = {"users": {"in_metadata": True}, "targets": {"pass_user": ["*"]}}
    scene = await relayed(stage, pushing, hotels)
    await send(await scene.client(), "hold", {"url": webhook.url})
    await webhook.until("working")
    handle = pushing.seen[0].headers["Trust-Context"]
    assert (
        b"*" * len(handle) in webhook.taken[0].body and handles.PREFIX.encode() not in webhook.taken[0].body
    )

    onward = scene.local(headers={"Trust-Context": handle})
    onward.url = scene.inbound.via("hotels", f"/did/{scene.did}/")
    assert (await onward.call("list")).refusal is None
    await pushing.release()
    await webhook.until("completed")
    assert (await onward.call("list")).refusal == "USER_INVALID"
