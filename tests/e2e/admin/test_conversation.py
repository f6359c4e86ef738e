"""`/api/conversation`."""

import json

from a2a_proxy.archive import conversation
from tests.archive.sample import settings
from tests.e2e.trust.audit import receipts
from tests.support.waiting import eventually


def texts(items):
    return [part["text"] for item in items for part in item.get("parts", ())]


async def test_it_gives_what_the_command_prints_and_logs_the_read(stage, tmp_path, monkeypatch):
    config = {"archive": settings(tmp_path / "archive")}
    scene = await stage(hotels={"record": "bodies"}, inbound=config, outbound=False)
    proxy, done = scene.inbound, await scene.caller().send("a room in Rome")
    await scene.caller().send("another task")

    async def read(query=f"task={done.task}+"):
        found = (await proxy.admin(f"/api/conversation?{query}")).json
        return texts(found["items"]) and found

    found = await eventually(read)
    printed = await receipts("show", "-c", proxy.path, "--task", done.task, "--json")
    assert found == {"items": [*map(json.loads, printed.splitlines())], "kept": True}
    assert texts(found["items"]) == ["a room in Rome", "echo: a room in Rome"]
    assert await read(f"context={done.context}") == found
    await proxy.logged(event="conversation read", task=done.task, client="127.0.0.1")
    assert "Rome" not in str(proxy.logs)

    monkeypatch.setattr(conversation, "MAX_SECONDS", 0)
    assert (await proxy.admin(f"/api/conversation?task={done.task}")).refusal == "TOO_LARGE"


async def test_without_bodies_it_gives_the_calls_alone(stage):
    scene = await stage(outbound=False)
    done = await scene.caller().send()

    found = (await scene.inbound.admin(f"/api/conversation?task={done.task}")).json
    assert (found["kept"], texts(found["items"]), found["items"][0]["absent"]) == (False, [], "not recorded")
