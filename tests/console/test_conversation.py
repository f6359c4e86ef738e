"""What was said, where bodies are kept."""

import asyncio

import pytest

from tests.archive.sample import settings
from tests.console.console import FIRST_TASK, HTML, RECEIPTS, look
from tests.e2e.trust.audit import receipts
from tests.support.waiting import eventually


@pytest.fixture
async def scene(stage, tmp_path):
    config = {"archive": settings(tmp_path / "archive")}
    return await stage(hotels={"record": "bodies"}, inbound=config, outbound=False)


async def archived(proxy, task, text):
    async def has_it():
        return text.encode() in (await proxy.admin(f"/api/conversation?task={task}")).body

    await eventually(has_it)


async def test_a_task_is_read_as_a_conversation_until_it_is_erased(browser, scene):
    alice, proxy = scene.caller("alice"), scene.inbound
    task = (await alice.send("ask")).task
    parts = [{"text": f"A room in Rome\n{HTML}"}, {"data": {"nights": 2}}, {"url": "javascript:x()"}]
    await alice.call("send", task, parts=parts)
    await alice.call("send", task, text="done")
    await archived(proxy, task, "echo: done")
    await browser.open(proxy.admin_url)

    await browser.click(FIRST_TASK)
    await browser.click("[data-key=conversation]")

    said = "ask", "What else?", f"A room in Rome {HTML}", '"nights":2', "javascript:x()", "What else?", "done"
    await browser.shows(".said", *said, "echo: done")
    await browser.shows(".messages li:first-child p", "alice → hotels", "ask", "signed by the caller")
    await browser.shows(".messages li:last-child .basis.answered", "signed by the agent")
    assert await browser.value("document.querySelectorAll('.messages :is(script, img, a)').length") == 0
    await look(browser, "conversation")

    await receipts("erase", "-c", proxy.path, "--task", task)
    await asyncio.sleep(4)  # A refresh of the page does not read it again.
    assert len(await browser.texts(".said")) == 8
    await browser.click(".again")
    await browser.shows(".said")
    await browser.shows(".messages li:first-child", "erased")
    await look(browser, "erased")
    await browser.click("#close")
    await browser.shows(f"{RECEIPTS}:first-child", "UTC \u2013 \u2013 erase changed")
    assert await browser.complaints() == []


async def test_a_reply_without_a_task_is_read_from_its_receipt(browser, scene):
    await scene.caller("alice").send("direct")
    await archived(scene.inbound, (await scene.caller("bob").send("later")).task, "echo: later")
    await browser.open(scene.inbound.admin_url)

    await browser.click(f"{RECEIPTS}:last-child a")
    await browser.click("[data-key=said]")

    await browser.shows(".said", "direct", "echo: direct")


async def test_a_changed_body_is_an_alarm_and_its_text_is_not_shown(browser, scene, tmp_path):
    task = (await scene.caller("alice").send("pay 100")).task
    await archived(scene.inbound, task, "echo: pay 100")
    for file in (tmp_path / "archive").rglob("*"):
        if file.is_file() and b"pay 100" in (kept := file.read_bytes()):
            file.write_bytes(kept.replace(b"pay 100", b"pay 900"))

    await browser.open(f"{scene.inbound.admin_url}/#conversation={task}")

    await browser.shows(".messages .problem", "its request was changed")
    await browser.shows(".messages .lead")
    await look(browser, "changed")


async def test_an_archive_that_has_vanished_is_named(browser, scene, tmp_path):
    await archived(scene.inbound, (await scene.caller("alice").send()).task, "echo: hello")
    await browser.open(scene.inbound.admin_url)

    (tmp_path / "archive").rename(tmp_path / "elsewhere")
    (tmp_path / "archive").touch()
    await scene.caller("alice").send()

    await browser.shows("#status, #problems", "Degraded", "The archive is failing")
