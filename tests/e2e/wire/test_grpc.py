"""gRPC passes as it is: bytes, deadlines, cancellation, status and metadata."""

import asyncio
from hashlib import sha256

import grpc
import pytest
from a2a import types
from google.rpc import status_pb2
from google.rpc.error_details_pb2 import ErrorInfo

from a2a_proxy.crypto import jws, proof
from a2a_proxy.crypto.encoding import b64, digest
from tests.e2e.wire.rpc import DONE, SERVICE, UNKNOWN_FIELD, WORKING, Channel, GrpcStub, ended, hello, task
from tests.support.exchange import fetch
from tests.support.names import did, identity
from tests.support.waiting import eventually

STREAM = "SendStreamingMessage"


@pytest.fixture
def staged(start, stage):
    """The scene, with a channel to its inbound proxy as `direct` and one through both as `through`."""

    async def staged(*answer, limits=None):
        agent = await start(GrpcStub(*answer))
        scene = await stage(agent=agent, grpc=True, inbound={"limits": limits or {}})
        route = {"trust-token": scene.outbound.token("alice"), "trust-target": f"/did/{scene.did}"}
        scene.direct = await start(Channel(scene.inbound, audience="hotels"))
        scene.through = await start(Channel(scene.outbound, "outbound", metadata=route))
        return scene

    return staged


class Holding:
    def __init__(self, *first):
        self.first, self.deadlines, self.ended = first, [], asyncio.Event()

    async def __call__(self, context):
        try:
            for message in self.first:
                await context.write(message)
            self.deadlines.append(context.time_remaining())
            await asyncio.Event().wait()
        finally:
            self.ended.set()


@pytest.mark.parametrize("method", ["SendMessage", STREAM])
async def test_bytes_and_metadata_pass_both_ways(staged, method):
    big = "x" * (5 << 20)  # past gRPC's own default
    sent, answer = UNKNOWN_FIELD + hello(metadata={"big": big}), UNKNOWN_FIELD + task(3, metadata={"b": big})

    async def answering(context):
        await context.send_initial_metadata([("x-first", "1"), ("trust-user", "0x1")])
        context.set_trailing_metadata([("x-last-bin", b"\xff\x00"), ("trust-refusal", "REPLAYED")])
        await context.write(answer)

    scene = await staged(answering)
    own = {"x-text": "a, b", "x-raw-bin": b"\x00\xfe", "authorization": "Own token"}

    for channel in (scene.direct, scene.through):
        reply = await channel.call(method, sent, own | {"trust-user": "0x1"})

        body, metadata = scene.agent.calls[-1]
        assert (reply.code, reply.messages == [answer], reply.refusal) == ("OK", True, None)
        assert (reply.initial["x-first"], reply.trailing["x-last-bin"]) == ("1", b"\xff\x00")
        assert metadata.items() >= (own | {"trust-caller": did("alice")}).items()
        assert "trust-user" not in metadata | reply.initial
        assert body == sent if channel is scene.direct else UNKNOWN_FIELD in body


@pytest.mark.parametrize("before", [[], [WORKING]])
@pytest.mark.parametrize("code", ["NOT_FOUND", "UNAVAILABLE", "RESOURCE_EXHAUSTED", "CANCELLED"])
async def test_the_agents_status_and_details_pass(staged, code, before):
    number, text = grpc.StatusCode[code].value[0], "no room: 100% café\n"
    details = status_pb2.Status(code=number, message=text).SerializeToString()

    async def failing(context):
        for message in before:
            await context.write(message)
        await context.abort(grpc.StatusCode[code], text, (("grpc-status-details-bin", details),))

    scene = await staged(failing)

    reply = await scene.through.call(STREAM)

    assert (reply.code, reply.details, reply.messages, reply.refusal) == (code, text, before, None)
    assert reply.trailing["grpc-status-details-bin"] == details
    assert len(scene.agent.calls) == 1


@pytest.mark.parametrize("first", [[], [WORKING]])
async def test_a_deadline_and_a_cancellation_reach_the_agent(staged, first):
    scene = await staged(agent := Holding(*first))

    call = scene.through.open(STREAM, timeout=1000)
    [left] = await eventually(lambda: agent.deadlines)
    call.cancel()

    assert 900 < left < 1050  # each hop rounds up
    await eventually(agent.ended.is_set)
    await scene.inbound.logged(event="call", outcome="CALLER_LEFT")


@pytest.mark.parametrize("code", ["OK", "NOT_FOUND"])
@pytest.mark.parametrize("messages", [[], [DONE]])
async def test_the_trailers_repeat_the_proof_of_an_answer_with_no_message(staged, code, messages):
    async def answering(context):
        for message in messages:
            await context.write(message)
        context.set_code(grpc.StatusCode[code])

    scene = await staged(answering)

    reply, stripped = await scene.direct.call(STREAM), await scene.through.call(STREAM)

    assert ("trust-proof" in reply.trailing) == (not messages)
    assert (stripped.code, stripped.messages, stripped.refusal) == (code, messages, None)
    assert "trust-proof" not in stripped.trailing


async def test_a_seal_is_a_trailer_that_covers_every_message(staged):
    async def two(context):
        await context.write(WORKING)
        await context.write(DONE)

    scene = await staged(two)

    reply, stripped = await scene.direct.call(STREAM), await scene.through.call(STREAM)

    seal = jws.parse(reply.trailing["trust-seal"], proof.SEAL)
    link = sha256(seal.claims["call"].encode()).digest()
    for message in (WORKING, DONE):
        link = sha256(link + sha256(message).digest()).digest()
    assert seal.signed_by([identity("hotels").key.public])
    assert (seal.claims["count"], seal.claims["events"]) == (2, b64(link))
    assert (stripped.code, stripped.messages) == ("OK", [WORKING, DONE])
    assert not {"trust-seal", "trust-proof"} & {*stripped.initial, *stripped.trailing}


async def test_a_refusal_has_the_matching_status_and_an_error_info(staged, start):
    scene = await staged(limits={"body": "1KiB"})
    unsigned, elsewhere = [await start(Channel(scene.inbound, audience=name)) for name in (None, "flights")]
    get = types.GetTaskRequest(id="t9").SerializeToString()

    for reply, code, reason in [
        (await unsigned.call(), "UNAUTHENTICATED", "SIGNATURE_REQUIRED"),
        (await unsigned.call(metadata={"trust-proof": "a.b.c"}), "UNAUTHENTICATED", "SIGNATURE_INVALID"),
        (await elsewhere.call(STREAM), "UNAUTHENTICATED", "WRONG_AUDIENCE"),
        (await scene.direct.call(body=b"\xff"), "INVALID_ARGUMENT", "MALFORMED_REQUEST"),
        (await scene.direct.call(body=hello(tenant="x" * 2000)), "RESOURCE_EXHAUSTED", "TOO_LARGE"),
        (await scene.through.call("GetTask", get), "NOT_FOUND", "TASK_NOT_FOUND"),
        (await unsigned.call(metadata={"trust-target": "/cars"}), "NOT_FOUND", "AGENT_NOT_FOUND"),
    ]:
        status, info = status_pb2.Status.FromString(reply.trailing["grpc-status-details-bin"]), ErrorInfo()
        status.details[-1].Unpack(info)
        assert (reply.code, reply.refusal, info.reason) == (code, reason, reason)
        assert reply.details.startswith(reason)
        assert reply.trailing["x-request-id"]
    assert (await scene.direct.call("Shutdown")).code == "UNIMPLEMENTED"
    assert (await scene.direct.call(body=bytes(1 << 20))).code == "RESOURCE_EXHAUSTED"
    assert scene.agent.calls == []


async def test_several_agents_share_one_listener(start, run_proxy):
    stubs = {name: await start(GrpcStub()) for name in ("hotels", "flights")}
    proxy = await run_proxy({"agents": {name: {"url": stub.url} for name, stub in stubs.items()}}, grpc=True)

    for name, stub in stubs.items():
        [listed] = (await fetch(proxy.url(name) + "/.well-known/agent-card.json")).json["supportedInterfaces"]
        channel = await start(Channel(proxy, audience=name))
        await channel.call(body=hello(tenant=listed["tenant"]))
        await channel.call(metadata={"trust-target": name})
        await channel.call()  # by the proof's audience
        assert listed["url"] == channel.address
        assert [body for body, _ in stub.calls] == [hello()] * 3
    assert (await channel.call(metadata={"trust-target": "hotels"})).refusal == "WRONG_AUDIENCE"
    assert (await (await start(Channel(proxy))).call()).refusal == "AGENT_NOT_FOUND"


async def test_tls_on_both_sides(start, run_proxy, tls):
    stub = await start(GrpcStub(tls=tls))
    config = {"inbound": {"tls": tls.config}, "network": {"ca_file": str(tls.ca_file)}}
    proxy = await run_proxy({"agents": {"hotels": {"url": stub.url}}, **config}, grpc=True)
    secure, plain = [await start(Channel(proxy, audience="hotels", tls=each)) for each in (tls, None)]

    assert (await secure.call()).messages == [DONE]
    assert (await plain.call()).code == "UNAVAILABLE"
    assert len(stub.calls) == 1


async def test_an_agent_that_goes_down_and_comes_back(staged):
    scene = await staged(agent := Holding(WORKING))
    port = scene.agent.address.rpartition(":")[2]
    call = scene.through.open(STREAM)
    assert await call.read() == WORKING

    await scene.agent.stop()
    broken = await ended(call)

    async def refused():
        return (reply := await scene.through.call()).refusal == "AGENT_UNREACHABLE" and reply

    unsent = await eventually(refused)
    assert agent.ended.is_set()
    assert (broken.code, unsent.code) == ("UNAVAILABLE", "UNAVAILABLE")
    assert broken.details.startswith("OUTCOME_UNKNOWN")
    assert port not in broken.details + unsent.details

    scene.agent.answer = lambda context: context.write(DONE)
    await scene.agent.start()
    assert (await scene.through.call()).messages == [DONE]


@pytest.mark.parametrize(
    ("limits", "messages", "reason"),
    [
        ({"response": "200ms"}, [], "AGENT_TIMEOUT"),
        ({"stream_idle": "200ms"}, [WORKING], "AGENT_TIMEOUT"),
        ({"reply": "1KiB"}, [bytes(2000)], "INVALID_AGENT_RESPONSE"),
    ],
)
async def test_limits_on_the_agents_answer(staged, limits, messages, reason):
    scene = await staged(agent := Holding(*messages), limits=limits)

    assert (await scene.direct.call(STREAM)).refusal == reason
    await eventually(lambda: agent.ended.is_set() or not scene.agent.calls)


@pytest.mark.parametrize("messages", [[b"\xff"], [DONE, DONE]], ids=["not protobuf", "two"])
async def test_an_answer_that_is_not_one_message_is_blamed_on_the_agent(staged, messages):
    async def answering(context):
        for message in messages:
            await context.write(message)

    assert (await (await staged(answering)).through.call()).refusal == "INVALID_AGENT_RESPONSE"


async def test_a_caller_that_never_sends_its_message_is_timed_out(staged):
    scene = await staged(limits={"request": "200ms"})

    call = scene.direct.raw.stream_stream(SERVICE + "SendMessage")(timeout=10)

    assert (await ended(call)).refusal == "REQUEST_TIMEOUT"


async def test_the_answers_proof_covers_its_bytes(staged):
    reply = await (await staged()).direct.call()

    claims = jws.parse(reply.initial["trust-proof"], proof.ANSWER).claims
    assert (claims["status"], claims["body"]) == (0, digest(DONE))


@pytest.mark.parametrize(
    "value", [r'"\ud800"', r'{"\ud800":1}', "9" * 99, "1e999"], ids=lambda text: text[:12]
)
async def test_a_delegation_that_protobuf_cannot_hold_is_refused(staged, value):
    scene = await staged()
    delegation = b64(b'{"delegation":{},"signature":%b}' % value.encode())

    reply = await scene.through.call(metadata={"trust-delegation": delegation})

    assert reply.refusal in ("DELEGATION_INVALID", "MALFORMED_REQUEST")
