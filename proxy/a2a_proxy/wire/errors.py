"""Writes a refusal in the call's own binding and version."""

import json
import uuid
from typing import Any

from a2a_proxy.wire import answers, protobuf, sse
from a2a_proxy.wire import refusal as codes
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.refusal import ConsentNeeded, Reason, Refusal
from a2a_proxy.wire.traffic import REFUSAL, Binding, Event, Reply, json_reply

FLOW_REQUEST = "urn:a2a:flow-request:v1"
GRPC_DETAILS = "grpc-status-details-bin"

_RPC_STATUS = {
    400: (3, "INVALID_ARGUMENT"),
    401: (16, "UNAUTHENTICATED"),
    403: (7, "PERMISSION_DENIED"),
    404: (5, "NOT_FOUND"),
    408: (4, "DEADLINE_EXCEEDED"),
    413: (8, "RESOURCE_EXHAUSTED"),
    415: (3, "INVALID_ARGUMENT"),
    429: (8, "RESOURCE_EXHAUSTED"),
    500: (13, "INTERNAL"),
    502: (14, "UNAVAILABLE"),
    503: (14, "UNAVAILABLE"),
    504: (4, "DEADLINE_EXCEEDED"),
}
_A2A_REASONS = {
    codes.PARSE_ERROR: "INVALID_REQUEST",
    codes.INVALID_REQUEST: "INVALID_REQUEST",
    codes.METHOD_NOT_FOUND: "METHOD_NOT_FOUND",
    codes.INVALID_PARAMS: "INVALID_PARAMS",
    codes.TASK_NOT_FOUND: "TASK_NOT_FOUND",
    codes.INVALID_AGENT_RESPONSE: "INVALID_AGENT_RESPONSE",
    codes.VERSION_NOT_SUPPORTED: "VERSION_NOT_SUPPORTED",
}
_AFTER_FORWARDING = (
    Reason.INVALID_AGENT_RESPONSE,
    Reason.RESPONSE_NOT_VERIFIED,
    Reason.OUTCOME_UNKNOWN,
    Reason.AGENT_TIMEOUT,
    Reason.INTERNAL_ERROR,
)
_AS_AN_AGENT_WOULD = (Reason.MALFORMED_REQUEST, Reason.TASK_NOT_FOUND)


def reply(call: Call, refusal: Refusal) -> Reply:
    if isinstance(refusal, ConsentNeeded):
        written = answers.made(call, _flow_request(call, refusal))
    elif call.binding is Binding.GRPC:
        code, message = _RPC_STATUS[refusal.status][0], str(refusal)
        details = protobuf.write_status(code, message, _details(refusal))
        written = Reply(code, body=details, phrase=message, trailers=((GRPC_DETAILS, details),))
    elif call.binding is Binding.JSONRPC and refusal.reason in _AS_AN_AGENT_WOULD:
        written = answers.streamed(event(call, refusal)) if call.streams else json_reply(_body(call, refusal))
    else:
        written = json_reply(_body(call, refusal), refusal.status)
        written.phrase = refusal.reason.value
    written.trust[REFUSAL] = refusal.reason.value
    if refusal.retry_after and refusal.status in (429, 503):
        written.headers["Retry-After"] = str(refusal.retry_after)
    return written


def nothing_reached_the_agent(reason: Reason) -> bool:
    return reason not in _AFTER_FORWARDING


def event(call: Call, refusal: Refusal) -> Event:
    return sse.event(_body(call, refusal), b"" if call.binding is Binding.JSONRPC else b"error")


def _body(call: Call, refusal: Refusal) -> bytes:
    message, details = str(refusal), _details(refusal)
    body: dict[str, Any]
    if call.binding is Binding.JSONRPC:
        error = {"code": refusal.code, "message": message, "data": details}
        body = {"jsonrpc": "2.0", "id": call.rpc_id, "error": error}
    else:
        status = _RPC_STATUS[refusal.status][1]
        body = {"error": {"code": refusal.status, "status": status, "message": message, "details": details}}
        if call.binding is Binding.REST and call.version != V10:  # where 0.3 clients look
            body |= {"code": refusal.code, "message": message}
    return json.dumps(body, separators=(",", ":")).encode()


def _details(refusal: Refusal) -> list[dict[str, Any]]:
    """Clients choose their exception by the first, so A2A's own reason leads where there is one."""
    domains = {_A2A_REASONS[refusal.code]: "a2a-protocol.org"} if refusal.code in _A2A_REASONS else {}
    domains.setdefault(refusal.reason.value, "a2a-trust-proxy")
    return [
        {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": domain}
        for reason, domain in domains.items()
    ]


def _flow_request(call: Call, needed: ConsentNeeded) -> dict[str, Any]:
    flow = {"type": "urn:a2a:flow:delegation", "payload": needed.payload, "message": needed.advice}
    message: dict[str, Any] = {"messageId": str(uuid.uuid4()), "metadata": {FLOW_REQUEST: flow}}
    message |= {name: value for name, value in (("contextId", call.context), ("taskId", call.task)) if value}
    if call.version != V10 and call.binding is Binding.JSONRPC:
        return {
            "kind": "message",
            "role": "agent",
            "parts": [{"kind": "text", "text": needed.advice}],
            **message,
        }
    parts = "parts" if call.version == V10 else "content"
    return {"message": {"role": "ROLE_AGENT", parts: [{"text": needed.advice}], **message}}
