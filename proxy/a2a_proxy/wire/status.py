"""The status, and the `google.rpc` details, that stand for a refusal in each binding."""

from typing import Any, NamedTuple

from a2a_proxy.wire import refusal as codes
from a2a_proxy.wire.refusal import Refusal


class Status(NamedTuple):
    http: int
    grpc: int
    name: str  # as google.rpc.Code spells `grpc`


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
# Section 5.4 of the A2A specification, as of 1.0.1, maps its own errors.
_BY_A2A_CODE = {
    codes.TASK_NOT_FOUND: Status(404, 5, "NOT_FOUND"),
    codes.PUSH_NOTIFICATION_NOT_SUPPORTED: Status(400, 9, "FAILED_PRECONDITION"),
    codes.INVALID_AGENT_RESPONSE: Status(500, 13, "INTERNAL"),
    codes.VERSION_NOT_SUPPORTED: Status(400, 9, "FAILED_PRECONDITION"),
}
_A2A_REASONS = {
    codes.PARSE_ERROR: "INVALID_REQUEST",
    codes.INVALID_REQUEST: "INVALID_REQUEST",
    codes.METHOD_NOT_FOUND: "METHOD_NOT_FOUND",
    codes.INVALID_PARAMS: "INVALID_PARAMS",
    codes.TASK_NOT_FOUND: "TASK_NOT_FOUND",
    codes.PUSH_NOTIFICATION_NOT_SUPPORTED: "PUSH_NOTIFICATION_NOT_SUPPORTED",
    codes.INVALID_AGENT_RESPONSE: "INVALID_AGENT_RESPONSE",
    codes.VERSION_NOT_SUPPORTED: "VERSION_NOT_SUPPORTED",
}


def in_http(refusal: Refusal) -> Status:
    """Returns the refusal's own status, for a client that is not A2A."""
    return _BY_HTTP_STATUS[refusal.status]


def in_a2a(refusal: Refusal) -> Status:
    """Returns the status that A2A prescribes for the refusal's error, or else the refusal's own."""
    return _BY_A2A_CODE.get(refusal.code) or in_http(refusal)


def details(refusal: Refusal) -> list[dict[str, Any]]:
    """Clients choose their exception by the first, so A2A's own reason leads where there is one."""
    domains = {_A2A_REASONS[refusal.code]: "a2a-protocol.org"} if refusal.code in _A2A_REASONS else {}
    domains.setdefault(refusal.reason.value, "a2a-trust-proxy")
    return [
        {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": domain}
        for reason, domain in domains.items()
    ]


def as_json(refusal: Refusal, status: Status) -> dict[str, Any]:
    """Returns the JSON form of a `google.rpc.Status`."""
    error = {"code": status.http, "status": status.name, "message": str(refusal), "details": details(refusal)}
    return {"error": error}
