"""An edit changes what it names, and no other byte."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a2a_proxy.wire import edit, protobuf, splice
from tests.wire.calls import call, decoded, raw, rest

ODD = '{ "n" : 1.0E+2,\r\n\t"s":"\\u00e9\\/é\\ud83d}", "big":123456789012345678901234567890 '.encode()


@pytest.mark.parametrize(
    ("body", "patch", "expected"),
    [
        (ODD + b"}\n", {"k": b"1"}, ODD[:-1] + b',"k":1 }\n'),
        (b"\xef\xbb\xbf {}", {"a": {"b": b"1"}}, b'\xef\xbb\xbf {"a":{"b":1}}'),
        (b'{"a": 1, "b": 2}', {"a": b"[]"}, b'{"a": [], "b": 2}'),
        (b'{"a": 1, "b": 2}', {"a": None}, b'{"b": 2}'),
        (b'{"a": 1, "b": 2}', {"b": None, "c": None}, b'{"a": 1}'),
        (b'{"a": 1}', {"a": None, "b": b"2"}, b'{"b":2}'),
        (b'{"a": null}', {"a": {"b": b"1"}}, b'{"a": {"b":1}}'),
        (rb'{"\u0061": 1}', {"a": b"2"}, rb'{"\u0061": 2}'),
        (rb'{"x": "\"a\":1", "y": {"a": 1}}', {"a": None}, rb'{"x": "\"a\":1", "y": {"a": 1}}'),
        (  # two keys that are one if the bytes are read as Latin-1
            '{"x":{"é":1,"\\u00c3\\u00a9":2}}'.encode(),
            {"a": b"1"},
            '{"x":{"é":1,"\\u00c3\\u00a9":2},"a":1}'.encode(),
        ),
    ],
)
def test_exact_bytes(body, patch, expected):
    assert splice.apply(body, patch) == expected


def objects(leaves):
    keys = st.sampled_from("abc")
    return st.dictionaries(
        keys, st.recursive(leaves, lambda inner: st.dictionaries(keys, inner), max_leaves=5)
    )


def patched(value, patch):
    result = dict(value) if isinstance(value, dict) else {}
    for key, change in patch.items():
        if change is None:
            result.pop(key, None)
        else:
            result[key] = (
                json.loads(change) if isinstance(change, bytes) else patched(result.get(key), change)
            )
    return result


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    objects(st.sampled_from([None, 1.5, 'é"},\\', [{}]])),
    objects(st.sampled_from([None, b"7"])),
    st.sampled_from([None, 0, "\t"]),
)
def test_it_agrees_with_editing_the_parsed_value(value, patch, indent):
    body = json.dumps(value, indent=indent, ensure_ascii=False).encode()

    assert json.dumps(json.loads(splice.apply(body, patch))) == json.dumps(patched(value, patch))


def test_an_id_is_filled_in_under_the_spelling_that_is_there():
    body = b'{"jsonrpc":"2.0","method":"SendMessage","params":{"message":{"context_id":%b}}}'

    request = edit.with_message(decoded(raw(body % b'""')), {"contextId": "c1"}, {"k": b"1"})

    assert request.body == body % b'"c1","metadata":{"k":1}'


def test_other_query_parameters_keep_their_spelling():
    listing = decoded(rest("GET /tasks?x=%7e+&page_size=9&pageToken=a"))

    assert edit.with_params(listing, {"pageSize": 2, "pageToken": None}).query == "x=%7e+&page_size=2"


def test_a_grpc_edit_keeps_fields_that_the_proxy_does_not_know():
    method, unknown = "/lf.a2a.v1.A2AService/SendMessage", b"\xfa\x7f\x03new"
    kind = protobuf.types()[method][0]
    body = kind(message={"metadata": {"theirs": 1}}).SerializeToString() + unknown

    request = edit.with_message(decoded(call("GRPC", "POST", method, body)), {"taskId": "t1"}, {"ours": b"2"})

    message = kind.FromString(request.body).message
    assert (message.task_id, dict(message.metadata)) == ("t1", {"theirs": 1, "ours": 2})
    assert request.body.endswith(unknown)
