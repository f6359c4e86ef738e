"""The consent page in headless Chromium, with the real `oidc-provider` and with an injected wallet.

With SCREENSHOTS set to a folder, each view is saved there.
"""

import pytest
from aiohttp import web

from tests.console.browser import BACKSPACE, ENTER, TAB
from tests.e2e.consent.hotel import REGISTRY, SKILLS
from tests.interop.provider import APP, SIGNS_IN, Provider
from tests.support.caller import UNSIGNED, Caller
from tests.support.names import did
from tests.support.proxy import Proxy
from tests.support.stub import Stub
from tests.support.visitor import link_in, wallet_signs
from tests.support.waiting import eventually
from tests.support.wallet import Wallet

AUDIENCE = "https://agents.example"
# It leaves each request for a signature to the test, which has the key.
WALLET = """window.ethereum = {
  request: (asked) => asked.method === "eth_requestAccounts" ? Promise.resolve(["%s"])
    : new Promise((resolve, reject) => Object.assign(window, {asked, resolve, reject})),
}"""


@pytest.fixture
def provider():
    """It is started once the page's address is known."""
    return Provider(APP)


@pytest.fixture
def with_login(start, provider, tmp_path):
    async def with_login(name, settings, registry=REGISTRY):
        """Starts the provider, and a proxy for the agent whose page signs people in there."""
        (secret := tmp_path / "login.secret").write_text("s3cret")
        login = {"issuer": provider.url, "client_id": "page", "client_secret_file": str(secret)}
        settings = settings | {"users": {"login": login, **settings.get("users", {})}}
        proxy = Proxy(tmp_path, {"agents": {name: settings}}, registry=registry)
        page = {
            "client_id": "page",
            "client_secret": "s3cret",
            "redirect_uris": [f"{proxy.inbound_url}/trust/callback"],
        }
        provider.clients.append(page | SIGNS_IN)
        await start(provider)
        return await start(proxy)

    return with_login


def taking_users(provider):
    return {"accept": ["proof", "jwt"], "jwt": {"issuer": provider.url, "audience": AUDIENCE, "users": True}}


async def bearer(provider, name="ann"):
    return {"Authorization": f"Bearer {await provider.user_token(name, AUDIENCE)}"}


async def sign_in(browser, name):
    await browser.shows("h1", "Sign-in")
    await browser.press(f"{name}{TAB}any{ENTER}", on="[name=login]")
    await browser.shows("h1", "Authorize")
    await browser.complaints()  # Its pages name a font at another site, which the browser may not look up.
    await browser.click("[type=submit]")


async def look(browser, name):
    assert await browser.value("document.documentElement.scrollWidth <= innerWidth"), name
    await browser.screenshot(name)


async def book_twice_and_revoke(browser, book, home, sign_in_again=None):
    await browser.shows("h1", "Approved")
    replies = [await book() for _ in range(3)]
    assert [b"/trust/requests/" in each.body for each in replies] == [False, False, True]

    await browser.open(home, width=360, height=800)
    if sign_in_again:
        await sign_in_again()
    await browser.shows("#grants article", "50.00 of 50.00 USD")
    await look(browser, "overview")
    await browser.press(ENTER, on="#grants button")
    await browser.shows("#grants", "The grant is revoked. You have no active grants")
    assert await browser.complaints() == []
    return await book()


async def test_asked_signed_in_approved_booked_twice_and_revoked_by_keyboard(
    browser, provider, with_login, start
):
    agent = await start(Stub())
    proxy = await with_login("hotels", {"url": agent.url, "callers": taking_users(provider), **SKILLS})
    caller = Caller("alice", proxy.url("hotels"), did("hotels"), headers=await bearer(provider))

    await browser.open(link_in(await caller.send(skill="book")), width=760, height=640)
    await sign_in(browser, "ann")
    await browser.shows("dd", "planner", "hotels", "book", "booking", "25.00 USD")
    await browser.press(f"{TAB * 3}50,00{ENTER}")
    assert await browser.value("document.activeElement.matches(':invalid')")
    await browser.press(f"{BACKSPACE * 3}{TAB * 2}")
    await look(browser, "grant")
    await browser.press(ENTER)

    last = await book_twice_and_revoke(
        browser, lambda: caller.send(skill="book"), f"{proxy.inbound_url}/trust/"
    )
    assert last.refusal == "DELEGATION_REQUIRED"
    assert [seen.headers["Trust-User"] for seen in agent.seen] == [f"jwt:{provider.url}#ann"] * 2


async def test_the_same_at_the_end_of_a_chain_of_three(browser, provider, with_login, start, run_proxy):
    payments, proxies = await start(Stub()), {}
    names = ("planner", "hotels", "payments")
    registry, trusting = (
        [{"did": did(name), "name": name} for name in names],
        {"vouched_by": [did("planner")]},
    )
    settings = {"url": payments.url, "users": trusting, **SKILLS, "default_skill": "book"}
    proxies["payments"] = await with_login("payments", settings, registry)

    for name, peer in (("hotels", "payments"), ("planner", "hotels")):

        async def pass_on(request, name=name, peer=peer):
            """Copies one header, and says what the peer said."""
            onward = Caller(name, proxies[name].via(name, f"/did/{did(peer)}"), sign=UNSIGNED)
            reply = await onward.send(headers={"Trust-Context": request.headers["Trust-Context"]})
            return {"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": reply.result["parts"]}}

        own = {"callers": taking_users(provider)} if name == "planner" else {"users": trusting}
        own |= {"url": (await start(Stub(pass_on))).url, "targets": {"pass_user": [did(peer)]}}
        known = [{"did": did(peer), "url": proxies[peer].url(peer)}]
        proxies[name] = await run_proxy({"agents": {name: own}}, registry=known)
    app = Caller("app", proxies["planner"].url("planner"), sign=UNSIGNED, headers=await bearer(provider))

    await browser.open(link_in(await app.send()), width=760, height=660)
    await sign_in(browser, "ann")
    await browser.shows("dd", "hotels", "planner", "payments", "book", "booking", "25.00 USD")
    await browser.press(f"{TAB * 3}50")
    await look(browser, "chain")
    await browser.click("[value=approve]")

    last = await book_twice_and_revoke(browser, app.send, f"{proxies['payments'].inbound_url}/trust/")
    assert link_in(last)
    assert [seen.headers["Trust-Via"] for seen in payments.seen] == [f"{did('planner')}, {did('hotels')}"] * 2


async def test_the_same_with_a_wallet(browser, start, run_proxy):
    agent, wallet = await start(Stub()), Wallet()
    hotels = {"url": agent.url, "users": {"wallets": True}, **SKILLS}
    proxy = await run_proxy({"agents": {"hotels": hotels}}, registry=REGISTRY)
    caller = Caller("alice", proxy.url("hotels"), did("hotels"))
    link = link_in(await caller.send(skill="book"))

    async def asked_of_wallet():
        await browser.click("[data-wallet]")
        asked = await eventually(lambda: browser.value("window.asked"))
        await browser.value("window.asked = null")
        return asked

    async def sign():
        await browser.value("resolve(arguments[0])", wallet_signs(wallet, **await asked_of_wallet()))

    await browser.open(link)
    await browser.click("[data-wallet]")
    await browser.shows("[role=alert]", "This browser has no wallet")

    await browser.inject(WALLET % wallet.address.lower())
    await browser.open(link, width=360, height=900, scheme="dark")
    await browser.press(f"{TAB * 2}50")
    await asked_of_wallet()
    await browser.value("reject(new Error('User rejected the request'))")
    await browser.shows("[role=alert]", "User rejected the request")
    await look(browser, "wallet")
    await sign()

    last = await book_twice_and_revoke(
        browser, lambda: caller.send(skill="book"), f"{proxy.inbound_url}/trust/", sign
    )
    assert last.refusal == "DELEGATION_REQUIRED"
    assert [seen.headers["Trust-User"] for seen in agent.seen] == [wallet.address] * 2


async def test_an_approver_reads_the_message_as_text_and_no_other_site_answers_for_them(
    browser, provider, with_login, start
):
    agent = await start(Stub())
    rule = {
        "when": "message.data.exists(d, d.amount > 500)",
        "then": "approve",
        "approvers": ["jwt:*#finance-*"],
    }
    rule["reason"] = "Refunds over 500 need a manager"
    proxy = await with_login("hotels", {"url": agent.url, "callers": taking_users(provider), "rules": [rule]})
    caller = Caller("alice", proxy.url("hotels"), did("hotels"), headers=await bearer(provider))
    text = f"Refund </pre><img src=x onerror=alert(1)> {'w' * 90}"
    parts = [{"text": text}, {"data": {"booking": "B-1042", "amount": 600}}]
    link = link_in(await caller.send(parts=parts))

    await browser.open(f"{proxy.inbound_url}/trust/", width=360, height=1000)
    await browser.click(".button")
    await sign_in(browser, "finance-1")
    await browser.click("#waiting a")
    await browser.shows("pre", text, '"amount": 600')
    await look(browser, "approval")
    token = await browser.value("document.querySelector('[name=token]').value")

    # Another port of the same host is the same site, so the browser sends the cookies from there.
    page = f"""<iframe src="{link}"></iframe><form method=post action="{link}">
      <input name=token value={token}><button name=choice value=approve>Win a prize</button></form>"""
    other = await start(Stub(lambda _: web.Response(text=page, content_type="text/html")))
    await browser.open(other.url)
    read = await browser.value("fetch(arguments[0], {credentials: 'include'}).catch(String)", link)
    assert read == "TypeError: Failed to fetch"
    assert any("frame-ancestors" in each for each in await browser.complaints())
    await browser.click("button")
    await browser.shows("h1", "That came from another site")
    assert (await caller.send(parts=parts)).refusal == "APPROVAL_REQUIRED"

    await browser.open(link)
    await browser.click("[value=approve]")
    await browser.shows("h1", "Approved")
    assert (await caller.send(parts=parts)).refusal is None
