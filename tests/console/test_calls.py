"""Totals, receipts and timelines tell what happened."""

import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web
from typer.testing import CliRunner

from a2a_proxy.cli import init_listeners
from a2a_proxy.cli.app import app
from tests.cli.test_send import send
from tests.console.console import AGENTS, FIRST_TASK, HTML, RECEIPTS, REFUSALS, TOTALS, filter_by, look
from tests.support.caller import UNSIGNED
from tests.support.names import did
from tests.support.ports import free_port
from tests.support.registry import Registry
from tests.support.runners import InLoop
from tests.support.stub import Stub


async def test_an_idle_proxy_says_so_and_then_follows_its_traffic(browser, scene):
    scene.inbound.registry += [
        {"did": did("rail"), "name": "rail", "trust_score": 20, "url": f"http://127.0.0.1:{free_port()}"},
        {"did": did("rogue"), "name": "rogue", "status": "suspended"},
    ]
    await scene.inbound.reload()
    await browser.open(scene.inbound.admin_url)
    await browser.shows(".empty", "No calls in the last hour", "Nothing was refused", "No receipts yet")
    await browser.shows("h2", "Traffic", "Filters", "Receipts", "Agents")
    await browser.shows(
        AGENTS, "95 live", "90 only calls", "40 only calls", "20 not live", "no score suspended"
    )
    await look(browser, "idle")

    await scene.caller("alice").send()
    await scene.caller("bob").send()
    await scene.caller("stranger").send()
    await scene.caller("nobody", sign=UNSIGNED).send()

    await browser.shows("#totals dd", "4", "3 75.0%", "≤", "≤")
    await browser.shows("#reasons li", "TRUST_SCORE_BELOW_THRESHOLD 2", "SIGNATURE_REQUIRED 1")
    await browser.shows(RECEIPTS, did("stranger")[-6:], "bob hotels SendMessage TRUST", "alice hotels")
    await browser.shows(f"{AGENTS} [data-label=Calls]", "4", "1", "1", "\u2013", "\u2013")
    answered, refused = [
        await browser.value(
            "[...document.querySelectorAll(arguments[0])].reduce((sum, bar) => sum + bar.offsetHeight, 0)",
            f".bars .{kind}",
        )
        for kind in ("answered", "refused")
    ]
    assert refused / answered == pytest.approx(3, abs=0.1)
    await look(browser, "traffic")
    await browser.click("#periods a:last-child")
    await browser.shows("#readout .faint", "Calls in 24 minutes")
    assert await browser.complaints() == []


async def test_an_agents_errors_and_failed_tasks_are_not_shown_as_answered(browser, stage, start):
    def error(code):
        return web.json_response({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "No"}})

    def task(state):
        return {"task": {"id": state, "contextId": "c", "status": {"state": f"TASK_STATE_{state}"}}}

    answers = [task("COMPLETED"), web.Response(status=500), error(-32603), error(-32002), task("FAILED")]
    scene = await stage(agent=await start(Stub(lambda _: answers.pop(0))), outbound=False)
    alice = scene.caller("alice")
    for operation in ("send", "send", "send", "cancel", "send"):
        await alice.call(operation, "COMPLETED" if operation == "cancel" else None)
    await browser.open(scene.inbound.admin_url)

    errors = "agent error -32002", "agent error -32603", "agent error HTTP 500"
    await browser.shows(f"{RECEIPTS} .failed", "failed", *errors)
    await browser.shows(f"{RECEIPTS} .answered", "completed")
    await browser.shows(TOTALS, "Calls 5", "Refused 0", "Agent errors 4")
    await look(browser, "errors")
    await browser.click("#totals a")
    await browser.shows(RECEIPTS, "failed", *errors)
    await filter_by(browser, outcome="agent error -32002")
    await browser.shows(RECEIPTS, "CancelTask")


async def test_the_readmes_first_send_is_one_call_one_row_and_one_step(
    browser, agent, start, tmp_path, monkeypatch
):
    inbound, _, admin = ports = free_port(), free_port(), free_port()
    monkeypatch.setattr(init_listeners, "PORTS", ports)
    monkeypatch.setattr(init_listeners, "GRPC_PORTS", (free_port(), free_port()))
    config = SimpleNamespace(path=tmp_path / "a2a-proxy.yaml")
    await asyncio.to_thread(CliRunner().invoke, app, ["init", agent.url, "-c", str(config.path)])
    await start(InLoop(config))
    assert (await send(config, f"http://127.0.0.1:{inbound}", "hello")).exit_code == 0

    await browser.open(f"http://127.0.0.1:{admin}")

    await browser.shows(TOTALS, "Calls 1", "Refused 0")
    await browser.shows(f"{AGENTS} [data-label=Calls]", "1")
    await browser.shows(RECEIPTS, "hotels hotels SendMessage completed")
    await browser.click(FIRST_TASK)
    await browser.shows(".steps li", "sent and received")


async def test_a_task_with_230_polls_keeps_its_start_and_its_end(browser, scene):
    alice = scene.caller("alice")
    task = (await alice.send("ask")).task
    for _ in range(230):
        await alice.call("get", task)
    await alice.call("send", task, text="done")
    await browser.open(scene.inbound.admin_url)

    await browser.click(FIRST_TASK)

    await browser.shows(
        ".steps li", "SendMessage input-required", "GetTask 230 times input-required", "SendMessage completed"
    )
    await browser.shows("#detail nav")
    await look(browser, "timeline")

    for _ in range(770):
        await alice.call("get", task)
    await browser.click("[data-key=later]")
    await browser.shows(".steps li", "GetTask 2 times completed")
    await browser.click("[data-key=earlier]")
    await browser.shows(".steps li:first-child", "SendMessage input-required")


async def test_html_from_callers_agents_and_the_registry_stays_text(browser, stage, start):
    task = {"id": f"{HTML}\u202e#&=", "contextId": HTML, "status": {"state": "TASK_STATE_COMPLETED"}}
    registry = await start(Registry())
    registry.add(did("mallory"), "javascript:x()", name=HTML, capabilities=[HTML], trustScore=1)
    registry.add(did("odd"), name={"not": "text"}, status=HTML, capabilities=7, trustScore=0)
    agent = await start(Stub(lambda _: {"task": task}))
    scene = await stage(agent=agent, scores={}, outbound=False, inbound={"registry": {"url": registry.url}})
    assert (await scene.caller("mallory").send(context=HTML, messageId=HTML)).task == task["id"]
    await scene.caller("mallory").send(edit=lambda body: body.update(method=HTML))
    await browser.open(scene.inbound.admin_url)

    await browser.shows(AGENTS, "hotels", HTML, HTML[:10])
    await browser.shows(RECEIPTS, f"{HTML} hotels")
    await browser.shows(REFUSALS, "<img src=x>")
    await browser.click(FIRST_TASK)
    await browser.shows("#detail h2", f"{HTML}\\u202e#&=")
    await browser.shows(".steps li", f"Context {HTML} Message {HTML}")

    assert await browser.value("document.querySelectorAll('body script, main img, dialog img').length") == 0
    assert await browser.value("[...document.links].every(link => link.getAttribute('href')[0] === '#')")
    assert await browser.complaints() == []
