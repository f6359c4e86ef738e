"""Generated messages and tasks survive the way there and back, and a2a-sdk reads them alike in every form."""

import json

from hypothesis import given
from hypothesis import strategies as st

from a2a_proxy.wire import exact_json
from tests.wire.calls import decoded, rpc
from tests.wire.translation.forms import (
    FORMS,
    GRPC,
    OLD_GRPC,
    OLD_REST,
    OLD_RPC,
    REST,
    RPC,
    between,
    sdk_request,
    sdk_task,
    sent,
    success,
)
from tests.wire.translation.strategies import (
    QUICK,
    any_texts,
    doubles,
    objects,
    requests,
    spelled_numbers,
    tasks,
    texts,
)


def _request_along(params, forms):
    body = exact_json.write({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params})
    call = rpc("SendMessage", None)
    call.request.body = body
    call = decoded(call)
    for form in forms:
        call = sent(call, form)
        yield form, call.request.body


def _task_along(task, forms):
    reply, agent = success(None), RPC
    reply.body = exact_json.write({"jsonrpc": "2.0", "id": 1, "result": task})
    for form in forms:
        reply, agent = between(form, agent, "GetTask", {"id": "t"}).reply(reply), form
        yield form, reply.body


def _spelled(body):
    """Parses with each number as its text, and each free object as a list of pairs, which keeps its order."""

    def members(pairs):
        return {k: json.dumps(v) if k in ("data", "metadata") else v for k, v in pairs}

    return json.loads(body, parse_int="#".__add__, parse_float="#".__add__, object_pairs_hook=members)


def _tours(forms):
    return st.permutations(forms).map(lambda order: [*order, RPC])


@QUICK
@given(requests(objects(doubles, texts)), _tours(FORMS[1:]))
def test_a_message_survives_a_tour_of_all_forms(params, tour):
    for form, body in _request_along(params, tour):
        assert sdk_request(form, body) == params

    assert json.dumps(json.loads(body)["params"], sort_keys=True) == json.dumps(params, sort_keys=True)


@QUICK
@given(tasks(objects(doubles, texts)), _tours(FORMS[1:]))
def test_a_task_survives_a_tour_of_all_forms(task, tour):
    for form, body in _task_along(task, tour):
        assert sdk_task(form, body) == task

    assert json.dumps(json.loads(body)["result"], sort_keys=True) == json.dumps(task, sort_keys=True)


@QUICK
@given(objects(spelled_numbers, any_texts), _tours([REST, OLD_RPC, OLD_REST]))
def test_free_json_keeps_its_spelling_and_order_among_the_json_forms(free, tour):
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"data": free}], "metadata": free}
    params = {"message": message, "configuration": {}, "metadata": free}
    task = {"id": "t", "contextId": "c", "status": {"state": "TASK_STATE_WORKING"}, "history": [message]}

    *_, (_, request) = _request_along(params, tour)
    *_, (_, answer) = _task_along(task, tour)

    assert _spelled(request)["params"] == _spelled(exact_json.write(params))
    assert _spelled(answer)["result"] == _spelled(exact_json.write(task))


def test_a_whole_double_comes_from_grpc_as_an_integer():
    message = {"messageId": "m", "parts": [{"data": {"n": [3, 3.0, 2.5, -0.0, 1e22, 2**60]}}]}
    for form in (GRPC, OLD_GRPC):
        *_, (_, body) = _request_along({"message": message}, [form, RPC])

        assert b'"n":[3,3,2.5,-0.0,1e22,1152921504606846976]' in body
