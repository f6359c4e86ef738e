"""JSON-RPC's envelope."""

from typing import Any

from a2a_proxy.wire import answers, exact_json, query, status
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import V10, Operation
from a2a_proxy.wire.refusal import INVALID_AGENT_RESPONSE, REFUSED, Reason
from a2a_proxy.wire.traffic import Binding, Reply, json_reply
from a2a_proxy.wire.translation.bindings import over_http
from a2a_proxy.wire.translation.bindings.base import Parcel, Party, Wrapped
from a2a_proxy.wire.translation.crossing import Crossing
from a2a_proxy.wire.translation.failure import ACTIONABLE, Failure

_OF_A_RESPONSE = frozenset({"jsonrpc", "id", "result", "error"})


class JsonRpcWrapping(over_http.OverHttpWrapping):
    def read_request(self, call: Call, crossing: Crossing) -> Parcel:
        envelope = exact_json.parse(call.request.body)
        params = envelope.pop("params", None) or {}
        del envelope["jsonrpc"], envelope["method"]
        if crossing.target.binding is not Binding.JSONRPC:
            for key in envelope.keys() - {"id"}:
                crossing.lose((None, key), envelope[key])
        others = call.request.query and query.edited(call.request.query, {"A2A-Version": None})
        return Parcel(params, others, envelope=envelope)

    def write_request(self, operation: Operation, parcel: Parcel, crossing: Crossing) -> Wrapped:
        is_10 = crossing.target.version == V10
        call = {
            "jsonrpc": "2.0",
            **parcel.envelope,
            "method": operation.name if is_10 else operation.jsonrpc_03,
        }
        if parcel.params or is_10:
            call["params"] = parcel.params
        return Wrapped("POST", "", parcel.query, exact_json.write(call))

    def read_answer(self, party: Party, data: bytes, crossing: Crossing) -> Any:
        document = over_http.parsed_answer(data)
        if not isinstance(document, dict) or _OF_A_RESPONSE.isdisjoint(document):
            raise answers.invalid("its answer is not a JSON-RPC response")
        if (error := document.get("error")) and document.get("result") is None:
            found = over_http.failure_in(document, party, 200)
            return found or Failure(REFUSED, status.of_http(500), "The agent failed", data=error)
        for key in document.keys() - _OF_A_RESPONSE:
            crossing.lose((None, key), document[key])
        return document.get("result")

    def write_answer(self, party: Party, result: Any, crossing: Crossing) -> bytes:
        return exact_json.write({"jsonrpc": "2.0", "id": party.rpc_id, "result": result})

    def write_failure(self, party: Party, failure: Failure) -> Reply:
        """An error of A2A comes under HTTP 200, as agents give it, and any other under its own status."""
        error = {"code": failure.code, "message": failure.message}
        needs_details = party.version == V10 and failure.code in status.A2A_ERRORS
        if (data := failure.all_details() if needs_details else failure.details or failure.data) is not None:
            error["data"] = data
        http = failure.status.http
        if failure.refusal and failure.code == INVALID_AGENT_RESPONSE:
            http = Reason.INVALID_AGENT_RESPONSE.status
        elif failure.code != REFUSED and http not in ACTIONABLE:
            http = 200
        return json_reply(exact_json.write({"jsonrpc": "2.0", "id": party.rpc_id, "error": error}), http)
