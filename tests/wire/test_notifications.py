"""Reading and translating a push notification, and what a relay URL means to an approval."""

import json

import pytest

from a2a_proxy.policy import statement
from a2a_proxy.wire import decode, notifications, relay_urls
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.traffic import Binding, Headers, Request
from a2a_proxy.wire.translation import notifications as translation
from a2a_proxy.wire.translation.crossing import UNTRANSLATED


def post(document):
    headers = Headers({"Content-Type": "application/a2a+json", "A2A-Version": "1.0"})
    return Request("POST", "", "", headers, {}, json.dumps(document).encode())


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (
            {"kind": "task", "id": "t", "status": {"state": "input-required"}},
            ("t", "", "input-required", "0.3"),
        ),
        ({"id": 7, "context_id": "c", "status": {"state": "working"}}, ("7", "c", "working", "0.3")),
        ({"kind": "status-update", "taskId": "t", "status": {"state": "failed"}}, ("t", "", "failed", "0.3")),
        ({"status_update": {"task_id": "t", "status": {"state": 3}}}, ("t", "", "completed", "1.0")),
        ({"artifactUpdate": {"taskId": "t", "artifact": {}}}, ("t", "", "", "1.0")),
        ({"message": {"role": "ROLE_AGENT", "id": "m", "taskId": "t"}}, ("t", "", "", "1.0")),
    ],
)
def test_each_shape_is_read(document, said):
    assert notifications.read(post(document), 10, 100) == said


def test_a_chunk_becomes_a_task_that_says_it_is_one():
    artifact = {"artifactId": "a", "parts": [{"text": "two"}]}
    chunk = {"taskId": "t", "contextId": "c", "artifact": artifact, "append": True, "metadata": {"n": 1}}
    assert json.loads(translation.converted(json.dumps({"artifactUpdate": chunk}).encode(), "t", "0.3")) == {
        "kind": "task",
        "id": "t",
        "contextId": "c",
        "status": {"state": "working"},
        "artifacts": [{"artifactId": "a", "parts": [{"kind": "text", "text": "two"}]}],
        "metadata": {"n": 1, UNTRANSLATED: {"append": True}},
    }


def test_an_approval_is_bound_to_a_relay_url_but_for_its_secret():
    def stated(base):
        configuration = {
            "taskPushNotificationConfig": {"url": relay_urls.folder(base, "a") + relay_urls.new_secret()}
        }
        params = {"message": {"messageId": "m", "parts": [{"text": "hi"}]}, "configuration": configuration}
        call = Call(
            post({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}), Binding.JSONRPC
        )
        decode.decode(call, 10, 100)
        return statement.of_call(call)

    assert stated("https://a.example") == stated("https://a.example")
    assert stated("https://a.example").digest != stated("https://b.example").digest
