"""What an agent made with its first key still works once that key is retired and its file is gone."""

import pytest

from tests.e2e.consent.hotel import hotel
from tests.e2e.handles.trip import trip
from tests.e2e.rotation.keys import DocumentHost, give, rotate, steps
from tests.support.caller import UNSIGNED, Caller
from tests.support.exchange import fetch
from tests.support.names import identity, seed
from tests.support.visitor import Visitor, link_in
from tests.support.waiting import eventually

WEB = "did:web:hotels.example.com"


@pytest.fixture
async def host(start, tls):
    return await start(DocumentHost(tls))


async def test_the_document_lists_each_key_and_the_one_that_signs_first(stage):
    scene = await stage(hotels={"did": WEB}, outbound=False)

    for keys in steps("hotels"):
        await give(scene.inbound, "hotels", *keys)
        document = (await fetch(f"{scene.url}/did.json")).json

        ids = [identity(name, WEB).kid for name in keys]
        assert [method["id"] for method in document["verificationMethod"]] == ids
        assert document["authentication"] == document["assertionMethod"] == ids


async def test_a_change_within_a_key_file_is_noticed(stage):
    scene = await stage(hotels={"did": WEB}, outbound=False)
    await give(scene.inbound, "hotels", "hotels", "spare")

    async def is_published():
        return identity("next", WEB).kid in (await fetch(f"{scene.url}/did.json")).json["authentication"]

    (scene.inbound.directory / "spare.key").write_text(seed("next").hex())

    await eventually(is_published)


async def test_a_page_token_at_replicas_that_are_a_step_apart(stage, start, redis_url):
    scene = await stage(hotels={"did": WEB}, outbound=False, store=redis_url)
    replicas = [scene.inbound, await start(scene.inbound.replica())]
    callers = [Caller("alice", each.url("hotels"), WEB) for each in replicas]
    for _ in range(2):
        await callers[0].send()

    async def token_of(caller):
        return (await caller.call("list", params={"pageSize": 1})).result["nextPageToken"]

    first = await token_of(callers[0])
    for keys in steps("hotels"):
        for replica in replicas:
            await give(replica, "hotels", *keys)
            for here, there in (callers, callers[::-1]):
                for token in (first, await token_of(there)):
                    assert len((await here.call("list", params={"pageToken": token})).result["tasks"]) == 1


@pytest.mark.parametrize("is_rotated", [True, False])
async def test_a_scope_outlives_a_rotation_and_not_a_key_that_is_replaced(stage, host, is_rotated):
    host.keys = ["alice", "alice-next"]
    own = {"agents": {"alice": {"did": host.did}}}
    scene = await stage(scores={"alice": 90}, inbound=host.config, outbound=own)
    scoped = scene.local(headers={"Trust-Scope": "ann"})
    task = (await scoped.send("ask")).task

    await (rotate(scene.outbound, "alice") if is_rotated else give(scene.outbound, "alice", "alice-next"))

    reply = await scoped.send("done")
    assert (
        (reply.task, reply.state) == (task, "completed") if is_rotated else reply.refusal == "TASK_NOT_FOUND"
    )


async def test_a_handle_and_the_task_of_its_user(start, tmp_path, host):
    host.keys = ["planner", "planner-next"]
    world = await trip(start, tmp_path, {"require_user": True}, rules={"did": host.did})
    await world.back.reload(host.config)
    handle = await world.open_handle()
    task = (await world.onward(handle).send("ask")).task

    await rotate(world.front, "planner")

    assert (await world.onward(handle).send("done", task=task)).state == "completed"


async def test_a_waiting_request_and_a_session_on_the_consent_page(start, tmp_path):
    world, ann = await hotel(start, tmp_path, {"did": WEB}), Visitor()
    caller = Caller("alice", world.proxy.url("hotels"), sign=UNSIGNED, headers=world.issuer.bearer("ann"))
    link = link_in(await caller.send("refund 100"))
    await ann.open(link)

    await rotate(world.proxy, "hotels")

    assert link_in(await caller.send("refund 100")) == link
    assert await ann.open(link, follow=False) == 200 and "refund 100" in ann.text
    await ann.answer(link)
    assert (await caller.send("refund 100")).refusal is None
