"""Push notifications and relay URLs. An input is the body that an agent posts or answers with.

A notification that is accepted names the task that the official SDK reads. Masking leaves no relay secret,
and keeps the length and the validity of JSON.
"""

import json
from collections.abc import Iterator
from contextlib import suppress

from a2a import types
from google.protobuf import json_format

from a2a_proxy.wire import notifications, push_configs, relay_urls
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Headers, Request
from fuzz.requests import DEPTH, VALUES

FOLDER = relay_urls.folder("https://edge.example", "hotels")
URL = FOLDER + relay_urls.PREFIX + "s" * 43


def seeds() -> Iterator[bytes]:
    status = {"state": "TASK_STATE_WORKING", "message": {"messageId": "m1", "parts": [{"text": URL}]}}
    for notification in (
        {"task": {"id": "t1", "contextId": "c1", "status": status}},
        {"statusUpdate": {"taskId": "t1", "status": status}},
        {"artifact_update": {"task_id": "t1", "artifact": {"artifactId": "a1"}}},
        {"message": {"messageId": "m1", "role": "ROLE_AGENT", "taskId": "t1"}},
        {"kind": "task", "id": "t1", "status": {"state": "completed"}},
        {"configs": [{"id": "p1", "url": URL}, {"pushNotificationConfig": {"url": URL}}]},
    ):
        yield json.dumps(notification).encode()
    yield json.dumps([URL]).replace("/", "\\/").encode()


def check(data: bytes) -> None:
    masked = relay_urls.masked(FOLDER, data)
    assert len(masked) == len(data) and not relay_urls.secret_in(masked.decode("latin-1"))
    with suppress(ValueError, RecursionError):
        document = json.loads(data)
        assert all("url" in members for members, _ in push_configs.listed(document))
        assert _is_json(masked)

    request = Request("POST", "", "", Headers({"Content-Type": "application/json"}), {}, data)
    try:
        read = notifications.read(request, DEPTH, VALUES)
    except Refusal as refusal:
        assert refusal.status < 500 and refusal.advice.isprintable()
    else:
        assert read.task and _task_by_the_sdk(data) in ("", read.task)


def _is_json(data: bytes) -> bool:
    with suppress(ValueError):
        json.loads(data)
        return True
    return False


def _task_by_the_sdk(data: bytes) -> str:
    try:
        event = json_format.Parse(data, types.StreamResponse(), ignore_unknown_fields=True)
    except Exception:  # protobuf turns a message away with errors of many kinds
        return ""
    return (
        event.task.id or event.status_update.task_id or event.artifact_update.task_id or event.message.task_id
    )
