"""The console, in headless Chromium."""

import pytest

from tests.console.browser import ENTER, ESCAPE, LEFT, TAB, Browser
from tests.e2e.policy.issuer import Issuer
from tests.e2e.trust.test_trace import ask, line_of_three
from tests.support.caller import UNSIGNED
from tests.support.names import did
from tests.support.ports import free_port
from tests.support.registry import Registry
from tests.support.stub import Stub
from tests.support.waiting import eventually

HTML = "\"'><img src=x><script>x()</script>"
RECEIPTS, AGENTS = "#receipts tbody tr", "#agents tbody tr"
FIRST_TASK = f"{RECEIPTS} td:last-child a"


@pytest.fixture
async def browser(start):
    return await start(Browser())


@pytest.fixture
async def scene(stage):
    return await stage(hotels={"callers": {"min_trust": 50}}, outbound=False)


async def test_an_idle_proxy_says_so_and_then_follows_its_traffic(browser, scene):
    scene.inbound.registry += [
        {"did": did("rail"), "name": "rail", "trust_score": 20, "url": f"http://127.0.0.1:{free_port()}"},
        {"did": did("rogue"), "name": "rogue", "status": "suspended"},
    ]
    await scene.inbound.reload()
    await browser.open(scene.inbound.admin_url)
    await browser.shows(".empty", "No calls in the last hour", "Nothing was refused", "No receipts yet")
    await browser.shows(
        AGENTS, "95 live", "90 only calls", "40 only calls", "20 not live", "no score suspended"
    )

    await scene.caller("alice").send()
    await scene.caller("bob").send()
    await scene.caller("stranger").send()
    await scene.caller("nobody", sign=UNSIGNED).send()

    await browser.shows("#totals dd", "4", "3 75.0%", "≤", "≤")
    await browser.shows("#reasons li", "TRUST_SCORE_BELOW_THRESHOLD 2", "SIGNATURE_REQUIRED 1")
    await browser.shows(RECEIPTS, did("stranger")[-6:], "bob hotels SendMessage TRUST", "alice hotels")
    await browser.shows(f"{AGENTS} td:nth-last-child(2)", "4", "1", "1", "\u2013", "\u2013")
    answered, refused = [
        await browser.value(
            "[...document.querySelectorAll(arguments[0])].reduce((sum, bar) => sum + bar.offsetHeight, 0)",
            f".bars .{kind}",
        )
        for kind in ("answered", "refused")
    ]
    assert refused / answered == pytest.approx(3, abs=0.1)
    assert await browser.complaints() == []


async def test_filters_and_a_timeline_by_keyboard(browser, scene):
    alice = scene.caller("alice")
    task = (await alice.send("ask")).task
    await alice.call("get", task)
    await alice.call("send", task, text="done")
    await scene.caller("bob").send()
    await browser.open(scene.inbound.admin_url)
    await browser.shows(RECEIPTS, "bob", "alice", "alice", "alice")

    await browser.press(LEFT, on="#chart")
    await browser.shows("#readout b", "call")
    await browser.press(ENTER, on="#reasons a")
    await browser.shows(RECEIPTS, "bob")
    await browser.press(ENTER, on="[data-key=clear]")
    await browser.shows(RECEIPTS, "bob", "alice", "alice", "alice")
    await browser.press("alice" + ENTER, on="[name=caller]")
    await browser.shows(RECEIPTS, "alice", "alice", "alice")

    await browser.press(TAB * 2 + ENTER, on=f"{RECEIPTS} a")
    await browser.shows("#detail h2", task)
    await browser.shows(".steps li", "SendMessage input-required", "GetTask", "SendMessage completed")
    await browser.press(ESCAPE)
    await browser.shows("#detail")
    await alice.send()
    await browser.shows(RECEIPTS, *["alice"] * 4)
    await browser.shows(":focus", task[:8])  # through the dialog, and through a refresh

    await browser.press(ENTER, on=f"{RECEIPTS} a")
    await browser.shows(".steps li", (await scene.inbound.receipts())[0]["request_id"])
    assert await browser.complaints() == []


async def test_receipts_show_their_user_and_are_filtered_by_user_and_txn(browser, start, tmp_path):
    issuer = await start(Issuer())
    (travel, _, rooms), _ = await line_of_three(start, tmp_path, issuer)
    await ask(travel, issuer.token(sub="ann"))
    await ask(travel, issuer.token(sub=HTML))
    txn = (await rooms.receipts())[0]["txn"]
    await browser.open(rooms.admin_url)

    await browser.press(f"jwt:{issuer.url}#ann" + ENTER, on="[name=user]")
    await browser.shows(RECEIPTS, "for ann", "for ann")
    await browser.click("[data-key=clear]")
    await browser.press(txn + ENTER, on="[name=txn]")
    await browser.shows(RECEIPTS, f"for {HTML[:6]}", f"for {HTML[:6]}")
    await browser.click(f"{RECEIPTS} a")
    await browser.shows(".steps li", f"{HTML} Via {did('travel')}, {did('hotels')}")
    assert await browser.complaints() == []


async def test_a_day_is_drawn_in_wider_bars_and_a_pause_holds_the_page(browser, scene):
    await scene.caller("alice").send()
    await browser.open(scene.inbound.admin_url)
    await browser.click("#periods a:last-child")
    await browser.shows("#readout .faint", "Calls in 24 minutes")

    await browser.click("#pause")
    await scene.caller("bob").send()
    await browser.value("new Promise(done => setTimeout(done, 4000))")  # longer than a refresh
    await browser.shows(f"#status, {RECEIPTS}", "Paused", "alice")
    await browser.click("#pause")
    await browser.shows(f"#status, {RECEIPTS}", "Live", "bob", "alice")


async def test_older_receipts_are_paged(browser, scene):
    await scene.caller("bob").send()
    for _ in range(25):
        await scene.caller("alice").send()
    await browser.open(scene.inbound.admin_url)

    await browser.shows(RECEIPTS, *["alice"] * 25)
    await browser.click("[data-key=older]")
    await browser.shows(RECEIPTS, "bob")
    await browser.shows("#pages a", "Newest")


async def test_html_from_callers_agents_and_the_registry_stays_text(browser, stage, start):
    task = {"id": f"{HTML}\u202e#&=", "contextId": HTML, "status": {"state": "TASK_STATE_COMPLETED"}}
    registry = await start(Registry())
    registry.add(did("mallory"), "javascript:x()", name=HTML, capabilities=[HTML], trustScore=1)
    registry.add(did("odd"), name={"not": "text"}, status=HTML, capabilities=7, trustScore=0)
    agent = await start(Stub(lambda _: {"task": task}))
    scene = await stage(agent=agent, scores={}, outbound=False, inbound={"registry": {"url": registry.url}})
    assert (await scene.caller("mallory").send(context=HTML, messageId=HTML)).task == task["id"]
    await browser.open(scene.inbound.admin_url)

    await browser.shows(AGENTS, "hotels", HTML, HTML[:10])
    await browser.shows(RECEIPTS, f"{HTML} hotels")
    await browser.click(FIRST_TASK)
    await browser.shows("#detail h2", f"{HTML}\\u202e#&=")
    await browser.shows(".steps li", f"Context {HTML} Message {HTML}")

    assert await browser.value("document.querySelectorAll('body script, main img, dialog img').length") == 0
    assert await browser.value("[...document.links].every(link => link.getAttribute('href')[0] === '#')")
    assert await browser.complaints() == []


async def test_failures_are_explained_and_pass(browser, stage, start):
    registry = await start(Registry())
    settings = {"registry": {"url": registry.url, "cache": "0", "max_stale": "0"}}
    scene = await stage(outbound=False, inbound=settings)
    await scene.caller("alice").send()
    registry.down = True

    await browser.open(f"{scene.inbound.admin_url}/#outcome=replaid")
    await browser.shows(".problem", "the registry failed", "did you mean REPLAYED?")
    await browser.shows(AGENTS, "hotels", "alice", "bob")
    await browser.click("[data-key=clear]")
    await browser.shows(RECEIPTS, "alice")

    await scene.inbound.stop()
    await browser.shows(".problem", *["The proxy does not answer"] * 3)
    await browser.shows(f"#status, {RECEIPTS}", "Retrying", "alice")
    registry.down = False
    await scene.inbound.start()
    await browser.shows("#status, .problem", "Live")


async def test_a_phone_in_the_dark_with_the_token_as_password(browser, stage, tmp_path):
    (tmp_path / "token").write_text(token := "0123456789abcdef" * 2)
    scene = await stage(outbound=False, inbound={"admin": {"token_file": str(tmp_path / "token")}})
    await scene.caller("alice").send(context="c" * 200)

    await browser.open(scene.inbound.admin_url.replace("//", f"//me:{token}@"), width=360, scheme="dark")
    await browser.click(FIRST_TASK)
    await eventually(lambda: browser.texts(".steps li"))

    too_wide = "[...document.querySelectorAll('html, .content')].filter(e => e.scrollWidth > e.clientWidth)"
    assert await browser.value(too_wide) == []
    page = await browser.value("getComputedStyle(document.documentElement).backgroundColor.match(/\\d+/g)")
    assert max(map(int, page)) < 64


async def test_another_sites_page_may_link_to_the_console_and_not_call_its_api(browser, scene, start):
    wiki, admin = await start(Stub(lambda _: {})), scene.inbound.admin_url
    await browser.open(wiki.url.replace("127.0.0.1", "localhost"))

    post = "fetch(arguments[0], {method: 'POST', mode: 'no-cors', body: '{}'}).then(() => 1, () => 1)"
    await browser.value(post, f"{admin}/api/revocations")
    await scene.inbound.logged(event="admin", path="/api/revocations", status=403)

    await browser.value("location.assign(arguments[0])", admin)
    await browser.shows(AGENTS, "hotels", "alice", "bob")
