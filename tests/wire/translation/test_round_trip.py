"""Generated messages and tasks survive the way there and back, and a2a-sdk reads them alike in every form."""

import base64
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from a2a_proxy.wire.translation import exact_json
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

QUICK = settings(max_examples=30, derandomize=True, database=None, deadline=None)

texts = st.text(max_size=8)
names = st.text(min_size=1, max_size=8)
doubles = st.integers(-(2**53), 2**53) | st.floats(-1e15, 1e15).filter(lambda x: not x.is_integer())
spelled_numbers = st.from_regex(
    r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?", fullmatch=True
).map(exact_json.Number)
any_texts = st.text(st.characters() | st.sampled_from("\ud800\u2028\n"), max_size=8)


def objects(numbers, strings):
    values = st.recursive(
        st.none() | st.booleans() | numbers | strings,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
        max_leaves=5,
    )
    return st.dictionaries(strings, values, min_size=1, max_size=3)


def shaped(required, **optional):
    return st.fixed_dictionaries(required, optional=optional)


def part_lists(free):
    file = {"metadata": free, "filename": names, "mediaType": names}
    raw = st.binary(max_size=8).map(lambda data: base64.b64encode(data).decode())
    parts = (
        shaped({"text": texts}, metadata=free)
        | shaped({"data": free}, metadata=free)
        | shaped({"raw": raw}, **file)
        | shaped({"url": names}, **file)
    )
    return st.lists(parts, min_size=1, max_size=3)


def messages(free):
    return shaped(
        {"messageId": names, "role": st.sampled_from(["ROLE_USER", "ROLE_AGENT"]), "parts": part_lists(free)},
        taskId=names,
        contextId=names,
        metadata=free,
        extensions=st.lists(names, min_size=1, max_size=2),
    )


def requests(free):
    authentication = shaped({"scheme": names}, credentials=names)
    hook = shaped({"url": names}, id=names, token=names, authentication=authentication)
    configuration = shaped(
        {},
        returnImmediately=st.just(True),
        historyLength=st.integers(1, 9),
        acceptedOutputModes=st.lists(names, min_size=1, max_size=2),
        taskPushNotificationConfig=hook,
    )
    return shaped({"message": messages(free), "configuration": configuration}, metadata=free)


def tasks(free):
    states = "SUBMITTED WORKING COMPLETED FAILED CANCELED INPUT_REQUIRED REJECTED AUTH_REQUIRED"
    state = st.sampled_from([f"TASK_STATE_{name}" for name in states.split()])
    times = st.sampled_from(["2026-01-02T03:04:05Z", "2026-01-02T03:04:05.123456789Z"])
    artifact = shaped({"artifactId": names, "parts": part_lists(free)}, name=names, metadata=free)
    status = shaped({"state": state}, message=messages(free), timestamp=times)
    return shaped(
        {"id": names, "contextId": names, "status": status},
        artifacts=st.lists(artifact, min_size=1, max_size=2),
        history=st.lists(messages(free), min_size=1, max_size=2),
        metadata=free,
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
