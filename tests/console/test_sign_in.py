"""Signing in and out, and what other sites' pages may do."""

import pytest

from tests.console.browser import ENTER
from tests.console.console import AGENTS, RECEIPTS, look
from tests.support.stub import Stub

TOKEN, NEXT_TOKEN = "0123456789abcdef" * 2, "fedcba9876543210" * 2


@pytest.fixture
async def guarded(stage, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    scene = await stage(outbound=False, inbound={"admin": {"token_file": str(tmp_path / "token")}})
    await scene.caller("alice").send()
    await scene.caller("bob").send()
    return scene.inbound


async def sign_in(browser, token):
    await browser.shows("h2", "Sign in")
    await browser.press(token + ENTER)  # The field has the focus.


async def test_a_wrong_token_is_explained_and_the_right_one_lasts_until_signing_out(browser, guarded):
    await browser.open(f"{guarded.admin_url}/#party=bob")
    await sign_in(browser, "wrong")
    await browser.shows(".problem", "That is not the admin token")
    await look(browser, "sign-in")

    await sign_in(browser, f" {TOKEN} ")
    await browser.shows(RECEIPTS, "bob")
    await browser.open(guarded.admin_url)
    await browser.shows(RECEIPTS, "bob", "alice")
    await look(browser, "signed-in")
    assert await browser.value("[document.cookie, localStorage.length, sessionStorage.length]") == ["", 0, 0]

    await browser.click("#sign-out")
    await browser.shows("h2", "Sign in")
    assert "alice" not in await browser.value("document.body.innerHTML")
    await browser.open(guarded.admin_url)
    await browser.shows("h2, .problem", "Sign in")


async def test_a_changed_token_is_asked_for_and_the_view_returns(browser, guarded, tmp_path):
    await browser.open(guarded.admin_url)
    await sign_in(browser, TOKEN)
    await browser.click(f"{RECEIPTS} a")
    await browser.shows(".steps li", "bob")

    (tmp_path / "token").write_text(NEXT_TOKEN)
    await guarded.reload()

    await browser.shows("h2, .problem", "Sign in", "The admin token has changed")
    await sign_in(browser, NEXT_TOKEN)
    await browser.shows(".steps li", "bob")


async def test_another_sites_page_may_link_to_the_console_and_not_call_its_api(browser, scene, start):
    wiki, admin = await start(Stub(lambda _: {})), scene.inbound.admin_url
    await browser.open(wiki.url.replace("127.0.0.1", "localhost"))

    post = "fetch(arguments[0], {method: 'POST', mode: 'no-cors', body: '{}'}).then(() => 1, () => 1)"
    await browser.value(post, f"{admin}/api/revocations")
    await scene.inbound.logged(event="admin", path="/api/revocations", status=403)

    await browser.value("location.assign(arguments[0])", admin)
    await browser.shows(AGENTS, "hotels", "alice", "bob")
    await browser.shows(".masthead button", "Pause")
