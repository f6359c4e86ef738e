"""Calls and answers in each of the six forms, and a2a-sdk's own reading of them."""

import json
from itertools import permutations

import pytest
from a2a.compat.v0_3 import conversions
from a2a.compat.v0_3 import types as old
from a2a.compat.v0_3.proto_utils import FromProto
from google.protobuf.json_format import MessageToDict, ParseDict

from a2a_proxy.wire import protobuf
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import BY_JSONRPC_METHOD, GRPC_SERVICES
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Binding, Headers, Reply
from a2a_proxy.wire.translation import Translation
from a2a_proxy.wire.translation.forms import Form
from tests.wire.calls import decoded, rpc

RPC, REST, GRPC = (Form(binding, "1.0") for binding in (Binding.JSONRPC, Binding.REST, Binding.GRPC))
OLD_RPC, OLD_REST, OLD_GRPC = (Form(form.binding, "0.3") for form in (RPC, REST, GRPC))
FORMS = (RPC, REST, GRPC, OLD_RPC, OLD_REST, OLD_GRPC)
PAIRS = list(permutations(FORMS, 2))
HELLO = {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}


def translated(call, form):
    """Returns the translation, and the call as the next proxy would decode it."""
    translation, sent = Translation.of(call if call.operation.name else decoded(call), *form)
    again = decoded(Call(sent.request, sent.binding))
    assert (again.operation, again.version, again.other_version) == (call.operation, form.version, "")
    assert (again.tasks, again.context, again.webhooks) == (sent.tasks, sent.context, sent.webhooks)
    return translation, again


def sent(call, form):
    return translated(call, form)[1]


def call_in(form, method="SendMessage", params=None):
    call = decoded(rpc(method, {"message": HELLO} if params is None else params))
    return call if form == RPC else sent(call, form)


def between(caller, agent, method="SendMessage", params=None):
    return translated(call_in(caller, method, params), agent)[0]


def refused(action, *arguments):
    with pytest.raises(Refusal) as raised:
        action(*arguments)
    return raised.value


def json_reply(value, status=200, headers=None):
    body = value if isinstance(value, bytes) else json.dumps(value).encode()
    return Reply(status, Headers({"Content-Type": "application/json"} | (headers or {})), body)


def success(result):
    return json_reply({"jsonrpc": "2.0", "id": 1, "result": result})


def result_of(reply):
    return json.loads(reply.body)["result"]


def proto_types(form, method):
    operation = BY_JSONRPC_METHOD[method][0]
    name = operation.grpc_03 if form.version == "0.3" else operation.name
    return protobuf.types()[f"/{GRPC_SERVICES[form.version]}/{name}"]


def _parsed(form, kind, body, member):
    if form.is_grpc:
        return kind.FromString(body)
    document = json.loads(body)
    return ParseDict(document[member] if form.binding is Binding.JSONRPC else document, kind())


def sdk_request(form, body):
    """Reads a SendMessage strictly, with the SDK's parsers and conversions, and gives it in 1.0."""
    if form == OLD_RPC:
        request = old.SendMessageRequest.model_validate_json(body)
    else:
        request = _parsed(form, proto_types(form, "SendMessage")[0], body, "params")
        if form.version == "1.0":
            return MessageToDict(request)
        request = old.SendMessageRequest(id=1, params=FromProto.message_send_params(request))
    return MessageToDict(conversions.to_core_send_message_request(request))


def sdk_task(form, body):
    """Reads the answer to a GetTask in the same way."""
    if form == OLD_RPC:
        return MessageToDict(
            conversions.to_core_task(old.GetTaskSuccessResponse.model_validate_json(body).result)
        )
    task = _parsed(form, proto_types(form, "GetTask")[1], body, "result")
    return MessageToDict(task if form.version == "1.0" else conversions.to_core_task(FromProto.task(task)))
