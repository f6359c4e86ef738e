"""Generated requests and results of A2A 1.0."""

import base64

from hypothesis import settings
from hypothesis import strategies as st

from a2a_proxy.wire import exact_json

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
    keys = strings.filter(lambda key: "skill" not in key.casefold())  # The proxy reads those.
    return st.dictionaries(keys, values, min_size=1, max_size=3)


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


def hooks(**required):
    authentication = shaped({"scheme": names}, credentials=names)
    return shaped({"url": names, **required}, token=names, authentication=authentication)


def requests(free):
    configuration = shaped(
        {},
        returnImmediately=st.just(True),
        historyLength=st.integers(1, 9),
        acceptedOutputModes=st.lists(names, min_size=1, max_size=2),
        taskPushNotificationConfig=hooks(),
    )
    return shaped({"message": messages(free), "configuration": configuration}, metadata=free)


def statuses(free):
    states = "SUBMITTED WORKING COMPLETED FAILED CANCELED INPUT_REQUIRED REJECTED AUTH_REQUIRED"
    state = st.sampled_from([f"TASK_STATE_{name}" for name in states.split()])
    times = st.sampled_from(["2026-01-02T03:04:05Z", "2026-01-02T03:04:05.123456789Z"])
    return shaped({"state": state}, message=messages(free), timestamp=times)


def artifacts(free):
    return shaped({"artifactId": names, "parts": part_lists(free)}, name=names, metadata=free)


def tasks(free):
    return shaped(
        {"id": names, "contextId": names, "status": statuses(free)},
        artifacts=st.lists(artifacts(free), min_size=1, max_size=2),
        history=st.lists(messages(free), min_size=1, max_size=2),
        metadata=free,
    )


def turns(free):
    return shaped({"task": tasks(free)}) | shaped({"message": messages(free)})


def updates(free):
    ids = {"taskId": names, "contextId": names}
    status = shaped({**ids, "status": statuses(free)}, metadata=free)
    artifact = shaped({**ids, "artifact": artifacts(free)}, append=st.just(True), lastChunk=st.just(True))
    return shaped({"statusUpdate": status}) | shaped({"artifactUpdate": artifact})
