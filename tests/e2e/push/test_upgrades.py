"""Notifications outlive a rotation, need nothing new of Redis, and work beside the last release."""

import asyncio
import subprocess
import sys

import pytest

from tests.e2e.push.relays import notify, relayed, send, subscribed, update
from tests.e2e.rotation.keys import DocumentHost, give, rotate
from tests.e2e.trust.audit import exported
from tests.support import release
from tests.support.redis import RedisServer

pytestmark = pytest.mark.usefixtures("quick_retries")
needs_release = pytest.mark.skipif(not release.is_available(), reason="the release is in git's history")


async def test_a_url_and_what_waits_outlive_a_rotation(by_hand, start, tls, webhook):
    host = await start(DocumentHost(tls, "hotels"))
    outbound = {"inbound": {}, **host.config}
    scene = await by_hand(hotels={"did": host.did}, outbound=outbound)
    url = await subscribed(scene, webhook.url, caller=scene.local())
    await scene.outbound.stop()
    await notify(url, update("WORKING"))

    await rotate(scene.inbound, "hotels")
    host.keys = ["hotels-next"]
    await scene.outbound.start()
    await notify(url)

    await webhook.until("completed")
    assert webhook.states == ["working", "completed"]
    assert {seen.headers["Trust-Push-From"] for seen in webhook.taken} == {host.did}


async def test_a_key_that_is_replaced_outright_ends_the_urls_and_drops_what_waits(
    by_hand, start, tls, webhook
):
    host = await start(DocumentHost(tls, "hotels"))
    scene = await by_hand(hotels={"did": host.did}, outbound=False)
    webhook.answer = lambda seen: 503
    await notify(url := await subscribed(scene, webhook.url))

    await give(scene.inbound, "hotels", "another")
    assert "key was replaced" in (await scene.inbound.logged(event="push", outcome="UNDELIVERED"))["detail"]
    assert (await notify(url)).status == 404


@needs_release
async def test_the_released_acl_is_enough_and_the_release_verifies_an_export(
    stage, pushing, webhook, tmp_path
):
    with RedisServer(tmp_path) as redis:
        redis.add_documented_user(release.file("docs/storage.md"))
        store = {"store": f"redis://a2a-proxy:PASSWORD@{redis.address}", "store_prefix": "a2a"}
        scene = await relayed(stage, pushing, outbound={"inbound": {}, **store})
        await send(await scene.client(), "hello", {"url": webhook.url})
        await webhook.until("completed")
        file, _ = await exported(scene.outbound)
        await scene.outbound.stop()

    command = [sys.executable, "-m", "a2a_proxy", "receipts", "verify", file]
    verdict = await asyncio.to_thread(
        subprocess.check_output, command, env=release.unpack(tmp_path), text=True
    )
    assert verdict.startswith("OK: 5 receipts")
