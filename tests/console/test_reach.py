"""The console on a phone, and by keyboard."""

from tests.console.browser import ENTER, ESCAPE, LEFT, TAB
from tests.console.console import RECEIPTS, REFUSALS

IN_VIEW = "(box => box.top >= 0 && box.bottom <= innerHeight)(document.activeElement.getBoundingClientRect())"


async def test_on_a_phone_in_the_dark_a_bar_is_tapped(browser, scene):
    await scene.caller("bob").send()
    await browser.open(scene.inbound.admin_url, width=360, height=700, scheme="dark")

    await browser.tap(".bars div:has(.refused)")

    await browser.shows("#readout > *", "1 call", "1 TRUST_SCORE_BELOW_THRESHOLD")
    assert await browser.value("document.querySelector('.bars .chosen').offsetWidth") > 16
    await scene.caller("alice").send()
    await browser.shows("#totals [data-key=Calls] dd", "2")
    await browser.shows("#readout > :last-child", "1 TRUST_SCORE_BELOW_THRESHOLD")
    page = await browser.value("getComputedStyle(document.documentElement).backgroundColor.match(/\\d+/g)")
    assert max(map(int, page)) < 64


async def test_on_a_phone_older_and_newer_are_at_the_end_of_the_list(browser, scene):
    for name in ("bob", *["alice"] * 30, *["stranger"] * 30):
        await scene.caller(name).send()
    await browser.open(scene.inbound.admin_url, width=360, height=700)
    await browser.shows(RECEIPTS, *["did:key"] * 30)
    top_of = "document.querySelector(arguments[0]).getBoundingClientRect().top"
    below = await browser.value(top_of, "[data-key=older]") - await browser.value(
        top_of, f"{RECEIPTS}:last-child"
    )
    assert 0 < below < 250

    for turn, rows, links in (
        ("older", ["alice"] * 30, ["Newer", "Older"]),
        ("older", ["bob"], ["Newest", "Newer"]),
        ("newer", ["alice"] * 30, ["Newer", "Older"]),
        ("newer", ["did:key"] * 30, ["Older"]),
    ):
        await browser.tap(f"[data-key={turn}]")
        await browser.shows(RECEIPTS, *rows)
        await browser.shows("#receipts nav a", *links)
        assert 0 < await browser.value(top_of, RECEIPTS) < 600


async def test_by_keyboard_the_focus_follows_a_skip_link_a_jump_and_the_dialog(browser, scene):
    alice = scene.caller("alice")
    task = (await alice.send("ask")).task
    await alice.call("get", task)
    await alice.call("send", task, text="done")
    await scene.caller("bob").send()
    await browser.open(scene.inbound.admin_url, height=500)
    await browser.shows(f"{REFUSALS}, {RECEIPTS}", "bob", "bob", "alice", "alice", "alice")

    await browser.press(TAB * 3)
    await browser.shows(":focus", "Skip to receipts")
    assert await browser.value(IN_VIEW)
    await browser.press(ENTER)
    await browser.shows("h2:focus", "Receipts")
    assert await browser.value(IN_VIEW)

    await browser.press(LEFT, on="#chart")
    await browser.shows("#readout b", "call")
    await browser.press(TAB + ENTER)
    await browser.shows(RECEIPTS, "bob")
    await browser.shows("h2:focus", "Recent refusals")
    assert await browser.value(IN_VIEW)

    await browser.press(ENTER, on="[data-key=clear]")
    await browser.press("alice" + ENTER, on="[name=party]")
    await browser.shows(RECEIPTS, "alice", "alice", "alice")
    await browser.press(TAB * 2 + ENTER, on=f"{RECEIPTS} a")
    await browser.shows("#detail h2", task)
    await browser.shows(".steps li", "SendMessage input-required", "GetTask", "SendMessage completed")
    await browser.press(ESCAPE)
    await browser.shows("#detail")
    await alice.send()
    await browser.shows(RECEIPTS, *["alice"] * 4)
    await browser.shows(":focus", task[:8])  # through the dialog, and through a refresh
    assert await browser.complaints() == []
