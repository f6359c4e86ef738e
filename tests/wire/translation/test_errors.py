"""An error arrives as what it is, and the SDK's clients raise the exception that its agent did."""

import json
from itertools import pairwise

import grpc
import pytest
from a2a.client.transports import grpc as grpc_10
from a2a.client.transports import rest as rest_10
from a2a.compat.v0_3 import grpc_transport as grpc_03
from a2a.utils.errors import A2A_ERROR_MAPPING, JSON_RPC_ERROR_CODE_MAP

from a2a_proxy.wire import errors, sse
from a2a_proxy.wire.refusal import Reason, Refusal
from a2a_proxy.wire.traffic import REFUSAL, Reply
from tests.wire.translation.forms import (
    FORMS,
    GRPC,
    OLD_GRPC,
    OLD_REST,
    OLD_RPC,
    PAIRS,
    REST,
    RPC,
    between,
    call_in,
    json_reply,
)

CODES = {code.value[0]: code for code in grpc.StatusCode}


def error(code, message="no", **more):
    return json_reply({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": message, **more}})


def along(reply, *forms, method="CancelTask"):
    """The first form is the reply's own."""
    for agent, caller in pairwise(forms):
        reply = between(caller, agent, method, {"id": "t"}).reply(reply)
    return reply


def error_in(reply):
    return json.loads(reply.body)["error"]


def raised_by(client, reply):
    failure = grpc.aio.AioRpcError(
        CODES[reply.status], None, grpc.aio.Metadata(*reply.trailers), reply.phrase
    )
    with pytest.raises(Exception) as raised:
        client._map_grpc_error(failure)
    return raised.value


@pytest.mark.parametrize("kind", A2A_ERROR_MAPPING, ids=lambda kind: kind.__name__)
def test_each_error_of_a2a_is_itself_in_every_form(kind):
    code, mapping = JSON_RPC_ERROR_CODE_MAP[kind], A2A_ERROR_MAPPING[kind]
    written = {
        form: along(error(code, data={"why": "so"}), OLD_RPC, form) for form in FORMS if form != OLD_RPC
    }

    over_rest = rest_10._parse_rest_error(json.loads(written[REST].body), "")
    for read in (over_rest, raised_by(grpc_10, written[GRPC])):
        assert (type(read), read.message, read.data) == (kind, "no", {"why": "so"})
    assert type(raised_by(grpc_03, written[OLD_GRPC])) is kind
    assert (written[REST].status, CODES[written[GRPC].status].name) == mapping[:2]
    assert json.loads(written[OLD_REST].body).items() >= {"code": code, "type": kind.__name__}.items()
    for form, reply in written.items():
        back = along(reply, form, OLD_RPC)
        assert (back.status, error_in(back)["code"], error_in(back)["message"]) == (200, code, "no")
        assert b'"why":"so"' in back.body


@pytest.mark.parametrize("form", [REST, GRPC, OLD_REST, OLD_GRPC], ids=str)
def test_an_agents_own_code_and_data_survive(form):
    back = error_in(along(error(-32050, data=["a", 1]), RPC, form, RPC))

    assert back["code"] == -32050
    assert back["data"][0]["metadata"]["data"] in (["a", 1], '["a",1]')


@pytest.mark.parametrize(
    ("agent", "reply", "code"),
    [
        (OLD_REST, json_reply({"message": "no"}, 404), -32001),
        (OLD_REST, json_reply({"message": "no"}, 409), -32002),
        (OLD_REST, json_reply({"message": "no"}, 422), -32602),
        (OLD_REST, json_reply({"code": -32002, "message": "no"}, 409), -32002),
        (OLD_GRPC, Reply(12, phrase="TaskNotCancelableError: no"), -32002),
        (OLD_GRPC, Reply(9, phrase="no"), -32002),
        (OLD_GRPC, Reply(5, phrase="no"), -32001),
    ],
)
def test_an_error_of_03_is_read_as_each_sdk_writes_it(agent, reply, code):
    assert error_in(along(reply, agent, OLD_RPC)) == {"code": code, "message": "no"}


@pytest.mark.parametrize(
    ("status", "header", "code"), [(401, "WWW-Authenticate", 16), (429, "Retry-After", 8), (502, "Via", 14)]
)
def test_an_error_that_is_not_a2as_arrives_as_it_is(status, header, code):
    def page():
        return json_reply(b"<h1>No\nway</h1>", status, {"Content-Type": "text/html", header: "7"})

    over_grpc = along(page(), RPC, GRPC)
    back = along(along(page(), RPC, GRPC), GRPC, OLD_RPC)

    assert along(page(), RPC, OLD_REST) == page()
    assert (over_grpc.status, over_grpc.headers[header]) == (code, "7")
    assert over_grpc.phrase.startswith(f"HTTP {status} ")
    assert (back.status, back.headers.getall(header)) == (503 if status == 502 else status, ["7"])
    assert error_in(back)["message"].endswith(": <h1>No way</h1>")


@pytest.mark.parametrize("reason", Reason)
def test_a_peers_refusal_is_as_if_written_for_the_caller(reason):
    for caller, agent in PAIRS:
        refusal = Refusal(reason, "no", retry_after=3)
        theirs, expected = (errors.reply(call_in(form), refusal) for form in (agent, caller))

        reply = between(caller, agent).reply(theirs)

        assert (reply.status, reply.trust[REFUSAL]) == (expected.status, reason), (caller, agent)
        assert reply.headers.get("Retry-After") == expected.headers.get("Retry-After")
        if caller.is_grpc:
            assert (reply.phrase, reply.body) == (expected.phrase, expected.body)
        else:
            assert json.loads(reply.body) == json.loads(expected.body)


def test_a_status_fits_grpcs_metadata():
    reply = along(error(-32001, "é" * 9000, data={"trace": "x" * 9000}), RPC, GRPC)

    assert 3 * len(reply.phrase.encode()) + 4 * len(reply.body) / 3 < 8000
    assert type(raised_by(grpc_10, reply)).__name__ == "TaskNotFoundError"
    assert b"DETAILS_TOO_LARGE" in reply.body


def test_an_error_in_a_stream_becomes_grpcs_status_and_an_event_again():
    inward, outward = (between(*pair, "SubscribeToTask", {"id": "t"}) for pair in ((GRPC, RPC), (REST, GRPC)))

    assert inward.event(sse.event(error(-32001).body)) == []
    _, ending = inward.ending(Reply(0))
    [event], _ = outward.ending(ending)

    assert (ending.status, ending.phrase) == (5, "no")
    assert event.raw.startswith(b'event: error\ndata: {"error":{"code":404,"status":"NOT_FOUND"')


async def test_a_stream_that_is_refused_fails_as_the_callers_binding_does():
    subscribe = ("SubscribeToTask", {"id": "t"})

    plain = between(REST, OLD_RPC, *subscribe).refusal(Reply(200), sse.event(error(-32001).body))
    assert plain.status == 404

    unary = between(RPC, OLD_RPC, *subscribe).reply(error(-32001))
    assert (unary.status, error_in(unary)["data"][0]["reason"]) == (200, "TASK_NOT_FOUND")

    [event] = await between(OLD_RPC, REST, *subscribe).reply(plain).source.read()
    assert json.loads(event.data)["error"]["code"] == -32001


def test_an_error_event_in_no_known_shape_still_fails_a_grpc_stream():
    translation = between(GRPC, REST, "SubscribeToTask", {"id": "t"})

    translation.event(sse.event(b"out of tokens", b"error"))

    assert translation.ending(Reply(0))[1].phrase == "out of tokens"
