"""What the official SDKs really sent each other can be given in every form, and the SDK reads it there."""

import json

import pytest
from a2a.compat.v0_3 import types as old
from google.protobuf.json_format import ParseDict

from a2a_proxy.wire import answers, sse
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.offers import can_carry
from a2a_proxy.wire.traffic import Binding, Headers, Reply, Request, sort_headers
from a2a_proxy.wire.translation import Translation
from a2a_proxy.wire.translation.forms import Form
from tests.wire.calls import RECORDED, decoded
from tests.wire.translation.forms import FORMS, OLD_RPC, proto_types, sent

_OLD_ANSWERS = {
    "SendMessage": old.SendMessageSuccessResponse,
    "SendStreamingMessage": old.SendStreamingMessageSuccessResponse,
    "SubscribeToTask": old.SendStreamingMessageSuccessResponse,
    "GetTask": old.GetTaskSuccessResponse,
    "CancelTask": old.CancelTaskSuccessResponse,
    "CreateTaskPushNotificationConfig": old.SetTaskPushNotificationConfigSuccessResponse,
    "GetTaskPushNotificationConfig": old.GetTaskPushNotificationConfigSuccessResponse,
    "ListTaskPushNotificationConfigs": old.ListTaskPushNotificationConfigSuccessResponse,
    "DeleteTaskPushNotificationConfig": old.DeleteTaskPushNotificationConfigSuccessResponse,
}


def _call(exchange):
    method, target, _ = exchange["request"]["line"].split()
    path, _, query = target.partition("/rest")[2].partition("?")
    headers = sort_headers(exchange["request"]["headers"].items())
    request = Request(method, path, query, *headers, exchange["request"]["body"].encode())
    return decoded(Call(request, Binding(exchange["binding"])))


def _check_with_the_sdk(form, operation, body):
    if operation.gives == "card" and form.version == "0.3" and not form.is_grpc:
        card = json.loads(body)
        old.AgentCard.model_validate({"url": "which the pipeline adds", **card.get("result", card)})
    elif form == OLD_RPC:
        _OLD_ANSWERS[operation.name].model_validate_json(body)
    elif form.is_grpc:
        proto_types(form, operation.name)[1].FromString(body)
    elif operation.gives != "card":
        document = json.loads(body)
        result = document["result"] if form.binding is Binding.JSONRPC else document
        ParseDict(result, proto_types(form, operation.name)[1]())


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_each_recorded_exchange_serves_a_caller_of_any_form(form):
    checked = 0
    for exchange in RECORDED["exchanges"]:
        recorded, response = _call(exchange), exchange["response"]
        agent, operation = Form(recorded.binding, recorded.version), recorded.operation
        if form == agent or not can_carry(operation, form.version):
            continue
        call = sent(recorded, form)
        translation, back = Translation.of(call, *agent)
        assert (back.tasks, back.context, back.webhooks) == (
            recorded.tasks,
            recorded.context,
            recorded.webhooks,
        )
        reply = Reply(response["status"], Headers(response["headers"]), response["body"].encode())
        if reply.headers.get("Content-Type", "").startswith("text/event-stream"):
            for event in sse.Splitter(1 << 20).feed(reply.body):
                expected = answers.of_event(recorded, event.data or b"")
                for each in translation.event(event) if event.data else ():
                    outcome = answers.of_event(call, each.data)
                    assert (outcome.tasks, outcome.state) == (expected.tasks, expected.state)
                    if not expected.is_error:
                        _check_with_the_sdk(form, operation, each.data)
            if form.is_grpc:
                assert bool(translation.ending(Reply(0))[1].status) == ('"error"' in response["body"])
        else:
            expected, answer = answers.of_reply(recorded, reply), translation.reply(reply)
            if answer.source:
                assert expected.is_error
                continue
            outcome = answers.of_reply(call, answer)
            assert (outcome.is_error, outcome.tasks) == (expected.is_error, expected.tasks), exchange
            assert outcome.state == expected.state
            if not outcome.is_error:
                assert b"untranslated" not in answer.body
                _check_with_the_sdk(form, operation, answer.body)
        checked += 1
    assert checked > 80
