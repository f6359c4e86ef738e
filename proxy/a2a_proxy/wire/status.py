"""Maps a refusal to each binding's status and `google.rpc` details."""

from typing import Any, NamedTuple

from a2a_proxy.wire.refusal import Refusal


class Status(NamedTuple):
    http: int
    grpc: int
    name: str  # as google.rpc.Code spells `grpc`


class A2aError(NamedTuple):
    name: str  # of the SDKs' exception, by which clients of 0.3 know it
    reason: str
    status: Status


ERROR_INFO = "type.googleapis.com/google.rpc.ErrorInfo"
A2A_DOMAIN = "a2a-protocol.org"
PROXY_DOMAIN = "a2a-trust-proxy"

BY_GRPC_NAME = {
    name: Status(http, code, name)
    for code, (name, http) in enumerate(
        (
            *(("CANCELLED", 499), ("UNKNOWN", 500), ("INVALID_ARGUMENT", 400), ("DEADLINE_EXCEEDED", 504)),
            *(("NOT_FOUND", 404), ("ALREADY_EXISTS", 409), ("PERMISSION_DENIED", 403)),
            *(("RESOURCE_EXHAUSTED", 429), ("FAILED_PRECONDITION", 400), ("ABORTED", 409)),
            *(("OUT_OF_RANGE", 400), ("UNIMPLEMENTED", 501), ("INTERNAL", 500), ("UNAVAILABLE", 503)),
            *(("DATA_LOSS", 500), ("UNAUTHENTICATED", 401)),
        ),
        start=1,
    )
}
_BY_HTTP_STATUS = {
    status.http: status
    for status in (
        Status(400, 3, "INVALID_ARGUMENT"),
        Status(401, 16, "UNAUTHENTICATED"),
        Status(403, 7, "PERMISSION_DENIED"),
        Status(404, 5, "NOT_FOUND"),
        Status(408, 4, "DEADLINE_EXCEEDED"),
        Status(413, 8, "RESOURCE_EXHAUSTED"),
        Status(415, 3, "INVALID_ARGUMENT"),
        Status(429, 8, "RESOURCE_EXHAUSTED"),
        Status(500, 13, "INTERNAL"),
        Status(502, 14, "UNAVAILABLE"),
        Status(503, 14, "UNAVAILABLE"),
        Status(504, 4, "DEADLINE_EXCEEDED"),
    )
}
_INVALID, _NOT_FOUND, _INTERNAL = _BY_HTTP_STATUS[400], _BY_HTTP_STATUS[404], _BY_HTTP_STATUS[500]
_PRECONDITION = Status(400, 9, "FAILED_PRECONDITION")

# Section 5.4 of the A2A specification, as of 1.0.1, maps its own errors, and its SDKs those of JSON-RPC.
A2A_ERRORS = {
    -32001: A2aError("TaskNotFoundError", "TASK_NOT_FOUND", _NOT_FOUND),
    -32002: A2aError("TaskNotCancelableError", "TASK_NOT_CANCELABLE", _PRECONDITION),
    -32003: A2aError("PushNotificationNotSupportedError", "PUSH_NOTIFICATION_NOT_SUPPORTED", _PRECONDITION),
    -32004: A2aError("UnsupportedOperationError", "UNSUPPORTED_OPERATION", _PRECONDITION),
    -32005: A2aError("ContentTypeNotSupportedError", "CONTENT_TYPE_NOT_SUPPORTED", _INVALID),
    -32006: A2aError("InvalidAgentResponseError", "INVALID_AGENT_RESPONSE", _INTERNAL),
    -32007: A2aError(
        "ExtendedAgentCardNotConfiguredError", "EXTENDED_AGENT_CARD_NOT_CONFIGURED", _PRECONDITION
    ),
    -32008: A2aError("ExtensionSupportRequiredError", "EXTENSION_SUPPORT_REQUIRED", _PRECONDITION),
    -32009: A2aError("VersionNotSupportedError", "VERSION_NOT_SUPPORTED", _PRECONDITION),
    -32700: A2aError("JSONParseError", "INVALID_REQUEST", _INVALID),
    -32600: A2aError("InvalidRequestError", "INVALID_REQUEST", _INVALID),
    -32601: A2aError("MethodNotFoundError", "METHOD_NOT_FOUND", _NOT_FOUND),
    -32602: A2aError("InvalidParamsError", "INVALID_PARAMS", _INVALID),
    -32603: A2aError("InternalError", "INTERNAL_ERROR", _INTERNAL),
}
_OF_A2A_ITSELF = range(-32009, -32000)


def of_http(status: int) -> Status:
    """Returns what stands for any HTTP status of an error."""
    others = {405: (12, "UNIMPLEMENTED"), 409: (10, "ABORTED"), 501: (12, "UNIMPLEMENTED")}
    rest = (9, "FAILED_PRECONDITION") if status < 500 else (2, "UNKNOWN")
    return _BY_HTTP_STATUS.get(status) or Status(status, *others.get(status, rest))


def of_grpc(code: int) -> Status:
    """Returns what stands for any gRPC code of an error, as google.rpc.Code maps it."""
    return BY_GRPC_NAME[list(BY_GRPC_NAME)[code - 1] if 0 < code <= len(BY_GRPC_NAME) else "UNKNOWN"]


def in_http(refusal: Refusal) -> Status:
    """Returns the refusal's own status, for a client that is not A2A."""
    return _BY_HTTP_STATUS[refusal.status]


def in_a2a(refusal: Refusal) -> Status:
    """Returns the status that A2A prescribes for the refusal's error, or else the refusal's own."""
    return A2A_ERRORS[refusal.code].status if refusal.code in _OF_A2A_ITSELF else in_http(refusal)


def details(refusal: Refusal) -> list[dict[str, Any]]:
    """Clients choose their exception by the first, so A2A's own reason leads where there is one."""
    domains = {A2A_ERRORS[refusal.code].reason: A2A_DOMAIN} if refusal.code in A2A_ERRORS else {}
    domains.setdefault(refusal.reason.value, PROXY_DOMAIN)
    return [{"@type": ERROR_INFO, "reason": reason, "domain": domain} for reason, domain in domains.items()]


def as_json(refusal: Refusal, status: Status) -> dict[str, Any]:
    """Returns the JSON form of a `google.rpc.Status`."""
    error = {"code": status.http, "status": status.name, "message": str(refusal), "details": details(refusal)}
    return {"error": error}
