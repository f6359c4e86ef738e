"""An answer reaches the caller in its own form, with what that cannot express kept in metadata."""

import json
import pickle

import pytest

from a2a_proxy.wire import answers, sse
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.traffic import Event, Headers, Reply
from a2a_proxy.wire.translation import Translation
from a2a_proxy.wire.translation.crossing import UNTRANSLATED
from tests.wire.calls import decoded, raw, rest, rpc
from tests.wire.translation.forms import (
    FORMS,
    GRPC,
    HELLO,
    OLD_GRPC,
    OLD_REST,
    OLD_RPC,
    REST,
    RPC,
    between,
    json_reply,
    refused,
    result_of,
    sdk_task,
    success,
    translated,
)

TASK = {"id": "t", "contextId": "c", "status": {"state": "TASK_STATE_WORKING"}}


def got(caller, agent, task, **params):
    return between(caller, agent, "GetTask", {"id": "t", **params}).reply(success(task))


def with_part(part):
    return TASK | {"artifacts": [{"artifactId": "a", "parts": [part]}]}


def event(result):
    return sse.event(json.dumps({"jsonrpc": "2.0", "id": 1, "result": result}).encode())


def streamed(caller, agent, result):
    [converted] = between(caller, agent, "SendStreamingMessage").event(event(result))
    return json.loads(converted.data)["result"]


@pytest.mark.parametrize("form", [OLD_RPC, OLD_REST, OLD_GRPC], ids=str)
def test_what_03_lacks_is_kept_in_the_nearest_metadata(form):
    task = with_part({"text": "# a", "mediaType": "text/markdown", "metadata": {"a": 1}})
    task["status"] = {"state": "TASK_STATE_PAUSED", "mood": "glad"}

    read = sdk_task(form, got(form, RPC, task).body)

    assert read["metadata"] == {UNTRANSLATED: {"status.state": "TASK_STATE_PAUSED", "status.mood": "glad"}}
    assert read["artifacts"][0]["parts"] == [
        {"text": "# a", "metadata": {"a": 1, UNTRANSLATED: {"mediaType": "text/markdown"}}}
    ]


@pytest.mark.parametrize("value", [[1], "a", 0, None])
def test_data_that_is_no_object_is_wrapped_as_the_sdk_unwraps_it(value):
    task = with_part({"data": value})

    assert sdk_task(OLD_RPC, got(OLD_RPC, RPC, task).body) == task


def test_what_grpc_cannot_hold_is_kept_as_text_beside_the_nearest_value():
    task = with_part({"data": {"id": 2**53 + 1, "a b": ["\ud800"]}}) | {"extra": {"n": 2**53 + 1}}

    read = sdk_task(GRPC, got(GRPC, RPC, task).body)

    assert read["artifacts"][0]["parts"][0] == {
        "data": {"id": 2**53, "a b": ["\ufffd"]},
        "metadata": {UNTRANSLATED: {"data.id": "9007199254740993", 'data["a b"][0]': '"\\ud800"'}},
    }
    assert read["metadata"][UNTRANSLATED] == {"extra": {"n": 2**53}, "extra.n": "9007199254740993"}


def test_an_answer_with_no_place_to_keep_a_thing_is_invalid():
    translation = between(OLD_RPC, RPC, "ListTaskPushNotificationConfigs", {"taskId": "t"})

    refusal = refused(translation.reply, success({"configs": [], "nextPageToken": "more"}))

    assert (refusal.reason, "nextPageToken" in refusal.advice) == (Reason.INVALID_AGENT_RESPONSE, True)


@pytest.mark.parametrize(
    "reply", [json_reply(b"<html>"), json_reply([]), success(None), success({}), Reply(307)]
)
def test_what_is_no_answer_is_invalid(reply):
    assert refused(between(REST, OLD_RPC).reply, reply).reason is Reason.INVALID_AGENT_RESPONSE


@pytest.mark.parametrize("form", [form for form in FORMS if form != OLD_RPC], ids=str)
def test_a_loose_answer_translates(form):
    said = {"role": "agent", "parts": [{"type": "text", "text": "a", "metadata": None}], "taskId": None}
    task = {"id": 7, "status": {"state": "unknown", "message": said, "timestamp": None}, "artifacts": None}

    assert sdk_task(form, got(form, OLD_RPC, task).body) == {
        "id": "7",
        "status": {"message": {"role": "ROLE_AGENT", "parts": [{"text": "a"}]}},
    }


def test_a_client_of_03_gets_each_field_that_it_insists_on():
    task = {"id": "t", "artifacts": [{}], "history": [{"parts": [{}]}]}

    assert sdk_task(OLD_RPC, got(OLD_RPC, RPC, task).body)["id"] == "t"


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("2026-01-02T03:04:05.123456", "2026-01-02T03:04:05.123456Z"),
        ("2026-01-02T03:04:05.123456789+02:00", "2026-01-02T01:04:05.123456789Z"),
        ("2026-01-02 03:04:05+00:00", "2026-01-02T03:04:05Z"),
        ("yesterday", None),
    ],
)
def test_a_timestamp_arrives_in_utc(given, written):
    task = result_of(got(RPC, OLD_RPC, {"id": "t", "status": {"timestamp": given}}))

    assert task["status"].get("timestamp") == written
    assert written or task["metadata"][UNTRANSLATED] == {"status.timestamp": given}


def test_a_caller_that_asks_for_no_history_gets_none_from_an_agent_of_03():
    task = TASK | {"history": [{"messageId": "m"}]}

    assert "history" not in result_of(got(RPC, OLD_RPC, task, historyLength=0))
    assert "history" in result_of(got(RPC, OLD_RPC, task))


@pytest.mark.parametrize("rpc_id", ['"a"', "9007199254740993", "1.50", "null"])
def test_the_callers_id_comes_back(rpc_id):
    call = raw(b'{"jsonrpc":"2.0","id":%b,"method":"GetTask","params":{"id":"t"}}' % rpc_id.encode())

    assert f'"id":{rpc_id},'.encode() in translated(call, REST)[0].reply(json_reply(TASK)).body


def test_a_notification_stays_one():
    translation, call = translated(
        raw({"jsonrpc": "2.0", "method": "GetTask", "params": {"id": "t"}}), OLD_RPC
    )

    assert "id" not in json.loads(call.request.body)
    assert translation.reply(Reply(204)).status == 204


def test_headers_are_those_of_the_callers_form():
    given = {"ETag": "x", "X-A2A-Extensions": "a", "X-Name": "é"}
    reply = json_reply({"result": TASK}, headers=given)

    over_grpc = between(GRPC, OLD_RPC, "GetTask", {"id": "t"}).reply(reply)
    assert dict(over_grpc.headers) == {"x-name": "%C3%A9", "a2a-extensions": "a"}

    over_grpc.headers, over_grpc.trailers = Headers(), (*over_grpc.trailers, ("k-bin", b"\xff"))
    assert dict(between(OLD_REST, GRPC, "GetTask", {"id": "t"}).reply(over_grpc).headers) == {
        "k-bin": "/w==",
        "X-A2A-Extensions": "a",
        "Content-Type": "application/json",
    }


@pytest.mark.parametrize(
    ("state", "final"),
    [("WORKING", False), ("AUTH_REQUIRED", False), ("INPUT_REQUIRED", True), ("CANCELED", True)],
)
def test_an_update_says_in_03_whether_it_is_the_last(state, final):
    update = {"taskId": "t", "contextId": "c", "status": {"state": f"TASK_STATE_{state}"}}

    old = streamed(OLD_RPC, RPC, {"statusUpdate": update})

    assert (old["kind"], old["final"]) == ("status-update", final)
    assert streamed(RPC, OLD_RPC, old) == {"statusUpdate": update}


def test_an_agent_of_10_may_send_the_events_of_03():
    update = {"kind": "artifact-update", "taskId": "t", "contextId": "c", "lastChunk": True}
    update["artifact"] = {"artifactId": "a", "parts": [{"kind": "text", "text": "a"}]}

    assert streamed(OLD_RPC, RPC, update) == update


def test_ids_and_comments_of_a_stream_stay():
    blocks = b": ping\r\n\r\ndata: ping\n\n"
    blocks += b'id: 7\r\nevent: message\r\ndata: {"task":\r\ndata: {"id":"\\u2028"}}\r\n\r\n'
    events = sse.Splitter(1000).feed(blocks)

    def through(caller):
        translation = between(caller, REST, "SendStreamingMessage")
        return [converted.raw for each in events for converted in translation.event(each)]

    assert through(OLD_REST) == [b": ping\r\n\r\n", b'id: 7\ndata: {"task":{"id":"\\u2028"}}\n\n']
    assert len(through(GRPC)) == 1


async def test_one_result_for_a_stream_becomes_its_one_event():
    reply = between(REST, OLD_RPC, "SendStreamingMessage").reply(success(TASK))

    assert reply.headers["Content-Type"] == "text/event-stream"
    assert [json.loads(each.data) for each in await reply.source.read()] == [{"task": TASK}]


def test_an_event_that_cannot_be_read_is_invalid():
    translation = between(RPC, GRPC, "SendStreamingMessage")

    assert refused(translation.event, Event(b"\xff", b"\xff")).reason is Reason.INVALID_AGENT_RESPONSE


def test_a_client_of_03_that_lists_tasks_gets_them_in_its_shapes():
    translation, _ = translated(rpc("tasks/list", {}), REST)

    listed = result_of(translation.reply(json_reply({"tasks": [TASK]})))

    assert listed["tasks"] == [TASK | {"kind": "task", "status": {"state": "working"}}]
    assert listed["nextPageToken"] == ""


@pytest.mark.parametrize("form", [GRPC, OLD_GRPC], ids=str)
def test_empty_values_and_large_whole_doubles_reach_grpc(form):
    task = with_part({"data": {"a": {}, "b": [], "c": [{}, [], None], "d": 2**100}}) | {"metadata": {"e": {}}}

    assert sdk_task(form, got(form, RPC, task).body) == task


@pytest.mark.parametrize(
    ("content", "client", "written"),
    [
        ({"text": "a"}, "python-httpx/0.29.0", "Ky84PQ=="),
        ({"text": "a"}, "node", "+/8="),
        ({"file": {"fileWithBytes": "AAEC"}}, "curl", "+/8="),
    ],
)
def test_a_caller_gets_file_bytes_as_its_sdk_of_03_has_them(content, client, written):
    call = rest("POST /v1/message:send", {"message": {"content": [content]}}, {"User-Agent": client})

    reply = translated(call, RPC)[0].reply(success({"message": {"parts": [{"raw": "+/8="}]}}))

    assert json.loads(reply.body)["message"]["content"] == [{"file": {"fileWithBytes": written}}]


def test_a_push_config_that_03_gets_without_an_id_is_found_in_the_list():
    translation, call = Translation.of(decoded(rpc("tasks/pushNotificationConfig/get", {"id": "t"})), *REST)

    def answer(*ids):
        return json.loads(translation.reply(json_reply({"configs": [{"id": each} for each in ids]})).body)

    assert call.request.path == "/tasks/t/pushNotificationConfigs"
    assert answer("a", "t")["result"]["pushNotificationConfig"]["id"] == "t"
    assert answer("a", "b")["result"]["pushNotificationConfig"]["id"] == "a"
    assert answer()["error"]["code"] == -32001


def test_a_keep_alive_that_the_proxy_adds_to_a_grpc_stream_passes():
    comment = Event(b": keep-alive\n\n", None)

    assert between(RPC, GRPC, "SendStreamingMessage").event(comment) == [comment]


@pytest.mark.parametrize("agent", [OLD_REST, OLD_GRPC], ids=str)
def test_the_protobuf_of_03_is_asked_for_the_list_too(agent):
    _, call = Translation.of(decoded(rpc("tasks/pushNotificationConfig/get", {"id": "t"})), *agent)
    assert call.operation.name == "ListTaskPushNotificationConfigs"


def test_the_default_push_config_is_found_in_a_list_of_03():
    translation, _ = Translation.of(decoded(rpc("tasks/pushNotificationConfig/get", {"id": "t"})), *OLD_REST)
    configs = [{"name": f"tasks/t/pushNotificationConfigs/{each}"} for each in "at"]

    assert (
        result_of(translation.reply(json_reply({"configs": configs})))["pushNotificationConfig"]["id"] == "t"
    )


@pytest.mark.parametrize(
    "forged", [{"messageId": "m", "parts": [{"text": "a"}]}, {"kind": "note", "role": "agent", "parts": []}]
)
def test_an_event_that_needs_no_seal_does_not_become_one_that_ends_the_turn(forged):
    call = decoded(rpc("message/stream", {"message": HELLO}))
    assert not answers.of_event(call, event(forged).data).needs_seal

    assert refused(streamed, RPC, OLD_RPC, forged).reason is Reason.INVALID_AGENT_RESPONSE


def test_values_cannot_hide_from_their_count_in_another_encoding():
    body = json.dumps({"result": TASK | {"metadata": {"a": '"', "b": [0] * 1_000_001}}}).encode("utf-16")

    assert refused(between(REST, RPC, "GetTask", {"id": "t"}).reply, json_reply(body))


@pytest.mark.parametrize("caller", [REST, GRPC], ids=str)
def test_a_stream_that_stays_open_does_not_keep_its_error(caller):
    translation = between(caller, RPC, "SendStreamingMessage")

    translation.event(sse.event(json.dumps({"error": {"code": 7, "data": {"a": [0] * 50_000}}}).encode()))

    assert len(pickle.dumps(translation)) < 5000


def test_a_number_beyond_a_double_in_an_errors_details_reaches_grpc_as_text():
    detail = {"@type": "type.googleapis.com/google.protobuf.Struct", "value": {"n": 10**400}}

    reply = between(GRPC, RPC).reply(json_reply({"error": {"code": -32001, "data": [detail]}}))

    assert str(10**400).encode() in reply.body


def test_a_message_too_large_for_a_grpc_agent_invites_no_retry():
    reply = Reply(8, phrase="SERVER: Received message larger than max (5242900 vs. 4194304)")

    assert between(OLD_RPC, GRPC).reply(reply).status == 413
