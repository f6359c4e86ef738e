"""Signing in to the console."""

import asyncio
import time
from contextlib import closing
from http.cookies import SimpleCookie

import pytest
from yarl import URL

from a2a_proxy.server.admin import access
from tests.support.leaks import readable
from tests.support.names import did

TOKEN = "0123456789abcdef" * 2
SCRIPT = {"X-Requested-With": "console"}


@pytest.fixture
async def proxy(run_proxy, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    admin = {"token_file": str(tmp_path / "token")}
    return await run_proxy({"agents": {"alice": {"targets": {}}}, "admin": admin})


async def sign_in(proxy, token=TOKEN, **headers):
    reply = await proxy.admin("/api/session", "POST", json={"token": token}, headers=headers)
    assert reply.json == {"required": True, "signedIn": True}
    [cookie] = SimpleCookie(reply.headers["Set-Cookie"]).values()
    return cookie


def sent(cookie, value=None):
    return {"Cookie": f"other=1; {cookie.key}={value or cookie.value}"}


async def admits(proxy, headers):
    is_signed_in = (await proxy.admin("/api/session", headers=headers)).json["signedIn"]
    assert (await proxy.admin("/api/status", headers=headers)).status == (200 if is_signed_in else 401)
    return is_signed_in


async def test_a_session_works_on_every_replica_and_holds_no_token(proxy, start):
    assert not await admits(proxy, {})
    cookie = await sign_in(proxy, f" {TOKEN}\r\n")

    assert await admits(proxy, sent(cookie)) and await admits(await start(proxy.replica()), sent(cookie))
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "Strict", "")
    assert TOKEN not in readable([cookie.OutputString(), proxy.logs])
    assert (await sign_in(proxy, Origin=proxy.admin_url.replace("http", "https")))["secure"]


async def test_a_wrong_token_gets_no_cookie_and_no_prompt_of_the_browsers(proxy):
    wrong = [await proxy.admin("/api/session", "POST", json={"token": t}) for t in ("", TOKEN[:-1], "é")]
    for reply in (*wrong, await proxy.admin("/api/stats", headers=SCRIPT)):
        assert reply.status == 401 and "Set-Cookie" not in reply.headers
        assert reply.headers["WWW-Authenticate"].startswith("Bearer")
    for body in (None, [], {"token": 1}):
        assert (await proxy.admin("/api/session", "POST", json=body)).status == 400


async def test_a_session_ends_with_its_time_or_its_token_and_cannot_be_prolonged(
    proxy, tmp_path, monkeypatch
):
    cookie = await sign_in(proxy)
    monkeypatch.setattr(access, "SESSION_SECONDS", -1)
    expired = await sign_in(proxy)
    prolonged = f"1.{int(time.time()) + 60}.{expired.value.rpartition('.')[2]}"

    for value in (expired.value, prolonged, "1..", "x", "é", "1.x.y"):
        assert not await admits(proxy, sent(cookie, value)), value
    (tmp_path / "token").write_text(TOKEN[::-1])
    await proxy.reload()
    assert not await admits(proxy, sent(cookie))


async def test_signing_out_removes_the_cookie(proxy):
    cookie = await sign_in(proxy)
    reply = await proxy.admin("/api/session", "DELETE", headers=sent(cookie))

    removed = SimpleCookie(reply.headers["Set-Cookie"])[cookie.key]
    assert (reply.json["signedIn"], removed.value, removed["max-age"]) == (False, "", "0")


async def test_another_page_can_do_nothing_with_the_cookie(proxy):
    cookie, elsewhere = sent(await sign_in(proxy)), {"Origin": "http://127.0.0.1:1"}

    async def block(headers):
        return (await proxy.admin("/api/blocks", "POST", json={"who": did("bob")}, headers=headers)).status

    assert [await block(cookie | more) for more in ({}, SCRIPT | elsewhere, SCRIPT)] == [401, 403, 200]
    for method in ("POST", "DELETE"):
        assert (
            await proxy.admin("/api/session", method, json={"token": TOKEN}, headers=elsewhere)
        ).status == 403


async def test_without_a_token_nobody_signs_in(run_proxy):
    proxy = await run_proxy({"agents": {"alice": {"targets": {}}}})
    assert (await proxy.admin("/api/session")).json == {"required": False, "signedIn": True}


async def test_a_stranger_gets_nothing_to_test_guesses_of_the_token_against(proxy):
    """The cookie's name is made from the token."""
    for method in ("GET", "DELETE"):
        assert "Set-Cookie" not in (await proxy.admin("/api/session", method)).headers


async def written(proxy, rest):
    """Begins to sign in, and returns the status line of the reply."""
    url = URL(proxy.admin_url)
    reader, writer = await asyncio.open_connection(url.host, url.port)
    with closing(writer):
        writer.write(b"POST /api/session HTTP/1.1\r\nHost: localhost\r\n" + rest)
        return await asyncio.wait_for(reader.readline(), 2)


async def test_a_stranger_cannot_hold_a_connection_with_a_sign_in_that_never_ends(proxy):
    await proxy.reload({"limits": {"request": "200ms"}})
    assert b" 408 " in await written(proxy, b"Content-Length: 100\r\n\r\n{")


@pytest.mark.parametrize("cookie", ['a="\\012"', "a=\\; ;;=", "$Path=1; expires=x", "a b=c"])
async def test_an_odd_cookie_is_no_session(proxy, cookie):
    assert not await admits(proxy, {"Cookie": cookie})
