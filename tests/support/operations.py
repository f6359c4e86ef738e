"""Each A2A operation as the SDKs write it, kept apart from the proxy's own table."""

from urllib.parse import quote, urlencode
from uuid import uuid4

_PUSH = "/tasks/{task}/pushNotificationConfigs"

# The JSON-RPC method in 1.0 and in 0.3, and the HTTP+JSON request. 0.3 cannot list tasks.
OPERATIONS = {
    "send": ("SendMessage", "message/send", "POST /message:send"),
    "stream": ("SendStreamingMessage", "message/stream", "POST /message:stream"),
    "get": ("GetTask", "tasks/get", "GET /tasks/{task}"),
    "list": ("ListTasks", None, "GET /tasks"),
    "cancel": ("CancelTask", "tasks/cancel", "POST /tasks/{task}:cancel"),
    "subscribe": ("SubscribeToTask", "tasks/resubscribe", "POST /tasks/{task}:subscribe"),
    "set_push": ("CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set", f"POST {_PUSH}"),
    "get_push": ("GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get", f"GET {_PUSH}/p1"),
    "list_push": ("ListTaskPushNotificationConfigs", "tasks/pushNotificationConfig/list", f"GET {_PUSH}"),
    "delete_push": (
        "DeleteTaskPushNotificationConfig",
        "tasks/pushNotificationConfig/delete",
        f"DELETE {_PUSH}/p1",
    ),
    "extended_card": ("GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard", "GET /extendedAgentCard"),
}


def text_parts(version, binding, text):
    return [{"kind": "text", "text": text} if (version, binding) == ("0.3", "JSONRPC") else {"text": text}]


def message(version, binding, parts, **fields):
    """Fields that are None are left out."""
    if (version, binding) == ("0.3", "JSONRPC"):
        shape = {"kind": "message", "role": "user", "parts": parts}
    else:
        shape = {"role": "ROLE_USER", "parts" if version == "1.0" else "content": parts}
    return {
        name: value
        for name, value in {"messageId": uuid4().hex, **shape, **fields}.items()
        if value is not None
    }


def send_params(version, binding, message, *, wait, webhook):
    configuration = {"returnImmediately": not wait} if version == "1.0" else {"blocking": wait}
    if webhook:
        old = "pushNotificationConfig" if binding == "JSONRPC" else "pushNotification"
        configuration["taskPushNotificationConfig" if version == "1.0" else old] = {"url": webhook}
    return {"message": message, "configuration": configuration}


def task_params(version, binding, operation, *, task, context, webhook):
    """The parameters of any operation that carries no message, less those that HTTP+JSON has in its path."""
    push = {"id": "p1", "url": webhook or "https://hooks.example.com/p1"}
    match operation, version, binding:
        case "list", _, _:
            return {"contextId": context} if context else {}
        case "set_push", "1.0", _:
            return {"taskId": task, **push}
        case "set_push", _, "JSONRPC":
            return {"taskId": task, "pushNotificationConfig": push}
        case "set_push", _, _:
            config = {"name": f"tasks/{task}/pushNotificationConfigs/p1", "pushNotificationConfig": push}
            return {"parent": f"tasks/{task}", "configId": "p1", "config": config}
        case ("extended_card", _, _) | (_, _, "HTTP+JSON"):
            return {}
        case "get_push" | "delete_push", "1.0", _:
            return {"taskId": task, "id": "p1"}
        case "get_push" | "delete_push", _, _:
            return {"id": task, "pushNotificationConfigId": "p1"}
        case "list_push", "1.0", _:
            return {"taskId": task}
    return {"id": task}


def frame(version, binding, operation, task, params):
    """The HTTP method, what follows the interface's URL, and the JSON body or None."""
    new, old, rest = OPERATIONS[operation]
    name = new if version == "1.0" else old
    assert name, f"A2A {version} has no `{operation}`"
    if binding == "JSONRPC":
        return "POST", "", {"jsonrpc": "2.0", "id": 1, "method": name, "params": params}
    method, path = rest.split()
    if version == "0.3":
        path = "/v1" + path.replace("/extendedAgentCard", "/card")
    path = path.format(task=quote(task or "", safe=""))
    if method == "POST":
        return method, path, params or None
    return method, f"{path}?{urlencode(params)}" if params else path, None
