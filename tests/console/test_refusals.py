"""Finding out why a call was refused."""

import asyncio
import re
import time

from tests.console.browser import ENTER, ESCAPE
from tests.console.console import AGENTS, RECEIPTS, REFUSALS, TOTALS, filter_by, look
from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did
from tests.support.redis import RedisServer
from tests.support.waiting import eventually


async def test_the_reason_of_an_unsigned_call_leads_to_its_cause(browser, scene):
    await scene.caller("bob").send()
    reply = await scene.caller("curl", "0.3", sign=UNSIGNED).call("get", "1")
    request = reply.headers["X-Request-Id"]
    cause = (await scene.inbound.logged(request_id=request))["detail"]
    await browser.open(scene.inbound.admin_url)

    await browser.click("#reasons a[data-key=SIGNATURE_REQUIRED]")

    await browser.shows(
        f"{REFUSALS} td", "UTC", "anonymous", "hotels", f"SIGNATURE_REQUIRED {cause}", request
    )
    await browser.shows("#receipts .empty", "The refusals above left no receipt")
    await look(browser, "reason")
    assert await browser.complaints() == []


async def test_a_registered_callers_expired_misdirected_and_malformed_calls_are_explained(browser, scene):
    slow = scene.caller("alice")
    slow.clock_error = -3600
    await slow.send()
    await Caller("alice", scene.url, did("flights")).send()
    await scene.caller("alice").raw(b'{"jsonrpc": "2.0"').send()
    await scene.caller("bob").send()
    await browser.open(scene.inbound.admin_url)

    await filter_by(browser, party="Alice")

    await browser.shows(
        REFUSALS,
        *(f"alice unverified hotels {each}" for each in ("MALFORMED", "WRONG_AUDIENCE", "SIGNATURE_EXPIRED")),
    )
    await browser.click(f"{REFUSALS} a")
    await browser.shows("#detail [data-key=Caller] dd", f"alice {did('alice')} unverified")


async def test_a_request_id_finds_the_refusal_and_the_line_of_its_rule(browser, scene):
    request = (await scene.caller("bob").send()).headers["X-Request-Id"]
    for _ in range(6):
        await scene.caller("nobody", sign=UNSIGNED).send()
    await browser.open(scene.inbound.admin_url)
    await browser.shows(REFUSALS, *["anonymous"] * 5)
    await browser.click("[data-key=more]")
    await browser.shows(REFUSALS, *["anonymous"] * 6, "bob")

    await filter_by(browser, request=f"{request} ")
    await browser.shows(REFUSALS, "bob hotels TRUST_SCORE_BELOW_THRESHOLD")
    await browser.press(ENTER, on=f"{REFUSALS} a")

    await browser.shows("#detail [data-key=Setting] dd", "callers.min_trust")
    (setting,) = await browser.texts("#detail [data-key=Setting] dd")
    line = int(re.search(r"a2a-proxy\.yaml:(\d+)", setting)[1])
    assert scene.inbound.path.read_text().splitlines()[line - 1].strip() == "min_trust: 50"
    await look(browser, "refusal")
    await browser.click("#detail [data-key=receipt]")
    await browser.click(f"{RECEIPTS} a")
    await browser.shows("#detail .lead", (await scene.inbound.logged(request_id=request))["detail"])
    await browser.press(ESCAPE)
    await browser.shows("#detail")


async def test_audit_mode_counts_and_filters_what_it_would_refuse(browser, stage):
    callers = {"min_trust": 50, "deny": [did("carol")]}
    scores = {"alice": 90, "bob": 40, "carol": 70}
    scene = await stage(hotels={"mode": "audit", "callers": callers}, scores=scores, outbound=False)
    for name in ("alice", "bob", "bob", "carol"):
        assert (await scene.caller(name).send()).state == "completed"
    await browser.open(scene.inbound.admin_url)

    await browser.shows(TOTALS, "Calls 4", "Refused 0", "Would refuse 3 75.0%")
    await browser.shows("#reasons .waived li", "TRUST_SCORE_BELOW_THRESHOLD 2", "CALLER_DENIED 1")
    await look(browser, "audit")
    await browser.click("#totals a")
    await browser.shows(RECEIPTS, "carol", "bob", "bob")
    await browser.click("#reasons a[data-key=CALLER_DENIED]")
    await browser.shows(RECEIPTS, "carol hotels SendMessage completed would refuse CALLER_DENIED")
    await browser.shows(REFUSALS, "carol hotels would refuse CALLER_DENIED")
    await browser.shows(f"{REFUSALS} .cause.faint", "callers.deny at a2a-proxy.yaml:")


async def test_refusals_during_a_store_outage_show_at_once_and_stay(browser, stage, tmp_path):
    with RedisServer(tmp_path) as redis:
        scene = await stage(store=redis.url, outbound=False)
        await browser.open(scene.inbound.admin_url)
        await browser.shows("#status", "Live")

        redis.kill()
        for _ in range(2):
            assert (await scene.caller("alice").send()).refusal == "STORE_UNAVAILABLE"

        await browser.shows("#problems .problem", "The store is down")
        await browser.shows(REFUSALS, *["alice hotels STORE_UNAVAILABLE"] * 2)
        await browser.shows("#status", "Degraded")
        await look(browser, "outage")

        await asyncio.to_thread(redis.start)
        await browser.shows("#status, .problem", "Live")
        await browser.shows("#reasons li", "STORE_UNAVAILABLE 2")
        await browser.shows(REFUSALS, *["STORE_UNAVAILABLE"] * 2)
        await scene.inbound.stop()


async def test_a_registered_caller_is_counted_after_110_strangers(browser, scene):
    await eventually(lambda: time.time() % 60 < 50)  # All the calls should fall in one minute.
    for number in range(110):
        await scene.caller(f"stranger {number}").send()
    for _ in range(3):
        await scene.caller("alice").send()

    await browser.open(scene.inbound.admin_url)

    await browser.shows(f"{AGENTS} [data-label=Calls]", "113", "3", "\u2013")
