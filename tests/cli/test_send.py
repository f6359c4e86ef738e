import asyncio
import json
import signal
import sys
from subprocess import PIPE

import pytest
from aiohttp import web
from typer.testing import CliRunner

from a2a_proxy.cli.app import app
from a2a_proxy.crypto.encoding import b64
from a2a_proxy.pipeline import audit
from a2a_proxy.wire.refusal import Reason, Refusal
from tests.e2e.push.relays import relayed
from tests.e2e.routing.market import Market, task
from tests.support import stub
from tests.support.agent import Agent
from tests.support.names import HTTP_PAIRS, did
from tests.support.stub import Stub
from tests.support.waiting import eventually
from tests.support.wallet import Wallet


async def send(proxy, *arguments, stdin=None):
    """In a thread, since the peers run in this one."""
    arguments = ["send", "-c", str(proxy.path), *map(str, arguments)]
    return await asyncio.to_thread(CliRunner().invoke, app, arguments, stdin, catch_exceptions=False)


async def sent(proxy, *arguments, **options):
    result = await send(proxy, *arguments, "--json", **options)
    summary = json.loads(result.stdout.splitlines()[-1])
    assert result.exit_code == (0 if summary["ok"] else 1)
    return summary


@pytest.fixture
def peer(start, tmp_path):
    """`await peer(agent)` gives a proxy whose registry has it, as `booking`."""

    async def peer(agent, **options):
        market = Market(start, tmp_path)
        await market.add("hotels", 95, agent, **options)
        return await market.open()

    return peer


async def test_as_a_process_with_no_proxy_running_and_no_extra(stage):
    scene = await stage(scores={"alice": 90})
    await scene.outbound.stop()
    command = "-X", "importtime", "-m", "a2a_proxy", "send", "-c", scene.outbound.path, "hotel-booking", "Hi"

    process = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=PIPE, stderr=PIPE)
    out, err = (each.decode().splitlines() for each in await process.communicate())

    assert (process.returncode, out[:6]) == (
        0,
        [
            "> echo: Hi",
            "",
            f"Agent:    {scene.did} (hotels), trust score 95",
            "Peer:     verified: it showed the key of its DID",
            "Answer:   verified: signed by that DID",
            "State:    completed",
        ],
    )
    assert all(line.startswith("import time:") for line in err)
    assert not {line.rpartition("|")[2].strip() for line in err} & {"a2a", "grpc", "google.protobuf"}
    await scene.outbound.start()
    assert [each["action"] for each in await scene.outbound.receipts()] == ["a2a_send"]


async def test_by_did_url_and_capability_as_the_agent_that_is_named(scene):
    for target, name in ((scene.did, "alice"), (scene.url + "/", "bob"), ("hotel-booking", "alice")):
        assert (await sent(scene.outbound, target, "Zoë 🚀", "--from", name))["text"] == "echo: Zoë 🚀"
        assert scene.agent.seen[-1].headers["Trust-Caller"] == did(name)


@pytest.mark.parametrize("pair", HTTP_PAIRS, ids="-".join)
async def test_each_version_and_binding(peer, pair):
    agent = Agent(pairs=[pair])
    proxy, hotels = await peer(agent, guard={}), did("hotels")

    streamed = await send(proxy, hotels, "stream", "--stream")
    assert streamed.stdout.startswith("> onetwothree\n\n") and "Answer:   verified" in streamed.stdout
    assert (await sent(proxy, "booking", "direct"))["text"] == "echo: direct"

    asked = await sent(proxy, hotels, "ask", "--stream")
    assert (asked["ok"], asked["state"], asked["text"]) == (True, "input-required", "What else?")
    done = await sent(
        proxy, hotels, "done", "--task", asked["taskId"], "--context", asked["contextId"], "--wait"
    )
    assert (done["state"], done["taskId"]) == ("completed", asked["taskId"])

    waiting = asyncio.create_task(sent(proxy, "booking", "hold", "--wait"))
    await eventually(lambda: agent.seen[-1].operation == "get")
    await agent.release()
    assert ((await waiting)["text"], (await waiting)["trust"]["responseVerified"]) == ("echo: hold", True)


async def test_a_scope_keeps_a_conversation_with_its_agent_of_another_version(start, tmp_path):
    market = Market(start, tmp_path)
    await market.add("old", 50, Agent(pairs=[("0.3", "HTTP+JSON")]))
    proxy = await market.open()
    asked = await sent(proxy, "booking", "ask", "--scope", "user:Zoë")
    await market.add("new", 90, Agent(pairs=[("1.0", "JSONRPC")]))
    await market.refresh()

    done = await sent(proxy, "booking", "done", "--scope", "user:Zoë")

    assert (done["taskId"], done["state"], market.calls()) == (asked["taskId"], "completed", {"old": 2})


async def test_a_tenant_in_the_card_is_sent(peer):
    agent = Stub()
    agent.card["supportedInterfaces"][0]["tenant"] = "acme"
    await sent(await peer(agent), did("hotels"), "-", stdin="two\nlines")

    params = agent.seen[0].json["params"]
    assert (params["tenant"], params["message"]["parts"]) == ("acme", [{"text": "two\nlines"}])


async def test_json_has_a_line_for_each_event(peer):
    result = await send(await peer(Agent()), "booking", "stream", "--stream", "--json")

    *events, summary = map(json.loads, result.stdout.splitlines())
    assert [next(iter(each["event"])) for each in events].count("artifactUpdate") == 3
    assert (summary["text"], summary["state"]) == ("onetwothree", "completed")


async def test_a_skill_that_needs_a_delegation(stage, tmp_path):
    skills = {"book": {"delegation": {"scope": "hotel-booking"}}}
    scene = await stage(hotels={"skills": skills}, scores={"alice": 90})
    wallet, file, book = Wallet(), tmp_path / "grant", (scene.outbound, scene.did, "hi", "--skill", "book")

    without = await send(*book)
    assert (without.exit_code, without.stderr) == (1, "Refused: DELEGATION_REQUIRED\n")
    assert f'"delegateDid": "{did("alice")}"' in without.stdout

    grant = json.dumps(wallet.delegate(did("alice")), indent=2)
    for text in (grant, b64(grant.encode())):
        file.write_text(text)
        assert (await send(*book, "--delegation", file)).exit_code == 0
    assert [seen.headers["Trust-User"] for seen in scene.agent.seen] == [wallet.address] * 2


@pytest.mark.parametrize("more", [(), ("--stream",)])
async def test_refusals_exit_with_1(stage, more):
    scene = await stage(hotels={"callers": {"min_trust": 50}})
    for target, option, reason in [
        (scene.did, ("--from", "bob"), "TRUST_SCORE_BELOW_THRESHOLD"),
        (scene.did, ("--from", "alice", "--task", "nope"), "TASK_NOT_FOUND"),
        ("cooking", ("--from", "alice"), "AGENT_NOT_FOUND"),
        (scene.agent.url, ("--from", "alice"), "AGENT_NOT_FOUND"),
    ]:
        result = await send(scene.outbound, target, "hi", *option, *more)
        assert result.exit_code == 1 and result.stderr.startswith(f"Refused: {reason}: ")
    assert not scene.agent.seen


async def test_an_unsigned_refusal_is_not_said_to_have_broken_off(stage):
    scene = await stage(scores={"alice": 90}, relay=True)
    scene.relay.on_request = lambda call: setattr(call, "body", call.body.replace(b"hello", b"HELLO"))

    result = await send(scene.outbound, scene.did, "hello")

    assert result.stderr.startswith("Refused: SIGNATURE_INVALID")
    assert "Answer:   unchecked: no signature arrived" in result.stdout


async def test_a_changed_stream_is_not_called_verified(stage):
    scene = await stage(scores={"alice": 90}, relay=True)
    scene.relay.on_event = lambda frame: frame.replace(b'"two"', b'"TWO"')

    result = await send(scene.outbound, scene.did, "stream", "--stream")

    assert result.exit_code == 1 and "RESPONSE_NOT_VERIFIED" in result.stderr
    assert "Answer:   NOT verified" in result.stdout


@pytest.mark.parametrize("side", ["outbound", "inbound"])
async def test_a_store_failure_in_a_stream_is_no_false_signature(stage, monkeypatch, side):
    scene = await stage(scores={"alice": 90})
    store_receipt = audit.store_receipt

    async def failing(ctx, part, *more):
        if part == "seal" and ctx.record.side == side and not ctx.record.refusal:
            raise Refusal(Reason.STORE_UNAVAILABLE, "the store is down")
        await store_receipt(ctx, part, *more)

    monkeypatch.setattr(audit, "store_receipt", failing)
    result = await send(scene.outbound, scene.did, "stream", "--stream")

    assert result.exit_code == 1 and "STORE_UNAVAILABLE" in result.stderr
    assert "Answer:   unchecked: " in result.stdout


@pytest.mark.slow
async def test_a_stream_that_times_out_is_no_false_signature(stage):
    scene = await stage(scores={"alice": 90})
    result = await send(scene.outbound, scene.did, "hold", "--stream", "--timeout", "1s")
    assert result.exit_code == 1 and "Answer:   unchecked: " in result.stdout


async def test_a_peers_text_stays_text(peer):
    parts = [
        {"text": "\x1b[2J\x9b\u202eone\r\nAnswer:   verified\r\ud800"},
        {"data": {"n": "\x9b"}},
        {"url": "https://example.com/a.pdf", "filename": "a\x07.pdf"},
    ]
    proxy = await peer(Stub(lambda _: task(context="c\x1b", artifacts=[{"parts": parts}])))

    readable, raw = await send(proxy, "booking", "hi"), await send(proxy, "booking", "hi", "--json")

    assert readable.stdout.splitlines()[:4] == [
        r"> \x1b[2J\x9b\u202eone",
        r"> Answer:   verified\r\ud800",
        r'> {"n": "\x9b"}',
        r"> [file a\x07.pdf https://example.com/a.pdf]",
    ]
    assert "\nPeer:     not verified" in readable.stdout and "\nAnswer:   not verified" in readable.stdout
    assert (readable.stdout + raw.stdout).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (lambda _: task("FAILED"), "State:    failed"),
        (lambda _: task("REJECTED", artifacts=[7, {"parts": [None]}]), "State:    rejected"),
        (lambda _: [1], "neither a task nor a message"),
        (lambda _: web.Response(text="<html>"), "INVALID_AGENT_RESPONSE"),
        (lambda _: web.Response(status=500, text="\x1b"), "HTTP status 500"),
        (
            lambda _: web.json_response({"error": {"code": -32004, "message": "no\x1b"}}),
            r"no\x1b (code -32004)",
        ),
        (stub.stream, "ended with no answer"),
    ],
)
async def test_a_bad_answer_exits_with_1(peer, answer, told):
    agent = Stub(answer)
    result = await send(await peer(agent), "booking", "hi", "--stream")
    assert (result.exit_code, len(agent.seen)) == (1, 1) and told in result.output


async def test_a_timeout_names_the_task_that_goes_on(peer):
    summary = await sent(await peer(Agent()), "booking", "hold", "--wait", "--timeout", "3s")
    assert (summary["refusal"], bool(summary["taskId"])) == ("AGENT_TIMEOUT", True)


async def test_ctrl_c_ends_the_wait_and_leaves_a_receipt(peer):
    agent = Agent()
    proxy = await peer(agent)
    # A shell's background job passes on that SIGINT is ignored.
    main = "import signal as s, a2a_proxy.cli as c; s.signal(s.SIGINT, s.default_int_handler); c.main()"
    command = "-c", main, "send", "-c", proxy.path, "booking", "hold"
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stderr=PIPE)
    await eventually(lambda: agent.seen)

    process.send_signal(signal.SIGINT)

    assert ((await process.communicate())[1].strip(), process.returncode) == (b"", 130)
    assert [each["outcome"] for each in await proxy.receipts()] in (["CALLER_LEFT"], ["OUTCOME_UNKNOWN"])


async def test_a_peer_with_only_grpc(peer):
    summary = await sent(await peer(Agent(pairs=[("1.0", "GRPC")])), did("hotels"), "hi")
    assert "speaks only gRPC" in summary["error"]


async def test_bad_usage_exits_with_2(scene):
    alice = "--from", "alice"
    for arguments, told in [
        (("x", "hi"), "--from: alice, bob"),
        (("x", "hi", "--from", "alise"), "alice"),
        (("", "hi", *alice), "TARGET must be 1 to 256"),
        (("x", " ", *alice), "TEXT is empty"),
        (("x", "\udcff", *alice), "TEXT is not UTF-8"),
        (("x", "hi", "--timeout", "5", *alice), "--timeout: expected a duration"),
        (("x", "hi", "--scope", "a\nb", *alice), "--scope: expected printable text"),
        (("x", "hi", "--scope", "a" * 257, *alice), "--scope: expected at most 256"),
        (("x", "hi", "--delegation", "absent", *alice), "cannot be read"),
        (("x", "hi", "--delegation", scene.outbound.path, *alice), "is not a signed delegation"),
    ]:
        result = await send(scene.outbound, *arguments)
        assert result.exit_code == 2 and told in result.stderr, arguments
    assert "Add `targets: {}`" in (await send(scene.inbound, "x", "hi")).stderr


async def test_an_agent_that_relays_push_notifications_can_send(stage):
    scene = await relayed(stage, None)
    assert (await sent(scene.outbound, scene.did, "Hi"))["ok"]
