"""The page says "Live" only when it is, and says what is wrong."""

import asyncio
import signal
import time

from tests.console.console import AGENTS, RECEIPTS, look
from tests.support.registry import Registry


async def test_a_typo_in_the_registry_file_is_shown_until_it_is_mended(browser, scene):
    await browser.open(scene.inbound.admin_url)
    await browser.shows("#status", "Live")

    scene.registry["bob"]["trust_scor"] = scene.registry["bob"].pop("trust_score") + 20
    scene.inbound.write()

    await browser.shows("#problems b", "the old config and registry file still apply")
    await browser.shows("#status, #problems", "Degraded", "trust_scor")
    await browser.shows("#problems", "registry.yaml")
    await look(browser, "reload")

    scene.registry["bob"]["trust_score"] = scene.registry["bob"].pop("trust_scor")
    scene.inbound.write()
    await browser.shows("#status, .problem", "Live")
    await browser.shows(f"{AGENTS} [data-label=Trust]", "95", "90", "60")


async def test_a_registry_or_a_proxy_that_is_down_is_named_once_and_passes(browser, stage, start):
    registry = await start(Registry())
    settings = {"registry": {"url": registry.url, "cache": "0", "max_stale": "0"}}
    scene = await stage(outbound=False, inbound=settings)
    await scene.caller("alice").send()
    registry.down = True

    await browser.open(scene.inbound.admin_url)
    await browser.shows("#status, #problems", "Degraded", "The registry is down")
    await browser.shows(AGENTS, "hotels", "alice", "bob")

    await scene.inbound.stop()
    await browser.shows("#problems", "The proxy does not answer")
    await browser.shows(f"#status, #receipts .age, {RECEIPTS}", "Retrying", "as of", "alice")
    registry.down = False
    await scene.inbound.start()
    await browser.shows("#status, .problem", "Live")


async def test_a_frozen_proxy_is_not_live_and_the_page_follows_it_soon_after_the_thaw(browser, stage):
    scene = await stage(outbound=False, process=True)
    await scene.caller("alice").send()
    await browser.open(scene.inbound.admin_url)
    await browser.shows(f"#status, {RECEIPTS}", "Live", "alice")

    scene.inbound.runner.process.send_signal(signal.SIGSTOP)
    try:
        await asyncio.sleep(12)
        during = await browser.texts("#status, #problems")
    finally:
        scene.inbound.runner.process.send_signal(signal.SIGCONT)
    assert during == ["Retrying", "The proxy does not answer."]

    await browser.shows("#status, #receipts .age", "Live", "")
    await scene.caller("bob").send()
    sent = time.monotonic()
    await browser.shows(RECEIPTS, "bob", "alice")
    assert time.monotonic() - sent < 15  # This is far from both a refresh and ten times the freeze.


async def test_a_table_goes_on_while_its_text_is_selected_and_the_selection_stays(browser, scene):
    await scene.caller("alice").send()
    await browser.open(scene.inbound.admin_url)
    await browser.shows(RECEIPTS, "alice")
    select = "getSelection().selectAllChildren(document.querySelector(arguments[0]))"
    await browser.value(select, f"{RECEIPTS} [data-label=Caller] a")

    await scene.caller("bob").send()

    await browser.shows(RECEIPTS, "bob", "alice")
    assert await browser.value("getSelection().toString()") == "alice"


async def test_a_pause_holds_the_page(browser, scene):
    await scene.caller("alice").send()
    await browser.open(scene.inbound.admin_url)
    await browser.shows(RECEIPTS, "alice")

    await browser.click("#pause")
    await scene.caller("bob").send()
    await asyncio.sleep(4)  # longer than a refresh
    await browser.shows(f"#status, {RECEIPTS}", "Paused", "alice")
    await browser.click("#pause")
    await browser.shows(f"#status, {RECEIPTS}", "Live", "bob", "alice")
