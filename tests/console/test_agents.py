"""Names, scores, ids and times are shown truly, however many or long they are."""

from datetime import datetime
from zoneinfo import ZoneInfo

from tests.console.browser import ENTER
from tests.console.console import AGENTS, FIRST_TASK, RECEIPTS, REFUSALS, look
from tests.support.caller import Caller
from tests.support.names import did


async def test_with_256_agents_the_least_trusted_keep_their_records_and_names(browser, agent, run_proxy):
    scores = {"hotels": 2, "newcomer": 1} | {f"agent-{number}": 50 for number in range(254)}
    registry = [{"did": did(name), "name": name, "trust_score": score} for name, score in scores.items()]
    hotels = {"url": agent.url, "callers": {"min_trust": 10}}
    proxy = await run_proxy({"agents": {"hotels": hotels}}, registry=registry)
    await Caller("newcomer", proxy.url("hotels"), did("hotels")).send()

    await browser.open(proxy.admin_url)

    await browser.shows(f"{AGENTS}:first-child", "2 no URL registered")
    await browser.shows(f"{REFUSALS}, {RECEIPTS}", "newcomer hotels", "newcomer hotels")
    await browser.shows("#agents .note", "200 most trusted of 256")
    await look(browser, "many")
    await browser.press("NEWC" + ENTER, on="[name=find]")
    await browser.shows(AGENTS, "newcomer")
    await browser.shows(f"{AGENTS} [data-label=Trust], {AGENTS} [data-label=Refused]", "1", "1")
    assert await browser.complaints() == []


async def test_an_unregistered_callers_did_is_copied_whole(browser, scene):
    await scene.caller("stranger").send()
    await browser.open(scene.inbound.admin_url)

    await browser.tap(f"{RECEIPTS} .copy", "mouse")
    assert await browser.clipboard() == did("stranger")

    await browser.click(f"{RECEIPTS} a")
    await browser.tap("#detail [data-key=Caller] code", "mouse")
    assert await browser.value("getSelection().toString()") == did("stranger")
    await look(browser, "receipt")


async def test_a_score_just_under_the_threshold_is_not_rounded_up_to_it(browser, stage):
    scores = {"alice": 39.999999, "bob": 39.96}
    scene = await stage(hotels={"callers": {"min_trust": 40}}, scores=scores, outbound=False)
    await scene.caller("bob").send()

    await browser.open(scene.inbound.admin_url)

    await browser.shows(f"{AGENTS} [data-label=Trust]", "95", "39.9999", "39.96")
    await browser.shows(REFUSALS, "39.96")


async def test_times_name_the_readers_zone(browser, scene):
    await scene.caller("bob").send()
    (receipt,) = await scene.inbound.receipts()
    there = datetime.fromtimestamp(receipt["at"] / 1000, ZoneInfo("Asia/Kolkata"))

    await browser.open(scene.inbound.admin_url, zone="Asia/Kolkata")

    await browser.shows(f"{RECEIPTS} time", f"{there:%H:%M:%S} GMT+5:30")
    await browser.shows(f"{REFUSALS} time, .times span", "GMT+5:30", "GMT+5:30", "now", "GMT+5:30")


async def test_long_names_leave_every_column_in_view(browser, stage):
    wide = "W" * 200
    scene = await stage(
        hotels={"callers": {"min_trust": 50}}, scores={wide: 90, "宿" * 99: 1}, outbound=False
    )
    scene.registry["hotels"] |= {"name": wide, "capabilities": [wide] * 3}
    await scene.inbound.reload()
    await scene.caller("宿" * 99).send()
    await scene.caller("stranger").stream()
    await scene.caller(wide).send(context=wide)
    await browser.open(scene.inbound.admin_url)
    await browser.shows(f"{REFUSALS}, {RECEIPTS}", "did:key", "宿宿", "WWW", "did:key", "宿宿")

    await look(browser, "long")
    await browser.click(FIRST_TASK)
    await browser.shows(".steps li", wide)
    await look(browser, "long-timeline")
