"""The JSON-RPC binding, in which one URL takes every operation."""

import math
from collections.abc import Container, Iterable
from typing import Any

from a2a_proxy.wire import exact_json, extension_methods, fields, status
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.codecs.over_http import OverHttp, read_json
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import BY_JSONRPC_METHOD, V10
from a2a_proxy.wire.refusal import (
    INVALID_AGENT_RESPONSE,
    INVALID_REQUEST,
    REFUSED,
    Refusal,
    malformed,
)
from a2a_proxy.wire.splice import Patch
from a2a_proxy.wire.traffic import Request

_BY_POSITION = ""  # An extension may take a list of parameters, which the call then has under this name.


class JsonRpcCodec(OverHttp):
    has_request_id = True
    has_errors_in_body = True
    error_event_name = b""

    def choices(self, listed: Iterable[Interface], call: Call) -> list[Interface]:
        """Returns the interfaces that can take the call.

        A call that is not of one version alone may go to an interface of the other.
        """
        if not (call.other_version or call.method):
            return super().choices(listed, call)
        own = [each for each in listed if each.binding is call.binding]
        return sorted(own, key=lambda each: each.version != call.version)

    def read_request(self, call: Call, max_depth: int, max_values: int, extensions: Container[str]) -> None:
        document = read_json(call.request, max_depth, max_values)
        if isinstance(document, list):
            raise malformed("A2A has no batches; send one request object", INVALID_REQUEST)
        members = fields.known(document, "a JSON-RPC request", INVALID_REQUEST)
        rpc_id, method = members.get("id"), members.get("method")
        if not (
            rpc_id is None or type(rpc_id) in (str, int) or (type(rpc_id) is float and math.isfinite(rpc_id))
        ):
            raise malformed("id must be text, a number or null", INVALID_REQUEST)
        call.rpc_id = rpc_id
        if members.get("jsonrpc") != "2.0" or not isinstance(method, str) or not method:
            raise malformed('a JSON-RPC request needs "jsonrpc": "2.0" and a method', INVALID_REQUEST)
        params = members.get("params")
        if method in BY_JSONRPC_METHOD:
            call.operation, call.version = BY_JSONRPC_METHOD[method]
        else:
            extension_methods.read(call, method, document, extensions)
            if params and isinstance(params, list):
                params = {_BY_POSITION: params}
        if params is not None and params != []:
            call.params = params

    def with_tenant(self, call: Call, tenant: str) -> Request:
        if tenant and call.method and (call.version != V10 or _BY_POSITION in call.params):
            advice = "this agent is a tenant, which only A2A-Version: 1.0 and parameters by name can say"
            raise malformed(f"{advice}; send both")
        return super().with_tenant(call, tenant)

    def proof_target(self, request: Request) -> str:
        return request.query and f"?{request.query}"

    def patched_body(self, request: Request, patch: Patch) -> bytes:
        return super().patched_body(request, {"params": patch})

    def may_be_empty(self, call: Call) -> bool:
        """Tells whether the answer may be empty.

        A request with no id is a notification, which needs no answer.
        """
        return call.rpc_id is None

    def read_answer(self, call: Call, body: bytes, exact: bool) -> Any:
        if not isinstance(answer := super().read_answer(call, body, exact), dict):
            raise ValueError("its answer is not a JSON-RPC response")
        return answer

    def result_of(self, answer: Any) -> Any:
        return answer.get("result")

    def write_answer(self, call: Call, result: Any) -> bytes:
        return exact_json.write({"jsonrpc": "2.0", "id": call.rpc_id, "result": result})

    def error_body(self, call: Call, refusal: Refusal) -> tuple[int, Any]:
        """Returns a refusal's status and body. An error that an agent could also give has HTTP 200."""
        error = {"code": refusal.code, "message": str(refusal), "data": status.details(refusal)}
        http = refusal.status if refusal.code in (REFUSED, INVALID_AGENT_RESPONSE) else 200
        return http, {"jsonrpc": "2.0", "id": call.rpc_id, "error": error}
