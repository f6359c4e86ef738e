"""Each call leaves one log line and one count on each side."""

import json

from a2a_proxy.crypto.encoding import b64
from tests.support.caller import UNSIGNED
from tests.support.exchange import fetch
from tests.support.leaks import readable
from tests.support.names import did, seed
from tests.support.wallet import Wallet


async def test_one_line_and_one_count_a_call(stage):
    scene = await stage(hotels={"callers": {"min_trust": 50}})
    alice = scene.local()
    calls = [
        (await alice.send(), "ANSWERED"),
        (await alice.stream(), "ANSWERED"),
        (await alice.call("subscribe", "unknown"), "TASK_NOT_FOUND"),
        (await scene.local("bob").send(), "TRUST_SCORE_BELOW_THRESHOLD"),
    ]
    unsigned = await scene.caller(sign=UNSIGNED).send(), "SIGNATURE_REQUIRED"
    junk = await alice.raw(b"junk").send(), "MALFORMED_REQUEST"

    for side, own in (("inbound", [*calls, unsigned]), ("outbound", [*calls, junk])):
        proxy = getattr(scene, side)
        lines = [line for line in proxy.logs if line["event"] == "call"]
        assert sorted((line["request_id"], line["outcome"], line["status"]) for line in lines) == sorted(
            (reply.headers["X-Request-Id"], outcome, reply.status) for reply, outcome in own
        )
        expected = {"caller": did("alice"), "callee": did("hotels"), "task": calls[0][0].task, "side": side}
        assert expected.items() <= lines[0].items()
        outcomes = [outcome for _, outcome in own]
        for outcome in outcomes:
            assert await proxy.metric("a2a_proxy_calls_total", outcome=outcome) == outcomes.count(outcome)
        assert await proxy.metric("a2a_proxy_call_duration_seconds_count", side=side) == len(own)
        for gauge in ("calls_in_flight", "streams_open", "buffered_bytes"):
            assert await proxy.metric(f"a2a_proxy_{gauge}") == 0


async def test_no_token_key_or_body_is_logged_counted_or_recorded(stage):
    debug = {"log": {"level": "debug"}}
    scene = await stage(inbound=debug, outbound=debug)
    grant, token = Wallet().delegate(did("alice")), scene.outbound.token("alice")
    headers = {
        "Authorization": "Bearer secret-1",
        "Cookie": "secret-2",
        "Trust-Delegation": b64(json.dumps(grant).encode()),
        "Trust-Scope": "secret-3",
    }
    alice = scene.local(headers=headers)

    await alice.send("secret-4")
    await alice.stream("secret-4")
    await alice.raw(b'{"secret-5').send()
    await scene.local(binding="HTTP+JSON").call("list", params={"api_key": "secret-6"})
    for path in (
        f"/t/{token}/nowhere",
        f"/t/{token}x/did/",
        f"/T/{token}/did/",
        f"/did/{scene.did}/t/{token}/",
    ):
        await fetch(scene.outbound.outbound_url + path)
        await fetch(scene.outbound.outbound_url + path, headers={"Trust-Token": token})
    await fetch(scene.via() + ".well-known/agent-card.json")

    for proxy in (scene.inbound, scene.outbound):
        kept = readable([proxy.logs, await proxy.receipts(), (await proxy.admin("/metrics")).body])
        assert did("alice") in kept
        for secret in ("secret-", token, grant["signature"][2:], seed("alice").hex(), seed("hotels").hex()):
            assert secret not in kept
        assert "eyJ" not in repr(proxy.logs)  # how every JWS starts
