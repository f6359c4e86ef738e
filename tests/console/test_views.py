"""Trees of calls, replicas, approvals and blocks."""

from tests.console.console import AGENTS, HTML, RECEIPTS, REFUSALS, filter_by, look
from tests.e2e.consent.hotel import hotel
from tests.e2e.policy.issuer import Issuer
from tests.e2e.trust.test_trace import ask, line_of_three
from tests.support.caller import Caller
from tests.support.names import did
from tests.support.ports import free_port
from tests.support.visitor import link_in


async def test_a_tree_of_calls_names_its_user(browser, start, tmp_path, redis_url):
    issuer = await start(Issuer())
    (travel, hotels, _), _ = await line_of_three(
        start, tmp_path, issuer, store=redis_url, store_prefix="tree"
    )
    hotels.registry = [hotels.registry[0] | {"name": "rooms"}, {"did": did("travel"), "name": "travel"}]
    await hotels.reload()
    await ask(travel, issuer.token(sub="ann"))
    await ask(travel, issuer.token(sub=HTML))
    await browser.open(hotels.admin_url)

    await filter_by(browser, user=f"jwt:{issuer.url}#ann")
    await browser.shows(RECEIPTS, "ann travel", *["for ann"] * 3)
    await look(browser, "users")
    await browser.click(f"{RECEIPTS} [data-key=tree]")

    await browser.shows("#detail dd", f"jwt:{issuer.url}#ann")
    await browser.shows(".tree li", "ann → travel", "travel → hotels for ann", "hotels → rooms for ann")
    await browser.shows(".tree .tag", "one side's word", "proved", "proved")
    lefts = await browser.value("[...document.querySelectorAll('.tree li')].map(li => li.offsetLeft)")
    assert lefts == sorted(set(lefts))
    await look(browser, "tree")

    await browser.click("#close")
    await filter_by(browser, txn=(await hotels.receipts())[0]["txn"])
    await browser.shows(RECEIPTS, *[HTML[:6]] * 4)
    await browser.click(f"{RECEIPTS}:last-child a")
    await browser.shows(".steps li", f"{HTML} Via {did('travel')}")
    assert await browser.complaints() == []


async def test_replicas_are_listed_with_the_cause_of_one_that_is_down(browser, agent, run_proxy):
    down = f"127.0.0.1:{free_port()}"
    proxy = await run_proxy({"agents": {"hotels": {"url": [agent.url, f"http://{down}"]}}})
    await browser.open(proxy.admin_url)
    while not await proxy.metric("a2a_proxy_agent_replicas", state="down"):
        assert (await Caller("alice", proxy.url("hotels"), did("hotels")).send()).state == "completed"

    await browser.shows("#replicas [data-label=State]", "up", "unreachable")
    _, replica = (await proxy.admin("/api/replicas")).json["items"][0]["replicas"]
    await browser.shows("#replicas tbody tr:last-child td", "hotels", down, "", replica["cause"], "0")
    await look(browser, "replicas")


async def test_an_approval_is_listed_while_it_waits(browser, start, tmp_path):
    place = await hotel(start, tmp_path)
    link = link_in(await place.caller().send(parts=[{"text": "secret plans"}, {"data": {"amount": 600}}]))
    await browser.open(place.proxy.admin_url)

    await browser.shows(
        "#approvals td", "UTC", "planner for ann", "hotels", "big", "#manager-*", "UTC", "Open"
    )
    assert await browser.value("document.querySelector('#approvals a').href") == link
    assert "secret plans" not in await browser.value("document.body.innerHTML")
    await browser.shows(f"{REFUSALS} .cause.faint", ": big")
    await look(browser, "approvals")


async def test_blocks_are_listed_while_they_hold(browser, scene):
    blocks = {"who": did("alice"), "reason": HTML}, {"who": "key:partner", "for": "2h"}
    for block in blocks:
        assert (await scene.inbound.admin("/api/blocks", "POST", json=block)).status == 200
    await scene.caller("alice").send()
    await browser.open(scene.inbound.admin_url)

    await browser.shows("#blocks tbody tr", "key:partner", f"alice {HTML}")
    await browser.shows("#blocks [data-label=Until]", "UTC", "no end")
    await browser.shows(AGENTS, "hotels", "alice blocked", "bob")
    await browser.shows(REFUSALS, "alice hotels BLOCKED")
    await look(browser, "blocks")

    for block in blocks:
        await scene.inbound.admin("/api/blocks", "DELETE", json=block)
    await browser.shows("#blocks")
