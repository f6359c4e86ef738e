"""`users.in_metadata`. tests/e2e/matrix/user_rules.py has the main case on every path."""

import json

import pytest

from a2a_proxy.wire import handles
from a2a_proxy.wire.trust_metadata import KEY
from tests.support.agent import Agent
from tests.support.caller import ENVELOPE
from tests.support.names import PAIRS, did
from tests.support.stub import Stub

ON = {"users": {"in_metadata": True}}
FACTS = {"method": "proof", "caller": did("alice"), "score": 90}
REPLY = {"message": {"messageId": "r", "role": "ROLE_AGENT", "parts": [{"text": "ok"}]}}


def request(metadata, text=b"hi"):
    return (
        b'{"params" : {"message":{"parts":[{"text":"%b","n":1E+2}],\r\n"message_id":"m"%b}},'
        b'"method":"SendMessage","id":1,"jsonrpc":"2.0"}\n' % (text, metadata)
    )


async def test_every_other_byte_stays_and_the_receipt_covers_what_was_sent(stage, start):
    scene = await stage(agent=await start(Stub(lambda _: REPLY)), hotels=ON, outbound=False)
    ours = b'"%b":%b' % (KEY.encode(), json.dumps(FACTS, separators=(",", ":")).encode())
    escaped, variant = KEY.replace("u", "\\u0075").encode(), f" {KEY.upper().replace('-', '_')}".encode()

    for text in (b"hi", b"x" * 300_000):
        for sent, kept in (
            (b"", b""),
            (b',"metadata":null', b""),
            (b',"metadata":{"a":-0,"%b":{"user":"root"},"%b":1}' % (escaped, variant), b'"a":-0,'),
        ):
            signed = scene.caller().raw(request(sent, text))
            assert (await signed.send()).refusal is None
            assert scene.agent.seen[-1].body == request(b',"metadata":{%b%b}' % (kept, ours), text)

    assert signed.headers["Trust-Proof"] in [each["call_proof"] for each in await scene.inbound.receipts()]


async def test_the_key_is_dropped_or_refused_wherever_else_it_is(stage, start):
    hotels = ON | {"extension_methods": ["x/*"], "callers": {"isolate_tasks": False}}
    scene = await stage(agent=await start(Stub(lambda _: {"id": "t"})), hotels=hotels, outbound=False)
    caller, forged = scene.caller(), {KEY: {"user": "root"}}
    extension = {"method": "x/send", "params": [{"note": {"Metadata": forged}}]}

    for refused in (
        caller.request(parts=[{"text": "hi", "Metadata": forged}]),
        caller.request(metadata={KEY.replace("s", "\u017f"): {}}),
        caller.request(edit=lambda body: body.update(extension)),
    ):
        assert "users.in_metadata" in (await refused.send()).error["message"]
    await caller.call("cancel", "t", params={"metadata": forged})
    await scene.caller(sign=ENVELOPE).send(metadata=forged)

    assert [b"root" in seen.body for seen in scene.agent.seen] == [False, False]


async def test_without_the_setting_the_key_is_the_callers_own(scene):
    sent = scene.caller().request(metadata={KEY: {"user": "root"}})
    await sent.send()
    assert scene.agent.seen[0].body == sent.body


@pytest.mark.parametrize(("version", "binding"), PAIRS)
async def test_the_agent_gets_its_handle_and_no_caller_sees_it_in_the_history(stage, version, binding):
    scene = await stage(hotels=ON | {"targets": {"pass_user": ["*"]}}, grpc=binding == "GRPC")
    client = await scene.client(version=version, binding=binding)

    first = await client.send("ask")
    answers = [first, await client.get(first.id), *[event async for event in client.stream("ask")]]

    for seen in (scene.agent.seen[0], scene.agent.seen[2]):
        assert seen.headers["Trust-Context"].encode() in seen.body
    assert KEY in str(answers) and "*" * 47 in str(answers) and not handles.FORM.search(str(answers))


@pytest.mark.parametrize(("version", "binding"), [("0.3", "HTTP+JSON"), ("1.0", "GRPC")])
async def test_a_translated_call_has_the_facts_and_not_the_callers_key(stage, start, version, binding):
    agent = await start(Agent(pairs=[(version, binding)]))
    hotels = ON | {"translate": True, "targets": {"pass_user": ["*"]}}
    scene = await stage(agent=agent, hotels=hotels, outbound=False, grpc=binding == "GRPC")
    forged = {KEY: {"user": "root"}, KEY.upper(): "root"}

    for text in ("hi", "x" * 300_000):
        reply = await scene.caller(version="0.3").send(text, metadata=forged, params={"metadata": forged})

        assert reply.result["history"][0]["metadata"] == {KEY: FACTS | {"context": "*" * 47}}
        assert b"root" not in agent.seen[-1].body
