"""Push configs. An input is a request as `fuzz.requests` has it.

A call that is given a relay URL names no other webhook and holds no credential, and is otherwise the same.
"""

import json
from collections.abc import Iterator

from a2a_proxy.wire import decode, push_configs
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.push_configs import Webhook
from a2a_proxy.wire.refusal import Refusal
from fuzz.requests import DEPTH, VALUES, calls

RELAY = "https://edge.example/trust-push/hotels/tp1_" + "s" * 43


def seeds() -> Iterator[bytes]:
    authentication = {"scheme": "Bearer", "schemes": ["Basic"], "credentials": "c"}
    config = {"id": "p1", "url": "https://hook.example", "token": "t", "authentication": authentication}
    message = {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "a"}]}
    for method, params in {
        "SendMessage": {"message": message, "configuration": {"taskPushNotificationConfig": config}},
        "message/send": {"message": message, "configuration": {"pushNotificationConfig": config}},
        "CreateTaskPushNotificationConfig": {"taskId": "t1", **config},
        "tasks/pushNotificationConfig/set": {"taskId": "t1", "pushNotificationConfig": config},
    }.items():
        yield (
            b"POST \n" + json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        )
    yield b"POST /tasks/t1/pushNotificationConfigs\n" + json.dumps(config).encode()
    nested = {"config": {"name": "tasks/t1/pushNotificationConfigs/p1", "push_notification_config": config}}
    yield b"POST /v1/tasks/t1/pushNotificationConfigs\n" + json.dumps(nested).encode()


def check(data: bytes) -> None:
    for call in calls(data):
        try:
            decode.decode(call, DEPTH, VALUES)
            given = push_configs.given(call)
        except Refusal as refusal:
            assert refusal.status < 500 and refusal.advice.isprintable()
            continue
        if not given:
            continue
        assert all(map(str.isprintable, given.webhook.headers().values()))
        relayed = Call(given.redirected(call, call.request, RELAY), call.binding)
        decode.decode(relayed, DEPTH, VALUES)
        assert (seen := push_configs.given(relayed)) and (seen.webhook, seen.id) == (Webhook(RELAY), given.id)
        assert (relayed.operation, relayed.tasks, relayed.message) == (
            call.operation,
            call.tasks,
            call.message,
        )
