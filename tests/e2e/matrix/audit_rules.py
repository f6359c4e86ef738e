"""What the records say of a call that went wrong."""

import asyncio
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

from a2a.utils.errors import InternalError
from aiohttp import web

from tests.e2e.matrix.table import BY_CAPABILITY, NO_TARGETS, OUTBOUND, Gap, row
from tests.e2e.matrix.websocket_rules import ONLY_HTTP
from tests.support.names import did
from tests.support.stub import stream
from tests.support.waiting import eventually

SECRET = "what the agent said"
BY_DID_ONLY = Gap("a capability passes over a peer that is denied", BY_CAPABILITY)
SIGNED_HERE = Gap("an outbound proxy signs each call itself", OUTBOUND)
DROPS_CONNECTION = Gap("the SDK drops the connection, and sends no error", bindings=("HTTP+JSON 0.3",))


def break_streams(cell, then=None):
    """Makes the agent end each stream with an error, after its first event. A service then awaits `then`."""

    async def of_service(request):
        response = await stream(request, {"chunk": "one"}, f"event: error\ndata: {SECRET}\n\n".encode())
        if then and request.path != "/health":
            await then()
        return response

    async def of_agent(*arguments):
        async with aclosing(events(*arguments)) as each:
            yield await anext(each)
        raise InternalError(SECRET)

    if cell.binding == "HTTP":
        cell.agent.handler = of_service
    else:
        handler = cell.agent._handler
        events, handler.on_message_send_stream = handler.on_message_send_stream, of_agent


@row("Receipts: an agent's error is named by its code")
async def agent_error(cell):
    await cell.open()
    done = await cell.admits()
    if cell.binding == "HTTP":
        cell.agent.handler = lambda _: web.Response(status=500, text=SECRET)
    await cell.admits("cancel", "none" if cell.binding == "HTTP" else done.task)

    codes = {"JSONRPC": "-32", "GRPC": "gRPC "}
    for proxy in cell.proxies:
        failed, answered = await proxy.receipts()
        assert failed["outcome"] == "ANSWERED" and "error" not in answered
        assert failed["error"].startswith(codes.get(cell.binding, "HTTP ")), failed
        assert SECRET not in str(failed)
        await proxy.logged(event="call", error=failed["error"])


@row("Receipts: so is an error in a stream", DROPS_CONNECTION)
async def error_in_stream(cell):
    await cell.open()
    break_streams(cell)
    with suppress(ValueError):  # The service's error is not JSON.
        await cell.admits("stream")

    for proxy in cell.proxies:
        await proxy.logged(event="call")
        last, *_, first = await proxy.receipts()
        assert (last["outcome"], "error" in last, "error" in first) == ("ANSWERED", True, False), last
        assert SECRET not in str(last)


@row("Receipts: so is one on which its caller hangs up", ONLY_HTTP)
async def hang_up_on_error(cell):
    await cell.open()
    break_streams(cell, then=asyncio.Event().wait)
    async with cell.request("stream").open() as reply:
        await reply.next_event()
        with suppress(ValueError):
            await reply.next_event()

    for proxy in cell.proxies:
        (last,) = await eventually(partial(seals, proxy))
        assert (last["outcome"], last["error"]) == ("ANSWERED", "error")


async def seals(proxy):
    return [each for each in await proxy.receipts() if each["part"] == "seal"]


@row("Receipts: a refusal says why")
async def refusal_detail(cell):
    await cell.open({"callers": {"deny": [did("alice")]}})
    await cell.refuses("CALLER_DENIED")
    for proxy in cell.proxies:
        (receipt,) = await proxy.receipts()
        assert "callers.deny" in receipt["detail"] and "error" not in receipt
        assert receipt["detail"].startswith("the peer refused the call: ") == (proxy is not cell.guard)

    await cell.reload({"mode": "audit"})
    await cell.admits()
    waived = (await cell.guard.receipts())[0]
    assert waived["would_refuse"] == "CALLER_DENIED" and "callers.deny" in waived["detail"]


@row("Refusals: each is listed, with the setting that refused and its line")
async def recent_refusals(cell):
    await cell.open({"callers": {"min_trust": 50}}, {"min_trust": 10})
    reply = await cell.refuses("TRUST_SCORE_BELOW_THRESHOLD", name="bob")

    for proxy in cell.proxies:
        [refused] = (await proxy.admin("/api/refusals")).json["items"]
        assert (refused["outcome"], refused["caller"], refused["verified"]) == (
            reply.refusal,
            did("bob"),
            True,
        )
        assert refused["setting"] == ("callers.min_trust" if proxy is cell.guard else None)
        assert bool(refused["line"]) == (proxy is cell.guard) and "callers.min_trust" in refused["detail"]
        assert refused["has_receipt"] and await proxy.receipts(request=refused["request_id"])


@row("Refusals: so is that of a peer by `targets`", NO_TARGETS, BY_DID_ONLY)
async def refused_target(cell):
    await cell.open(targets={"deny": [did("hotels")]})
    await cell.refuses("TARGET_DENIED")

    [refused] = (await cell.front.admin("/api/refusals")).json["items"]
    path, _, line = refused["line"].rpartition(":")
    assert (refused["setting"], refused["peer"] or refused["callee"]) == ("targets.deny", did("hotels"))
    assert Path(path).read_text().splitlines()[int(line) - 1].strip().startswith("deny:")


@row("Refusals: a call that fails to prove its caller has the name that it claimed", SIGNED_HERE)
async def claimed_caller(cell):
    await cell.open()
    with patch("a2a_proxy.crypto.proof.FRESH_SECONDS", -1000):
        await cell.refuses("SIGNATURE_EXPIRED")

    [refused] = (await cell.guard.admin("/api/refusals")).json["items"]
    assert (refused["caller"], refused["verified"], refused["has_receipt"]) == (did("alice"), False, False)
