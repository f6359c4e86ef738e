"""`receipts show`, on what real proxies recorded of the official client and agent."""

import asyncio

import pytest
from a2a.utils.errors import A2AError

from a2a_proxy.archive.conversation import conversation
from a2a_proxy.archive.folder import FolderBucket
from a2a_proxy.config.loader import load
from a2a_proxy.receipts.conversation.holding import TooLong
from a2a_proxy.receipts.filter import Filter
from a2a_proxy.store.connect import open_store
from tests.e2e.evidence.shown import (
    BY_AGENT,
    BY_CALLER,
    folder_of,
    items,
    receipts,
    recording,
    said,
    settled,
    shown,
    spoken,
)
from tests.e2e.policy.issuer import Issuer
from tests.e2e.push import relays
from tests.e2e.trust.audit import exported
from tests.support import names
from tests.support.agent import Agent
from tests.support.caller import ENVELOPE
from tests.support.client import Client
from tests.support.names import HTTP_PAIRS, PAIRS, did
from tests.support.webhook import Webhook

TWO_TURNS = [
    ("caller", "message", "ask"),
    ("agent", "state: submitted"),
    ("agent", "state: working"),
    ("agent", "message", "What else?"),
    ("agent", "state: input-required"),
    ("caller", "GetTask"),
    ("caller", "message", "done"),
    ("agent", "artifact", "echo: done"),
    ("agent", "state: completed"),
]
CHUNKED = [("caller", "message", "stream"), ("agent", "artifact", "onetwothree"), ("caller", "GetTask")]


async def two_turns(client):
    asked = [event async for event in client.stream("ask")][-1].status_update
    for _ in range(3):
        await client.get(asked.task_id)
    await client.send("done", task_id=asked.task_id, context_id=asked.context_id)
    return asked.task_id


async def chunked(client):
    first, *_ = [event async for event in client.stream("stream")]
    return (await client.get(first.task.id)).id


@pytest.mark.parametrize(("version", "binding"), PAIRS)
async def test_a_signed_callers_task_reads_alike_from_either_side_and_from_both(recorded, version, binding):
    scene = await recorded(grpc=binding == "GRPC")
    alice = await scene.client("alice", version, binding)
    task, streamed = await two_turns(alice), await chunked(alice)
    await settled(scene.outbound)

    both = await shown(scene.inbound, "--task", task, folder_of(scene.outbound))
    for found in (
        both,
        await shown(scene.inbound, "--task", task),
        await shown(scene.outbound, "--task", task),
    ):
        assert said(found) == TWO_TURNS
        assert {(each["from"], each["basis"]) for each in found} == {
            (did("alice"), BY_CALLER),
            (scene.did, BY_AGENT),
        }
        assert [each.get("times") for each in found if each["kind"] == "call"] == [3]
    assert all(sorted(each["recorded_by"]) == sorted([did("alice"), scene.did]) for each in both)
    assert spoken(await shown(scene.inbound, "--task", streamed, folder_of(scene.outbound))) == CHUNKED


@pytest.mark.parametrize(("version", "binding"), PAIRS)
async def test_a_jwt_callers_task_rests_on_the_recorders_word(recorded, start, version, binding):
    issuer = await start(Issuer())
    callers = {"accept": ["jwt"], "jwt": issuer.settings}
    scene = await recorded(hotels={"callers": callers}, outbound=False, grpc=binding == "GRPC")
    ann = await start(
        Client(scene.url, version, binding, headers={"Authorization": f"Bearer {issuer.token()}"})
    )
    task, streamed = await two_turns(ann), await chunked(ann)

    found = await shown(scene.inbound, "--task", task)

    assert said(found) == TWO_TURNS
    assert {(each["verdict"], each["basis"]) for each in found} == {
        ("word", "only the word of the agent's proxy")
    }
    assert found[0]["from"].endswith("#ann")
    assert spoken(await shown(scene.inbound, "--task", streamed)) == CHUNKED


@pytest.mark.parametrize(("version", "binding"), PAIRS)
async def test_data_files_an_error_and_a_refusal(recorded, version, binding):
    scene = await recorded(grpc=binding == "GRPC")
    alice, bob = [await scene.client(name, version, binding) for name in ("alice", "bob")]
    parts = [
        {"text": "Hi"},
        {"data": {"struct_value": {"city": "Rome"}}},
        {"raw": b"12345", "filename": "a.pdf", "media_type": "application/pdf"},
        {"url": "https://files.example/b", "media_type": "image/png"},
    ]
    task = (await alice.send("", parts=parts)).id
    for refused in alice.cancel, bob.get:
        with pytest.raises(A2AError):
            await refused(task)

    message, artifact, _, cancel, error, get, refusal = await shown(scene.inbound, "--task", task)

    size = 8 if version == "0.3" and binding != "JSONRPC" else 5  # There the SDK sends base64 as the bytes.
    assert message["parts"] == [
        {"kind": "text", "text": "Hi"},
        {"kind": "data", "text": '{"city":"Rome"}'},
        {"kind": "file", "name": "a.pdf", "media_type": "application/pdf", "size": size},
        {"kind": "file", "media_type": "image/png", "url": "https://files.example/b"},
    ]
    assert (artifact["kind"], cancel["title"], error["kind"]) == ("artifact", "CancelTask", "error")
    assert "cancel" in error["parts"][0]["text"].lower() and error["basis"] == BY_AGENT
    assert (get["from"], refusal["to"], refusal["title"]) == (
        did("bob"),
        did("bob"),
        "refused: TASK_NOT_FOUND",
    )
    assert refusal["parts"][0]["text"]


@pytest.mark.parametrize(("version", "binding"), HTTP_PAIRS)
async def test_an_envelope_covers_the_parts(recorded, version, binding):
    scene = await recorded(outbound=False)
    task = (await scene.caller("alice", version, binding, sign=ENVELOPE).send("hello")).task

    message, artifact, _ = await shown(scene.inbound, "--task", task)

    assert (message["verdict"], message["signed_by"]) == ("envelope", [did("alice"), scene.did])
    assert artifact["basis"] == BY_AGENT


async def test_a_task_as_it_is_printed(recorded):
    scene = await recorded()
    task = (await scene.local().send("two\nlines \x1b[2J")).task
    await settled(scene.inbound, scene.outbound)

    text = (
        await receipts("show", "-c", scene.inbound.path, "--task", task, folder_of(scene.outbound))
    ).stdout

    assert [line[26:] if line[:4].isdigit() else line for line in text.splitlines()] == [
        f"Task '{task}'",
        f"alice -> hotels  message  [{BY_CALLER}]",
        "  > two",
        "  > lines \\x1b[2J",
        f"hotels -> alice  artifact  [{BY_AGENT}]",
        "  > echo: two",
        "  > lines \\x1b[2J",
        f"hotels -> alice  state: completed  [{BY_AGENT}]",
        "",
        "Names",
        f"    alice   {did('alice')}",
        f"    hotels  {scene.did}",
        "",
        "3 items: 3 signed.",
    ]


async def test_a_context_has_each_of_its_tasks_and_its_plain_messages(recorded, each_store):
    scene = await recorded(outbound=False, store=each_store)
    first = await scene.caller().send("first")
    await scene.caller().send("direct", context=first.context)
    await scene.caller().send("elsewhere")

    assert [each[2] for each in spoken(await shown(scene.inbound, "--context", first.context))] == [
        *("first", "echo: first", "direct", "echo: direct")
    ]


async def test_a_cancel_comes_between_the_events_of_the_stream_that_it_ends(recorded):
    scene = await recorded()
    alice = await scene.client()
    events = alice.stream("hold")
    task = (await anext(events)).task.id
    await anext(events)
    assert said(await shown(scene.inbound, "--task", task))[-1][1].startswith("its end is not on record")
    await asyncio.sleep(0.01)
    await alice.cancel(task)
    [_ async for _ in events]

    titles = [each["title"] for each in await shown(scene.inbound, "--task", task)]

    assert titles == ["message", "state: submitted", "state: working", "CancelTask", "state: canceled"]


@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_notifications_are_signed_and_their_chunks_joined(stage, start, tmp_path, version):
    agent, webhook = await start(Agent(pushes=True)), await start(Webhook())
    scene = await relays.relayed(stage, agent, **recording(tmp_path, outbound={"inbound": {}}))
    task = await relays.send(await scene.client("alice", version), "stream", {"url": webhook.url})
    await webhook.until()
    await settled(scene.inbound)

    found = await shown(scene.outbound, "--task", task, folder_of(scene.inbound))

    assert spoken(found) == CHUNKED[:2]
    assert (found[-1]["title"], found[-1]["push"], found[-1]["basis"]) == ("state: completed", True, BY_AGENT)


@pytest.mark.parametrize("binding", ["JSONRPC", "GRPC"])
async def test_a_stream_that_its_caller_left_is_shown_up_to_there(recorded, binding):
    scene = await recorded(grpc=binding == "GRPC", outbound=False)
    client = await scene.start(Client(scene.url, "1.0", binding))
    await scene.inbound.reload({"agents": {"hotels": {"callers": {"accept": ["anonymous"]}}}})
    events = client.stream("hold")
    task = (await anext(events)).task.id
    await anext(events)
    await client.stop()
    await scene.inbound.logged(outcome="CALLER_LEFT")

    found = await shown(scene.inbound, "--task", task)

    titles = [each["title"] for each in found]
    assert titles == ["message", "state: submitted", "state: working", "the caller left"]


async def test_a_translated_call_is_read_in_the_form_that_was_hashed(recorded, start):
    agent = await start(Agent(pairs=[("1.0", "GRPC")], strict=True))
    scene = await recorded(agent=agent, hotels={"translate": True}, grpc=True)
    task = await two_turns(await scene.client("alice", "0.3", "JSONRPC"))

    for proxy in scene.inbound, scene.outbound:
        assert said(await shown(proxy, "--task", task)) == TWO_TURNS


async def test_a_changed_body_is_named_and_not_shown(recorded):
    scene = await recorded(outbound=False)
    reply = await scene.caller().send("pay 100")
    await settled(scene.inbound)
    [pack] = folder_of(scene.inbound).rglob("*.pack")
    pack.write_bytes(pack.read_bytes().replace(b"pay 100", b"pay 900", 1))

    result = await receipts("show", "-c", scene.inbound.path, "--task", reply.task, code=1)

    assert "pay 900" not in result.output
    for named in pack.name, reply.headers["X-Request-Id"], "its request was changed":
        assert named in result.stderr


async def test_the_other_sides_export_is_compared_and_needs_no_bodies(recorded):
    scene = await recorded(outbound={"agents": {"alice": {"record": "hashes"}}})
    task = await two_turns(await scene.client())
    file, _ = await exported(scene.outbound)

    found = await shown(scene.inbound, "--task", task, "--agent", "hotels", file)

    assert said(found) == TWO_TURNS
    assert all(len(each["recorded_by"]) == 2 for each in found)


async def test_without_bodies_the_steps_are_still_shown(scene):
    task = await two_turns(await scene.client())

    found = await items("-c", scene.inbound.path, "--task", task)

    assert [(each["title"], each.get("absent"), each["verdict"]) for each in found] == [
        ("SendStreamingMessage", "not recorded", "signed"),
        ("state: input-required", None, "word"),
        ("GetTask", "not recorded", "signed"),
        ("SendMessage", "not recorded", "signed"),
        ("state: completed", None, "word"),
    ]


async def test_it_says_why_bodies_are_absent(recorded, tmp_path, monkeypatch):
    monkeypatch.setattr("a2a_proxy.archive.erasure.SLACK", 0.1)
    (key := tmp_path / "archive.key").touch(0o600)
    key.write_text(names.seed("archive").hex())
    scene = await recorded(outbound=False, inbound={"archive": {"key_file": str(key)}})
    proxy, folder, tasks = scene.inbound, folder_of(scene.inbound), []
    for text in "expires", "is erased", "is kept", "is lost":
        tasks.append((await scene.caller().send(text)).task)
        await settled(proxy)
    await receipts("erase", "-c", proxy.path, "--task", tasks[1])
    first, *_, last = sorted(folder.rglob("*.pack"))
    first.unlink()
    last.unlink()

    absent = [(await shown(proxy, "--task", task))[0].get("absent") for task in tasks]

    assert (await shown(proxy, "--task", tasks[2], "--no-archive"))[0]["absent"] == "missing"
    assert absent == ["expired", "erased", None, "missing"]
    assert said(await items(folder, "--task", tasks[1]))[1] == ("agent", "state: completed")
    assert (await items(folder, "--task", tasks[2]))[0]["absent"] == "encrypted"
    assert said(await items(folder, "--task", tasks[2], "--key-file", key))[0][2] == "is kept"


async def test_a_did_web_is_unchecked_until_its_key_is_given(recorded):
    name = "did:web:hotels.example"
    scene = await recorded(hotels={"did": name}, outbound=False)
    task = (await scene.caller().send("hello")).task
    key, other = (f"{name}#{names.identity(each).key.multibase}" for each in ("hotels", "bob"))

    def verdicts(found):
        return [each["verdict"] for each in found]

    assert verdicts(await shown(scene.inbound, "--task", task)) == ["signed"] * 3
    outside = folder_of(scene.inbound), "--task", task
    assert verdicts(await items(*outside)) == ["signed", "unchecked", "unchecked"]
    assert verdicts(await items(*outside, "--key", key)) == ["signed"] * 3
    assert "forgery" in (await receipts("show", *outside, "--key", other, code=1)).stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ((), 2, "Say what to show"),
        (("--request", " "), 2, "Say what to show"),
        (("--task", "nowhere"), 1, "No receipt names 'nowhere'"),
        (("--task", "t", "--withhold", "r"), 2, "there is no --out"),
        (("--task", "t", "no-such-file"), 2, "There is no file no-such-file"),
    ],
)
async def test_bad_usage_is_named(recorded, arguments, code, message):
    scene = await recorded(outbound=False)

    assert message in (await receipts("show", "-c", scene.inbound.path, *arguments, code=code)).stderr


async def test_the_admin_api_gets_the_same_items_up_to_the_limit(recorded, monkeypatch):
    scene = await recorded()
    task = await two_turns(await scene.client())
    found = await shown(scene.inbound, "--task", task)
    config = load(scene.inbound.path).config
    store, bucket = open_store(config.store, config.store_prefix), FolderBucket(folder_of(scene.inbound))
    try:
        assert await conversation(config, store, bucket, Filter(task=task)) == found

        monkeypatch.setattr("a2a_proxy.receipts.conversation.holding.MAX_RECEIPTS", 5)
        with pytest.raises(TooLong, match="more than 5 receipts"):
            await conversation(config, store, bucket, Filter(task=task))
    finally:
        await store.close()
