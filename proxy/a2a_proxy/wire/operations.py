"""The A2A operations: one table that drives every codec.

A2A has two versions and three bindings. Version 1.0 names an operation alike on JSON-RPC and gRPC, and 0.3
has a name for each. HTTP+JSON paths are the same in both, but 0.3 puts `/v1` in front.
"""

from dataclasses import dataclass
from typing import Literal

from a2a_proxy.wire.memo import memoized

V03 = "0.3"
V10 = "1.0"
GRPC_SERVICES = {V10: "lf.a2a.v1.A2AService", V03: "a2a.v1.A2AService"}


@dataclass(frozen=True, slots=True, eq=False)
class Operation:
    name: str
    jsonrpc_03: str
    grpc_03: str
    routes: str  # HTTP methods and a path
    takes: Literal["message", "task", "hook", "new hook", "filter", "nothing"]  # which says where ids sit
    gives: Literal["turn", "task", "tasks", "card", "other"]  # a turn is a task, a message or an update
    streams: bool = False

    @property
    def configures_push(self) -> bool:
        return self.takes in ("hook", "new hook")


_HOOKS = "/tasks/{task}/pushNotificationConfigs"

# fmt: off
OPERATIONS = (
    Operation("SendMessage",                      "message/send",                        "SendMessage",
              "POST /message:send",               takes="message",  gives="turn"),
    Operation("SendStreamingMessage",             "message/stream",                      "SendStreamingMessage",
              "POST /message:stream",             takes="message",  gives="turn", streams=True),
    Operation("SubscribeToTask",                  "tasks/resubscribe",                   "TaskSubscription",
              "GET,POST /tasks/{task}:subscribe", takes="task",     gives="turn", streams=True),
    Operation("CancelTask",                       "tasks/cancel",                        "CancelTask",
              "POST /tasks/{task}:cancel",        takes="task",     gives="task"),
    Operation("GetTask",                          "tasks/get",                           "GetTask",
              "GET /tasks/{task}",                takes="task",     gives="task"),
    Operation("ListTasks",                        "tasks/list",                          "",
              "GET /tasks",                       takes="filter",   gives="tasks"),
    Operation("CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set",    "CreateTaskPushNotificationConfig",
              f"POST {_HOOKS}",                   takes="new hook", gives="other"),
    Operation("GetTaskPushNotificationConfig",    "tasks/pushNotificationConfig/get",    "GetTaskPushNotificationConfig",
              f"GET {_HOOKS}/{{hook}}",           takes="hook",     gives="other"),
    Operation("ListTaskPushNotificationConfigs",  "tasks/pushNotificationConfig/list",   "ListTaskPushNotificationConfig",
              f"GET {_HOOKS}",                    takes="hook",     gives="other"),
    Operation("DeleteTaskPushNotificationConfig", "tasks/pushNotificationConfig/delete", "DeleteTaskPushNotificationConfig",
              f"DELETE {_HOOKS}/{{hook}}",        takes="hook",     gives="other"),
    Operation("GetExtendedAgentCard",             "agent/getAuthenticatedExtendedCard",  "GetAgentCard",
              "GET /extendedAgentCard",           takes="nothing",  gives="card"),
)
# fmt: on

# Requests that are no A2A operation: a JSON-RPC method of an extension, one to a `protocol: http` service,
# and one that is yet to be decoded.
EXTENSION_METHOD = Operation("ExtensionMethod", "", "", "", takes="nothing", gives="other")
HTTP_REQUEST = Operation("HttpRequest", "", "", "", takes="nothing", gives="other")
UNKNOWN = Operation("", "", "", "", takes="nothing", gives="other")

BY_JSONRPC_METHOD = {op.name: (op, V10) for op in OPERATIONS} | {
    op.jsonrpc_03: (op, V03) for op in OPERATIONS
}
# The .NET SDK has this name in the singular.
BY_JSONRPC_METHOD["ListTaskPushNotificationConfig"] = BY_JSONRPC_METHOD["ListTaskPushNotificationConfigs"]
BY_GRPC_METHOD = {f"/{GRPC_SERVICES[V10]}/{op.name}": (op, V10) for op in OPERATIONS} | {
    f"/{GRPC_SERVICES[V03]}/{op.grpc_03}": (op, V03) for op in OPERATIONS if op.grpc_03
}


@memoized(16)
def version_of(text: str) -> str | None:
    """Returns the version that an `A2A-Version` or a `protocolVersion` means, if this proxy speaks it."""
    major, minor, *_ = *text.split("."), "0"
    if major == "1" and minor.isdigit():
        return V10
    return V03 if not text or (major == "0" and minor in ("2", "3")) else None
