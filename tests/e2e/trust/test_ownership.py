"""A task or context is visible only to the caller that started it."""

import asyncio
import re
from uuid import uuid4

import pytest
from a2a.utils.errors import TaskNotFoundError

from tests.support.caller import ENVELOPE, UNSIGNED
from tests.support.names import HTTP_PAIRS, VERSIONS
from tests.support.operations import OPERATIONS
from tests.support.stub import Stub

NOT_FOUND = "TASK_NOT_FOUND"
ON_A_TASK = [name for name in OPERATIONS if name not in ("list", "extended_card")]
HOOKS = {"webhooks": {"allow": ["hooks.example.com"]}}


def snake(name):
    return re.sub("([A-Z])", r"_\1", name).lower()


def in_snake_case(value):
    """Respells every key, in place."""
    for key in list(value) if isinstance(value, dict) else ():
        value[snake(key)] = in_snake_case(value.pop(key))
    return value


def attempts(caller, task, context, own, spell):
    """Every operation, and every place where an id can sit."""
    edit = in_snake_case if spell is snake else None
    for operation in ON_A_TASK:
        yield operation, caller.request(operation, task, edit=edit)
    places = {
        "contextId": {"context": context},
        "contextId beside an own task": {"task": own, "context": context},
        "referenceTaskIds": {"referenceTaskIds": [own, task]},
        "taskId beside the message": {"params": {"taskId": task}},
        "a webhook's taskId": {"params": {"configuration": {"taskPushNotificationConfig": {"taskId": task}}}},
    }
    for place, options in places.items():
        for operation in ("send", "stream"):
            yield f"{operation} with {place}", caller.request(operation, edit=edit, **options)
    if caller.version == "1.0":
        yield "list", caller.request("list", params={spell("contextId"): context})


def seen_by_caller(reply):
    varying = "date", "x-request-id", "trust-proof"
    headers = {k: v for k, v in reply.headers.items() if k.lower() not in varying}
    return reply.status, reply.phrase, headers, reply.events or reply.body


@pytest.mark.parametrize(("version", "binding"), HTTP_PAIRS)
async def test_anothers_ids_look_like_unknown_ones(stage, each_store, version, binding):
    hotels = HOOKS | {"callers": {"new_context_ids": False}}
    scene = await stage(store=each_store, hotels=hotels, outbound=False)
    alice, bob = scene.caller("alice", version, binding), scene.caller("bob", version, binding)
    hers, his = await alice.send("hold", wait=False), await bob.send("ask")
    scene.agent.seen.clear()

    for spell in (str, snake):
        foreign = attempts(bob, hers.task, hers.context, his.task, spell)
        unknown = attempts(bob, str(uuid4()), str(uuid4()), his.task, spell)
        for (name, request), (_, control) in zip(foreign, unknown, strict=True):
            reply, expected = await asyncio.gather(request.send(), control.send())
            assert reply.refusal == NOT_FOUND, (name, spell)
            assert seen_by_caller(reply) == seen_by_caller(expected), (name, spell)
            if binding == "JSONRPC":
                assert (reply.status, reply.error["code"]) == (200, -32001)
                assert reply.streams == name.startswith(("stream", "subscribe"))
            else:
                assert reply.status == 404

    assert scene.agent.seen == []
    assert (await alice.call("cancel", hers.task)).state == "canceled"


@pytest.mark.parametrize(("version", "binding"), HTTP_PAIRS)
async def test_the_same_calls_pass_for_the_owner(stage, version, binding):
    alice = (scene := await stage(hotels=HOOKS, outbound=False)).caller("alice", version, binding)
    hers = await alice.send()

    for spell in (str, snake):
        for name, request in attempts(alice, hers.task, hers.context, hers.task, spell):
            scene.agent.seen.clear()
            async with request.open() as reply:
                assert (reply.refusal, len(scene.agent.seen) > 0) == (None, True), (name, spell)


@pytest.mark.parametrize("version", VERSIONS)
async def test_grpc_keeps_tasks_private_too(stage, version):
    scene = await stage(grpc=True)
    alice, bob = [await scene.client(name, version, "GRPC") for name in ("alice", "bob")]
    hers = await alice.send("hold", wait=False)

    for attempt in (
        bob.get(hers.id),
        bob.cancel(hers.id),
        bob.send("hello", task_id=hers.id),
        bob.send("hello", context_id=hers.context_id),
    ):
        with pytest.raises(TaskNotFoundError):
            await attempt
    with pytest.raises(TaskNotFoundError):
        await anext(bob.subscribe(hers.id))
    assert len(scene.agent.seen) == 1


async def test_a_new_context_goes_to_one_of_the_callers_that_race_for_it(stage, each_store):
    scene = await stage(store=each_store, outbound=False)
    callers = [scene.caller(f"caller {n}") for n in range(10)]

    replies = await asyncio.gather(*(caller.send(context="trip") for caller in callers))

    [winner] = [caller for caller, reply in zip(callers, replies, strict=True) if not reply.refusal]
    assert {reply.refusal for reply in replies} == {None, NOT_FOUND}
    assert (await winner.send(context="trip")).context == "trip"
    assert {seen.headers["Trust-Caller"] for seen in scene.agent.seen} == {winner.did}


async def test_a_refused_call_or_a_list_claims_no_context(stage):
    scene = await stage(hotels={"callers": {"min_trust": 1}}, outbound=False)

    assert (await scene.caller("carol").send(context="trip")).status == 403
    assert (await scene.caller("bob").send(context="trip", task="unknown")).refusal == NOT_FOUND
    assert (await scene.caller("bob").call("list", context="trip")).result["tasks"] == []
    assert (await scene.caller("alice").send(context="trip")).context == "trip"


async def test_without_isolation_every_caller_sees_every_task(stage):
    scene = await stage(hotels={"callers": {"isolate_tasks": False}}, outbound=False)
    hers, bob = await scene.caller().send(), scene.caller("bob")

    assert (await bob.call("get", hers.task)).task == hers.task
    assert [task["id"] for task in (await bob.call("list")).result["tasks"]] == [hers.task]
    assert (await bob.send(context=hers.context)).context == hers.context


async def test_an_envelope_alone_never_reaches_what_a_proof_started(scene):
    by_proof, by_envelope = scene.caller(), scene.caller(sign=ENVELOPE)
    strong, weak = await by_proof.send("ask"), await by_envelope.send("ask")

    assert (await by_envelope.send("done", task=strong.task)).refusal == NOT_FOUND
    assert (await by_envelope.send(context=strong.context)).refusal == NOT_FOUND
    assert (await by_proof.call("get", weak.task)).state == "input-required"
    assert (await by_envelope.send("done", task=weak.task)).state == "completed"


async def test_unsigned_task_access(stage):
    scene = await stage(hotels=HOOKS | {"callers": {"min_trust": 50}}, outbound=False)
    unsigned = scene.caller(sign=UNSIGNED)
    strong, weak = await scene.caller().send(), await scene.caller(sign=ENVELOPE).send("hold", wait=False)

    refused = await unsigned.call("get", weak.task)
    assert refused.refusal == "SIGNATURE_REQUIRED" and b"allow_unsigned_task_access" in refused.body

    await scene.inbound.reload({"agents": {"hotels": {"callers": {"allow_unsigned_task_access": True}}}})
    for operation in OPERATIONS.keys() - {"get", "cancel", "subscribe"}:
        assert (await unsigned.call(operation, weak.task)).refusal == "SIGNATURE_REQUIRED", operation
    for task in (strong.task, "unknown"):
        assert (await unsigned.call("get", task)).refusal == NOT_FOUND
    assert (await scene.caller("carol").call("get", weak.task)).refusal
    async with unsigned.request("subscribe", weak.task).open() as stream:
        assert await stream.next_event() and stream.task == weak.task
    assert (await unsigned.call("cancel", weak.task)).state == "canceled"
    assert (await unsigned.call("get", weak.task)).state == "canceled"


async def test_anonymous_callers_are_one_owner_that_lists_nothing(stage):
    scene = await stage(hotels={"callers": {"accept": ["proof", "anonymous"]}}, outbound=False)
    anybody, alice = scene.caller(sign=UNSIGNED), scene.caller()
    theirs, hers = await anybody.send(), await alice.send()

    assert (await anybody.call("get", theirs.task)).state == "completed"
    assert (await anybody.call("get", hers.task)).refusal == NOT_FOUND
    assert (await alice.call("get", theirs.task)).refusal == NOT_FOUND
    listed = (await anybody.call("list")).result
    assert (listed["tasks"], listed["totalSize"]) == ([], 0)


async def test_one_user_of_a_caller_cannot_reach_anothers_task(scene):
    first, second = (scene.local(headers={"Trust-Scope": scope}) for scope in ("user:1", "user:2"))
    task = (await first.send()).task

    replies = [await caller.call("get", task) for caller in (first, second, scene.local())]

    assert [reply.refusal for reply in replies] == [None, NOT_FOUND, NOT_FOUND]


async def test_an_agent_that_repeats_an_id_does_not_hand_its_task_over(stage, start):
    task = {"id": "t1", "contextId": "c1", "status": {"state": "TASK_STATE_WORKING"}}
    scene = await stage(agent=await start(Stub(lambda _: {"task": task})), outbound=False)
    alice, bob = scene.caller(), scene.caller("bob")
    await alice.send()
    await bob.send()

    assert [(await caller.call("get", "t1")).refusal for caller in (alice, bob)] == [None, NOT_FOUND]


async def test_a_get_that_races_the_first_event_works(stage, each_store):
    scene = await stage(store=each_store)

    async def race(alice):
        async with alice.request("stream", text="hold").open() as stream:
            await stream.next_event()
            assert (await alice.call("get", stream.task)).task == stream.task

    await asyncio.gather(
        *(race(way("alice", *pair)) for pair in HTTP_PAIRS * 2 for way in (scene.caller, scene.local))
    )
