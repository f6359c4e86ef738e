"""Between 0.3 and 1.0, translation gives what a2a-sdk's conversions give, but for the losses listed here."""

import json

import pytest
from a2a.compat.v0_3 import conversions
from a2a.compat.v0_3 import types as old
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from a2a_proxy.wire import sse
from a2a_proxy.wire.translation.crossing import UNTRANSLATED
from tests.wire.calls import OLD, raw
from tests.wire.translation import strategies as made
from tests.wire.translation.forms import OLD_RPC, RPC, between, call_in, proto_types, sent, success
from tests.wire.translation.strategies import names, shaped

FEW = settings(made.QUICK, max_examples=10)
FREE = made.objects(made.doubles, made.texts)
HOOK = made.hooks(taskId=names, id=names)
IDS = shaped({"taskId": names, "id": names})

# Each has the name that the SDK's functions give it.
REQUESTS = {
    "SendMessage": ("send_message", made.requests(FREE)),
    "GetTask": ("get_task", shaped({"id": names}, historyLength=st.integers(1, 9))),
    "CancelTask": ("cancel_task", shaped({"id": names}, metadata=FREE)),
    "SubscribeToTask": ("subscribe_to_task", shaped({"id": names})),
    "CreateTaskPushNotificationConfig": ("create_task_push_notification_config", HOOK),
    "GetTaskPushNotificationConfig": ("get_task_push_notification_config", IDS),
    "ListTaskPushNotificationConfigs": ("list_task_push_notification_config", shaped({"taskId": names})),
    "DeleteTaskPushNotificationConfig": ("delete_task_push_notification_config", IDS),
    "GetExtendedAgentCard": ("get_extended_agent_card", st.just({})),
}
ANSWERS = {
    "SendMessage": ("send_message_response", made.turns(FREE)),
    "SendStreamingMessage": ("stream_response", made.updates(FREE)),
    "GetTask": ("task", made.tasks(FREE)),
    "CreateTaskPushNotificationConfig": ("task_push_notification_config", HOOK),
    "ListTaskPushNotificationConfigs": (
        "list_task_push_notification_config_response",
        shaped({"configs": st.lists(HOOK, min_size=1, max_size=2)}),
    ),
}


def dumped(model):
    return model.model_dump(mode="json", exclude_none=True)


def answered(caller, agent, method, result):
    params = None if method.startswith("Send") else {"id": "t"} if method == "GetTask" else {"taskId": "t"}
    translation, reply = between(caller, agent, method, params), success(result)
    if method == "SendStreamingMessage":
        return json.loads(translation.event(sse.event(reply.body))[0].data)["result"]
    return json.loads(translation.reply(reply).body)["result"]


@pytest.mark.parametrize("method", REQUESTS)
@FEW
@given(data=st.data())
def test_a_request_is_converted_as_the_sdk_converts_it(method, data):
    name, strategy = REQUESTS[method]
    core = ParseDict(params := data.draw(strategy), proto_types(RPC, method)[0]())
    theirs = getattr(conversions, f"to_compat_{name}_request")(core, 1)

    assert json.loads(call_in(OLD_RPC, method, params).request.body) == dumped(theirs)
    back = sent(raw(dumped(theirs), OLD), RPC).params
    assert back == MessageToDict(getattr(conversions, f"to_core_{name}_request")(theirs))


@pytest.mark.parametrize("method", ANSWERS)
@FEW
@given(data=st.data())
def test_an_answer_is_converted_as_the_sdk_converts_it(method, data):
    name, strategy = ANSWERS[method]
    core = ParseDict(result := data.draw(strategy), proto_types(RPC, method)[1]())
    theirs = getattr(conversions, f"to_compat_{name}")(core)
    written = dumped(theirs).get("result", dumped(theirs))

    ours = answered(OLD_RPC, RPC, method, result)

    if "statusUpdate" in result and ours["status"]["state"] == "input-required":
        written["final"] = True  # Unlike the SDK's conversion, an agent of 0.3 ends its stream there.
    if "artifactUpdate" in result:
        ours = {"append": False, "lastChunk": False} | ours
    assert ours == written
    back = ParseDict(answered(RPC, OLD_RPC, method, written), type(core)())
    assert back == getattr(conversions, f"to_core_{name}")(theirs)


def in_task(**message):
    return {"id": "t", "contextId": "c", "status": {}, "history": [{"messageId": "m", **message}]}


@pytest.mark.parametrize(
    ("task", "trace"),
    [
        (in_task(metadata={"n": 9007199254740993}), "9007199254740993"),
        (in_task(metadata={"n": 3}), '"n": 3}'),
        (in_task(metadata=dict.fromkeys("qwertyuiop")), json.dumps(dict.fromkeys("qwertyuiop"))),
        (in_task(parts=[{"text": "a", "mediaType": "text/markdown"}]), "text/markdown"),
        (in_task(parts=[{"data": {}, "filename": "a.json"}]), "a.json"),
        (in_task(mood="glad"), "glad"),
        (in_task() | {"status": {"state": "TASK_STATE_PAUSED"}}, "PAUSED"),
    ],
    ids=["big integer", "integer", "key order", "media type", "file name", "unknown field", "unknown state"],
)
def test_the_sdk_loses_in_silence_what_translation_keeps(task, trace):
    core = ParseDict(task, proto_types(RPC, "GetTask")[1](), ignore_unknown_fields=True)

    assert trace not in json.dumps(dumped(conversions.to_compat_task(core)))
    assert trace in json.dumps(answered(OLD_RPC, RPC, "GetTask", task))


def test_the_sdk_drops_a_second_scheme_and_a_history_length_of_zero():
    schemes = old.PushNotificationAuthenticationInfo(schemes=["a", "b"])
    get = old.GetTaskRequest(id=1, params=old.TaskQueryParams(id="t", history_length=0))

    assert MessageToDict(conversions.to_core_authentication_info(schemes)) == {"scheme": "a"}
    assert MessageToDict(conversions.to_core_get_task_request(get)) == {"id": "t"}


@pytest.mark.parametrize(
    "change",
    [
        {"contextId": None},
        {"id": 7},
        {"status": {"state": "working", "timestamp": "2026-01-02T03:04:05.123456"}},
        {"artifacts": [{"parts": []}]},
        {"metadata": {"text": "\ud800"}},
    ],
    ids=["no context", "numbered task", "no time zone", "no artifact id", "lone surrogate"],
)
def test_the_sdk_rejects_answers_that_translation_delivers(change):
    task = {"kind": "task", "id": "t", "contextId": "c", "status": {"state": "working"}} | change

    with pytest.raises((ValidationError, ParseError, ValueError)):
        conversions.to_core_task(old.Task.model_validate(task))
    delivered = answered(RPC, OLD_RPC, "GetTask", task)
    assert delivered["status"]["state"] == "TASK_STATE_WORKING"
    assert UNTRANSLATED not in json.dumps(delivered)
