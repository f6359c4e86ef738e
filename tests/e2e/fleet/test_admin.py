"""Who may use the admin listener."""

import asyncio
import threading
from base64 import b64encode

import pytest

from a2a_proxy.telemetry import metrics
from tests.support.exchange import fetch
from tests.support.leaks import readable
from tests.support.ports import free_port
from tests.support.waiting import eventually

TOKEN = "0123456789abcdef" * 2
PAGE = (("GET", "/"), ("GET", "/console.js"))
OPEN = ("/healthz", "/readyz", "/metrics")
GUARDED = (
    *(("GET", f"/api/{name}") for name in ("stats", "receipts", "agents", "refusals", "status", "approvals")),
    ("GET", "/api/conversation?task=t"),
    ("GET", "/api/trees?txn=t"),
    ("DELETE", "/api/cache"),
    ("POST", "/api/revocations"),
)


@pytest.fixture
def admin(run_proxy, agent):
    return lambda **settings: run_proxy({"agents": {"hotels": {"url": agent.url}}, "admin": settings})


@pytest.fixture
def token_file(tmp_path):
    (path := tmp_path / "admin.token").write_text(f"{TOKEN}\n")
    return path


async def verdicts(proxy, headers, routes=GUARDED):
    """Each different refusal among the guarded routes, or None for those that answer."""
    body = {"user": "0x" + "11" * 20}
    replies = [
        await proxy.admin(path, method, headers=headers, json=body if method == "POST" else None)
        for method, path in routes
    ]
    return {reply.refusal for reply in replies}


def basic(text):
    return {"Authorization": f"Basic {b64encode(text.encode()).decode()}"}


async def test_the_token_guards_all_but_health_metrics_and_the_empty_page(admin, token_file):
    proxy = await admin(token_file=str(token_file))

    assert {(await proxy.admin(path)).status for path in OPEN} == {200}
    assert await verdicts(proxy, {}, PAGE) == {None}
    assert (await proxy.admin("/api/stats")).headers["WWW-Authenticate"].startswith("Basic ")
    for good in ({"Authorization": f"Bearer {TOKEN}"}, {"Trust-Token": TOKEN}, basic(f"anyone:{TOKEN}")):
        assert await verdicts(proxy, good) == {None}
    for bad in ("", "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}0", "Bearer é", "Basic é", "Basic =a"):
        assert await verdicts(proxy, {"Authorization": bad}) == {"CREDENTIAL_INVALID"}
    assert await verdicts(proxy, basic(f"{TOKEN}:")) == {"CREDENTIAL_INVALID"}
    assert TOKEN[:-1] not in readable(proxy.logs)


async def test_a_changed_token_ends_the_old_one(admin, token_file):
    proxy = await admin(token_file=str(token_file))

    token_file.write_text(TOKEN[::-1])
    await proxy.logged(event="reloaded")

    assert await verdicts(proxy, {"Trust-Token": TOKEN}) == {"CREDENTIAL_INVALID"}
    assert await verdicts(proxy, {"Trust-Token": TOKEN[::-1]}) == {None}


async def test_off_loopback_it_needs_a_token(admin):
    url = f"http://127.0.0.1:{(port := free_port())}"
    await admin(listen=f"0.0.0.0:{port}")

    assert {(await fetch(url + path)).status for path in OPEN} == {200}
    closed = (*GUARDED, *PAGE, ("POST", "/api/session"))
    assert {(await fetch(url + path, method)).refusal for method, path in closed} == {"CALLER_DENIED"}


async def test_other_origins_and_hosts_are_refused(admin):
    proxy = await admin(public_url="https://console.example.com")
    ours = {"Host": "console.example.com", "Origin": "https://console.example.com"}

    for headers in ({}, {"Origin": proxy.admin_url}, {"Host": "localhost:1234"}, ours):
        assert await verdicts(proxy, headers) == {None}
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert await verdicts(proxy, headers, (*GUARDED, PAGE[1])) == {"CALLER_DENIED"}, headers
        assert (await proxy.admin("/", headers=headers)).status == 200  # any site may link to the empty page
    for headers in ({"Host": "other.example", "Origin": "http://other.example"}, {"Host": "["}):
        assert await verdicts(proxy, headers) == {"CALLER_DENIED"}, headers


async def test_the_console_may_load_nothing_from_elsewhere_and_be_in_no_frame(admin):
    headers = (await (await admin()).admin("/")).headers
    policy = dict(rule.split(maxsplit=1) for rule in headers["Content-Security-Policy"].split(";"))

    assert set(policy.values()) == {"'none'", "'self'"}
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert headers["X-Content-Type-Options"] == "nosniff"


async def test_other_requests_are_served_while_the_metrics_are_written(admin, monkeypatch):
    proxy, write = await admin(), metrics.generate_latest
    has_begun, may_end = threading.Event(), threading.Event()

    def write_slowly(registry):
        has_begun.set()
        assert may_end.wait(5)
        return write(registry)

    monkeypatch.setattr(metrics, "generate_latest", write_slowly)
    scrape = asyncio.create_task(proxy.admin("/metrics"))
    await eventually(has_begun.is_set)
    assert (await proxy.admin("/healthz")).status == 200
    may_end.set()

    assert b"a2a_proxy_store_up 1" in (await scrape).body


async def test_bad_questions_get_clear_answers(admin):
    proxy = await admin()

    for path, status, said in (
        ("/api/stats?minutes=0", 400, "`minutes` must be 1 to"),
        ("/api/stats?minutes=%C2%B2", 400, "`minutes` must be 1 to"),
        ("/api/agents?limit=-1", 400, "`limit` must be 1 to"),
        ("/api/agents?" + "did=x&" * 101, 400, "at most 100"),
        ("/api/refusals?waived=perhaps", 400, "`waived` must be true or false"),
        ("/api/refusals?outcome=would+refuse+nothing", 400, "`outcome` must be"),
        ("/api/receipts?order=random", 400, "`order` must be newest or oldest"),
        ("/api/conversation?request=+", 400, "name a `task`"),
        ("/api/conversation?task=t&since=1h", 400, "name a `task`"),
        ("/api/receipts?aliases=x", 400, "unknown filter"),
        ("/api/receipts?cursor=x", 400, "`cursor`"),
        ("/api/receipts?colour=red", 400, "unknown filter"),
        ("/api/receipts?since=0001-01-01T00:00%2B23:59&until=soon", 400, "`until` must be a time"),
        ("/api/grants/nobody/1", 400, "address"),
        ("/console/../admin.py", 404, "the admin listener has no GET"),
    ):
        reply = await proxy.admin(path)
        assert (reply.status, said in reply.error["message"]) == (status, True), reply
