"""A request arrives whole, or is refused with the name of what cannot arrive."""

import json
import pickle
import subprocess
import sys

import pytest

from a2a_proxy.crypto import jsjson
from a2a_proxy.wire import edit
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.refusal import Reason
from a2a_proxy.wire.translation import Translation, crossing
from tests.wire.calls import OLD, decoded, raw, rest, rpc, send
from tests.wire.translation.forms import (
    FORMS,
    GRPC,
    HELLO,
    OLD_GRPC,
    OLD_REST,
    OLD_RPC,
    PAIRS,
    REST,
    RPC,
    call_in,
    refused,
    sent,
)

URL = "https://hooks.example/a"
OLD_HELLO = {"kind": "message", "messageId": "m1", "role": "user", "parts": [{"kind": "text", "text": "hi"}]}
PROTO_HELLO = {"messageId": "m1", "role": "ROLE_USER", "content": [{"text": "hi"}]}
OPERATIONS = {
    "SubscribeToTask": {"id": "t:1 é"},
    "CancelTask": {"id": "t:1 é"},
    "GetTask": {"id": "t?#&", "historyLength": 2},
    "CreateTaskPushNotificationConfig": {
        "taskId": "t",
        "id": "p",
        "url": URL,
        "token": "k",
        "authentication": {"scheme": "Bearer", "credentials": "c"},
    },
    "GetTaskPushNotificationConfig": {"taskId": "t", "id": "p"},
    "ListTaskPushNotificationConfigs": {"taskId": "t"},
    "DeleteTaskPushNotificationConfig": {"taskId": "t", "id": "p"},
    "GetExtendedAgentCard": {},
}


def old_send(configuration=None, **fields):
    return rpc("message/send", {"message": OLD_HELLO | fields, "configuration": configuration})


def number(text):
    body = '{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"metadata":{"n":%s}}}}'
    return raw((body % text).encode())


@pytest.mark.parametrize("method", OPERATIONS)
def test_each_operation_crosses_between_any_two_forms(method):
    for first, second in PAIRS:
        call = sent(call_in(first, method, OPERATIONS[method]), second)

        assert (call if second == RPC else sent(call, RPC)).params == OPERATIONS[method]


def test_a_list_keeps_its_filter():
    given = {"contextId": "c&d", "status": "TASK_STATE_CANCELED", "pageSize": 2, "includeArtifacts": True}
    for form in (REST, GRPC):
        assert sent(call_in(form, "ListTasks", given), RPC).params == given
    assert sent(rpc("tasks/list", given | {"status": "canceled"}), RPC).params == given


@pytest.mark.parametrize(
    ("call", "form", "name"),
    [
        (send(parts=[{"text": "a"}, {"text": "b", "filename": "b"}]), OLD_RPC, "message.parts[1].filename"),
        (send(parts=[{"text": "a", "mediaType": "text/html"}]), OLD_GRPC, "message.parts[0].mediaType"),
        (send(parts=[{"data": [1]}]), OLD_RPC, "message.parts[0].data must be an object"),
        (send(parts=[{"data": None}]), OLD_REST, "message.parts[0].data must be an object"),
        (send(parts=[{"text": "a", "url": "b"}]), REST, "message.parts[0].url"),
        (send(parts=[{"raw": "%%%"}]), OLD_RPC, "message.parts[0].raw must be base64"),
        (send(parts=[{}]), OLD_RPC, "message.parts[0] has no text"),
        (send(parts=[{"text": "\ud800"}]), GRPC, "message.parts[0].text has a lone surrogate"),
        (send(metadata={"\ud800": 1}), GRPC, "message.metadata has a key"),
        (send(metadata=json.loads('{"a":' * 40 + "1" + "}" * 40)), GRPC, "message.metadata nests deeper"),
        (send(referenceTaskIds=["t"]), OLD_REST, "message.referenceTaskIds"),
        (send(role="ROLE_ROBOT"), OLD_RPC, "message.role is no Role"),
        (send(mood="glad"), OLD_REST, "message.mood"),
        (send(beside={"configuration": {"Blocking": False}}), OLD_RPC, "configuration.Blocking"),
        (send(kind="task"), OLD_RPC, "message.kind"),
        (send(mood="glad"), GRPC, "message.mood"),
        (send(beside={"taskId": "other"}), GRPC, "taskId"),
        (number("9007199254740993"), GRPC, "message.metadata.n is a number"),
        (number("0.12345678901234567890123"), OLD_GRPC, "message.metadata.n is a number"),
        (number("1234567890123456800"), GRPC, "message.metadata.n is a number"),
        (number("1e400"), GRPC, "message.metadata.n is a number"),
        (number("1e-99999999999999999999"), GRPC, "message.metadata.n is a number"),
        (old_send(parts=[{"kind": "video", "text": "a"}]), RPC, "message.parts[0].kind"),
        (old_send(parts=[{"kind": "file", "file": {"uri": "u", "text": "a"}}]), RPC, "parts[0].file.text"),
        (old_send(parts=[{"kind": "file", "file": {"bytes": "%"}}]), RPC, "parts[0].file.bytes must be"),
        (
            rpc("tasks/pushNotificationConfig/set", {"taskId": "t", "pushNotificationConfig": {"token": 1}}),
            RPC,
            "pushNotificationConfig.token must be text",
        ),
        (rpc("GetTask", {"id": "t", "historyLength": 0, "history_length": 5}), GRPC, "a second spelling"),
        (old_send({"returnImmediately": True}), RPC, "configuration.returnImmediately"),
        (
            old_send({"pushNotificationConfig": {"url": URL, "authentication": {"schemes": ["a", "b"]}}}),
            RPC,
            "authentication.schemes[1]",
        ),
        (
            send(beside={"configuration": {"taskPushNotificationConfig": {"url": URL, "taskId": "other"}}}),
            OLD_RPC,
            "configuration.taskPushNotificationConfig.taskId",
        ),
        (rpc("CreateTaskPushNotificationConfig", {"taskId": "t", "config": {"tenant": "b"}}), GRPC, "tenant"),
        (rpc("tasks/get", {"id": "t", "metadata": {"a": 1}}), RPC, "metadata"),
        (rpc("CancelTask", {"id": "t", "metadata": {"a": 1}}), OLD_GRPC, "metadata"),
        (rpc("GetTask", {"id": "t", "mood": "glad"}), REST, "mood"),
        (rpc("ListTaskPushNotificationConfigs", {"taskId": "t", "pageSize": 1}), OLD_RPC, "pageSize"),
        (rpc("GetTaskPushNotificationConfig", {"taskId": "t"}), REST, "id of the push config is missing"),
        (raw({"jsonrpc": "2.0", "method": "GetTask", "params": {"id": "t"}, "trace": 1}), REST, "trace"),
        (rest("GET /tasks/t?key=secret"), GRPC, "key is in the query"),
        (send(headers={"X-Name": "é"}), GRPC, "the header 'x-name'"),
        (send(headers={"X-Key-Bin": "%"}), GRPC, "the header 'x-key-bin'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_other_form_cannot_express_is_refused_by_name(call, form, name):
    refusal = refused(sent, decoded(call), form)

    assert (refusal.reason, refusal.code) == (Reason.MALFORMED_REQUEST, -32602)
    assert name in refusal.advice
    assert "secret" not in refusal.advice


def test_an_operation_that_cannot_cross_is_refused():
    extension = decoded(rpc("tasks/search", {}), extensions=["tasks/search"])

    assert "'tasks/search'" in refused(sent, extension, RPC).advice
    for form in (OLD_RPC, OLD_REST, OLD_GRPC):
        refusal = refused(sent, decoded(rpc("ListTasks", {})), form)
        assert (refusal.code, "'ListTasks'" in refusal.advice) == (-32004, True)


@pytest.mark.parametrize("form", FORMS[1:], ids=str)
def test_fields_at_their_default_are_no_loss(form):
    parts = [
        {"text": "a", "filename": "", "mediaType": "text/plain", "metadata": None, "data": None},
        {"data": {}, "mediaType": "application/json"},
    ]
    message = {**HELLO, "parts": parts, "taskId": "", "referenceTaskIds": [], "extensions": []}
    hook = {"url": URL, "tenant": "", "taskId": "", "id": ""}
    configuration = {"returnImmediately": False, "taskPushNotificationConfig": hook}

    call = sent(rpc("SendMessage", {"tenant": "", "message": message, "configuration": configuration}), form)

    assert (len(call.message.parts), call.webhooks) == (2, (URL,))


def test_an_unknown_field_passes_among_the_forms_of_free_json():
    message = {"messageId": "m1", "parts": [{"text": "a", "lang": "en"}], "mood": "glad"}
    params = {"message": message, "configuration": {}, "extra": {}}
    file = {"kind": "file", "file": {"uri": "u", "size": 1}}

    assert sent(sent(call_in(REST, params=params), OLD_RPC), RPC).params == params
    assert sent(old_send(parts=[file]), RPC).message.parts == [{"url": "u", "size": 1}]
    assert sent(rpc("ListTaskPushNotificationConfigs", {"taskId": "t", "a": 1}), OLD_RPC).params == {
        "id": "t",
        "a": 1,
    }


@pytest.mark.parametrize(
    ("call", "waits"),
    [
        (old_send(), True),
        (old_send({}), True),
        (old_send({"blocking": False}), False),
        (rest("POST /v1/message:send", {"message": PROTO_HELLO}), True),
        (rest("POST /v1/message:send", {"message": PROTO_HELLO, "configuration": {}}), False),
        (rest("POST /v1/message:send", {"request": PROTO_HELLO, "configuration": {"blocking": True}}), True),
    ],
)
def test_each_form_has_its_own_default_for_waiting(call, waits):
    new = sent(call, RPC)

    assert new.params.get("configuration", {}).get("returnImmediately", False) is not waits
    assert sent(new, OLD_RPC).params["configuration"] == {"blocking": waits}


def test_a_history_length_of_zero_is_not_an_absent_one():
    unlimited = rest("POST /v1/message:send", {"message": PROTO_HELLO, "configuration": {"historyLength": 0}})

    assert sent(rpc("tasks/get", {"id": "t", "historyLength": 0}), GRPC).params["historyLength"] == 0
    assert sent(rpc("tasks/get", {"id": "t"}), GRPC).params == {"id": "t"}
    assert "historyLength" not in sent(unlimited, RPC).params["configuration"]


@pytest.mark.parametrize("task", ["a/b", "..", "a%2Fb", "a:cancel", "t/pushNotificationConfigs/p", "a;b"])
def test_an_id_never_names_another_task_or_operation(task):
    for form in FORMS[1:]:
        if form in (REST, OLD_REST) or (form == OLD_GRPC and "/" in task):
            assert "id " in refused(sent, rpc("GetTask", {"id": task}), form).advice
        else:
            assert sent(rpc("GetTask", {"id": task}), form).task == task
    assert refused(sent, rpc("GetTaskPushNotificationConfig", {"taskId": "t", "id": task}), REST)


@pytest.mark.parametrize("form", [RPC, REST, GRPC, OLD_RPC], ids=str)
def test_the_agent_gets_what_the_rules_saw_in_any_spelling(form):
    message = {
        "message_id": "m",
        "task_id": "t",
        "context_id": "c",
        "reference_task_ids": ["r"],
        "role": 1,
        "content": [{"file": {"file_with_uri": "u", "mime_type": "a/b"}}],
        "metadata": {"skill_id": "s"},
    }
    configuration = {"push_notification": {"url": URL}, "history_length": "3"}

    call = sent(rest("POST /v1/message:send", {"request": message, "configuration": configuration}), form)

    assert (call.tasks, call.context, call.webhooks, call.message.skill) == (("t", "r"), "c", (URL,), "s")
    assert call.params["configuration"]["historyLength"] == 3


@pytest.mark.parametrize(
    "query", ["contextId=x", "tenant=x", "page_token=x", "message.taskId=x", "_method=PUT"]
)
def test_a_query_that_the_rules_did_not_read_is_not_given_to_an_agent_that_would(query):
    call = rpc("ListTasks", {})
    call.request.query = query

    assert "is in the query" in refused(sent, call, REST).advice


def test_other_query_parameters_pass_as_they_are():
    call = sent(rest("GET /tasks/t?a=%7e&historyLength=1&A2A-Version=1.0&b"), OLD_RPC)

    assert (call.request.query, call.params) == ("a=%7e&b", {"id": "t", "historyLength": 1})


def test_the_callers_tenant_is_left_for_the_interfaces_to_replace():
    call = decoded(rest("GET /theirs/tasks/t"))

    assert {sent(call, form).tenant for form in (RPC, GRPC, OLD_RPC)} == {""}


@pytest.mark.parametrize("spelled", ["text/plain; charset=utf-8", 'Text/Plain;charset="UTF-8"'])
def test_plain_text_is_implied_in_03_however_it_is_spelled(spelled):
    call = sent(send(parts=[{"text": "a", "mediaType": spelled}]), OLD_RPC)

    assert call.message.parts == [{"kind": "text", "text": "a"}]


def test_a_double_in_17_digits_fits_grpc():
    assert sent(number("0.10000000000000001"), GRPC).message.metadata == {"n": 0.1}


@pytest.mark.parametrize("form", FORMS[1:], ids=str)
def test_the_call_to_send_can_be_edited_and_digested_like_any(form):
    _, call = Translation.of(decoded(send(parts=[{"data": {"n": 1e16}}, {"raw": "AAEC"}])), *form)

    edited = decoded(Call(edit.with_message(call, {"taskId": "t"}, {"mark": b"1"}), form.binding))

    assert (edited.task, edited.message.metadata) == ("t", {"mark": 1})
    assert jsjson.stringify(call.message.parts) == jsjson.stringify(edited.message.parts)


def test_file_bytes_arrive_as_the_same_bytes():
    def from_rest(value):
        message = {**PROTO_HELLO, "content": [{"file": {"fileWithBytes": value}}]}
        return sent(rest("POST /v1/message:send", {"message": message}), RPC).message.parts[0]["raw"]

    assert sent(send(parts=[{"raw": "-_8"}]), OLD_RPC).message.parts[0]["file"] == {"bytes": "+/8="}
    assert from_rest("Ky84PQ==") == from_rest("+/8=") == "+/8="  # as Python and as JavaScript write them


@pytest.mark.parametrize("value", ["Ky84PQ==", "+/8="])
def test_file_bytes_pass_untouched_between_the_protobuf_forms_of_03(value):
    content = [{"file": {"fileWithBytes": value}}]

    call = sent(rest("POST /v1/message:send", {"message": {"content": content}}), OLD_GRPC)

    assert call.params["message"]["content"] == content


def test_a_value_that_an_sdk_wrapped_for_03_is_unwrapped():
    part = {"kind": "data", "data": {"value": [1]}, "metadata": {"data_part_compat": True}}

    assert sent(old_send(parts=[part]), RPC).message.parts == [{"data": [1]}]
    assert sent(sent(old_send(parts=[part]), OLD_GRPC), OLD_RPC).message.parts == [part]


def test_a_push_config_is_read_as_each_sdk_sends_it():
    config = {"name": "tasks/t/pushNotificationConfigs/p", "pushNotificationConfig": {"url": URL}}
    unnamed = config | {"name": "tasks/t/pushNotificationConfigs/None"}

    def read(body):
        return sent(rest("POST /v1/tasks/t/pushNotificationConfigs", body), RPC).params

    assert (
        read(config)
        == read({"parent": "tasks/t", "config": config})
        == {"taskId": "t", "id": "p", "url": URL}
    )
    assert read({"config": unnamed}) == {"taskId": "t", "url": URL}


def test_a_protobuf_field_that_a2a_lacks_is_refused():
    call = call_in(GRPC, "GetTask", {"id": "t"})
    call.request.body += b"\xf8\x01\x07"

    assert "31 is a protobuf field" in refused(sent, call, RPC).advice


def test_headers_are_those_of_the_other_form():
    given = {
        "X-A2A-Extensions": "a, b",
        "Content-Digest": "x",
        "Accept": "*/*",
        "X-Key-Bin": "AP8",
        "X-Y": "z",
    }
    call = rpc("message/stream", {"message": OLD_HELLO}, OLD | given)

    over_grpc = sent(call, GRPC)
    over_grpc.request.timeout = 3
    back = sent(over_grpc, OLD_REST).request

    assert dict(over_grpc.request.headers) == {
        "x-key-bin": "\x00\xff",
        "x-y": "z",
        "a2a-extensions": "a,b",
        "A2A-Version": "1.0",
    }
    assert back.timeout == 3
    assert dict(back.headers) == {
        "x-key-bin": "AP8=",
        "x-y": "z",
        "X-A2A-Extensions": "a,b",
        "A2A-Version": "0.3",
        "Accept": "text/event-stream",
        "Content-Type": "application/json",
    }


def test_too_many_parts_are_refused():
    refusal = refused(sent, send(parts=[{"text": ""}] * crossing.MAX_OBJECTS), OLD_RPC)

    assert (refusal.reason, str(crossing.MAX_OBJECTS) in refusal.advice) == (Reason.TOO_LARGE, True)


def test_a_translation_keeps_nothing_of_the_request():
    translation, _ = Translation.of(decoded(send()), *OLD_RPC)

    assert b"hello" not in pickle.dumps(translation)


def test_translation_between_json_forms_needs_no_grpcio():
    program = (
        "import sys; sys.modules['grpc'] = None\n"
        "from a2a_proxy.wire.translation import Translation\n"
        "assert 'a2a' not in sys.modules\n"
        "from tests.wire.calls import decoded, send\n"
        "Translation.of(decoded(send()), send().binding, '0.3')"
    )

    subprocess.run([sys.executable, "-c", program], check=True)
