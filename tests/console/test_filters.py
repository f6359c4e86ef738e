"""The filters find what the page shows."""

from tests.console.browser import ENTER
from tests.console.console import AGENTS, RECEIPTS, filter_by
from tests.support.caller import UNSIGNED
from tests.support.names import did
from tests.support.waiting import eventually

# It keeps the answers about receipts from the page while `window.held` is a list.
HOLD = """{
  const real = fetch;
  window.fetch = async (url, options) => {
    if (window.held && String(url).includes("api/receipts")) await new Promise((go) => held.push(go));
    return real(url, options);
  };
}"""


async def test_a_peer_that_is_only_called_is_found(browser, stage):
    scene = await stage()
    await scene.local("alice").send()
    await scene.local("bob").send()
    await browser.open(scene.outbound.admin_url)

    await browser.click(f"{AGENTS}:last-child a")

    await browser.shows("#filters a", "Clear")
    await browser.shows(RECEIPTS, "bob hotels", "alice hotels")
    await filter_by(browser, party="hotels", agent="BOB")
    await browser.shows(RECEIPTS, "bob hotels")


async def test_names_ids_and_the_outcome_columns_own_words_are_found(browser, stage):
    callers = {"accept": ["proof", "anonymous"], "deny": [did("bob")]}
    scene = await stage(hotels={"callers": callers}, outbound=False)
    task = (await scene.caller("alice").send("ask")).task
    await scene.caller("bob").send()
    await scene.caller("nobody", sign=UNSIGNED).send()
    await scene.caller("carol").send("direct")
    await browser.open(scene.inbound.admin_url)
    await browser.shows(RECEIPTS, "did:key", "anonymous", "bob", "alice")
    rows, outcomes = await browser.texts(RECEIPTS), await browser.texts(f"{RECEIPTS} .outcome")
    assert outcomes == ["answered", "completed", "CALLER_DENIED", "input-required"]

    for typed, index in (
        ({"party": "ALICE"}, 3),
        ({"party": "anonymous"}, 1),
        ({"party": "lic"}, 3),
        ({"party": f"{did('carol')} "}, 0),
        ({"task": f"{task} "}, 3),
        ({"outcome": "completed"}, 1),
        ({"outcome": "CALLER_DENIED"}, 2),
        ({"outcome": "input-required"}, 3),
        ({"outcome": "answered", "party": did("carol")[-10:]}, 0),
    ):
        await filter_by(browser, **typed)
        await browser.shows(RECEIPTS, rows[index])

    await filter_by(browser, party="dave", outcome="caller left")
    await browser.shows(
        "#receipts .empty", "No receipt in the store has caller or callee “dave” and outcome “caller left”."
    )
    await filter_by(browser, task=task[:8])
    await browser.shows("#receipts .empty", "must be given whole")
    await browser.shows("#receipts .empty a", "its conversation")
    await filter_by(browser, outcome="replaid")
    await browser.shows("#receipts .problem", "did you mean REPLAYED?")
    await browser.shows("#status", "Live")


async def test_a_link_with_the_older_caller_filter_still_works(browser, scene):
    await scene.caller("alice").send()
    await scene.caller("bob").send()

    await browser.open(f"{scene.inbound.admin_url}/#caller={did('bob')}")

    await browser.shows(RECEIPTS, "bob")
    await browser.click("[data-key=clear]")
    await browser.shows(RECEIPTS, "bob", "alice")


async def test_a_new_filter_shows_that_it_loads_and_not_the_old_rows(browser, scene):
    await scene.caller("alice").send()
    await scene.caller("bob").send()
    await browser.inject(HOLD)
    await browser.open(scene.inbound.admin_url)
    await browser.shows(RECEIPTS, "bob", "alice")

    await browser.value("window.held = []")
    await browser.press("alice" + ENTER, on="[name=party]")

    await browser.shows(f"#receipts .empty, {RECEIPTS}", "Loading…")
    await browser.value("held.forEach(go => go())")
    await browser.shows(RECEIPTS, "alice")


async def test_a_half_typed_filter_outlasts_a_change_of_period(browser, scene):
    await browser.open(f"{scene.inbound.admin_url}/#agent=hotels")
    await eventually(lambda: browser.texts("#periods a"))
    await browser.press("ali", on="[name=party]")

    await browser.tap("#periods a", "mouse")

    await browser.shows("#chart", "No calls in the last 15 min")
    typed = await browser.value("Object.fromEntries(new FormData(document.querySelector('#filters')))")
    assert (typed["party"], typed["agent"]) == ("ali", "hotels")
