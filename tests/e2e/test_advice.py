"""A refusal leads to its cause, and tells a stranger no internal address."""

from tests.support.caller import UNSIGNED
from tests.support.exchange import fetch
from tests.support.names import did


async def test_only_the_log_has_the_address_of_an_agent_that_is_down(scene):
    await scene.caller().send()
    await scene.agent.stop()

    refused = await scene.caller().send()

    line = await scene.inbound.logged(outcome="AGENT_UNREACHABLE")
    assert line["address"] == f"127.0.0.1:{scene.agent.port}"
    assert refused.refusal == "AGENT_UNREACHABLE" and str(scene.agent.port) not in refused.error["message"]


async def test_a_local_agent_learns_what_was_tried_and_how_long_to_wait(stage):
    scene = await stage(outbound={"registry": {"cache": "10m"}})
    scene.registry["hotels"]["url"] = wrong = scene.inbound.inbound_url + "/hotels"
    await scene.outbound.reload()

    refused = await scene.local().send()

    assert refused.refusal == "AGENT_NOT_LIVE"
    assert f"{wrong}/.well-known/agent-card.json" in refused.error["message"]
    assert refused.headers["Retry-After"] == "1"


async def test_a_url_that_was_not_encoded(scene):
    refused = await fetch(scene.outbound.via("alice", f"/url/{scene.url}/"), "POST", json={})

    assert "percent-encode" in refused.error["message"]


async def test_the_health_of_a_service_is_no_failure_of_its_signature(stage):
    scene = await stage(hotels={"protocol": "http"})
    scene.registry["hotels"]["protocol"] = "http"
    await scene.outbound.reload()

    health = await fetch(scene.outbound.via("alice", f"/did/{did('hotels')}/health"))

    assert (health.status, health.json, health.info["responseVerified"]) == (200, {"status": "ok"}, None)


async def test_an_unsigned_call_is_told_in_plain_words_what_to_do(stage):
    scene = await stage(outbound=False)
    reply = await scene.caller(sign=UNSIGNED).call("get", "1")

    assert reply.refusal == "SIGNATURE_REQUIRED"
    words = reply.error["message"]
    assert "`a2a-proxy send`" in words and "callers.accept" in words and "aletheia" not in words.lower()
