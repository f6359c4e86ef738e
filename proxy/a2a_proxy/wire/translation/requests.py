"""Converts a request, and makes sure that it still names what the rules saw."""

from typing import Any, NamedTuple

from a2a_proxy.wire import fields
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.offers import can_carry
from a2a_proxy.wire.operations import BY_JSONRPC_METHOD, V03, Operation
from a2a_proxy.wire.refusal import METHOD_NOT_FOUND, malformed, quoted
from a2a_proxy.wire.traffic import Binding, Request
from a2a_proxy.wire.translation import dialects, headers, model, parameters
from a2a_proxy.wire.translation.bindings import WRAPPINGS
from a2a_proxy.wire.translation.bindings.base import Parcel
from a2a_proxy.wire.translation.crossing import Crossing
from a2a_proxy.wire.translation.forms import Form

UNSUPPORTED_OPERATION = -32004

_JAVASCRIPT = ("node", "grpc-node")  # Its user agents start so.
_GET_HOOK = BY_JSONRPC_METHOD["GetTaskPushNotificationConfig"][0]
_LIST_HOOKS = BY_JSONRPC_METHOD["ListTaskPushNotificationConfigs"][0]


class Wishes(NamedTuple):
    """What a request says of how its answer is to be written."""

    rpc_id: Any  # as it was spelled
    no_history: bool  # An agent of 0.3 may take a length of 0 for no limit.
    bare_bytes: bool


def converted(call: Call, agent: Form) -> tuple[Call, Wishes]:
    """Raises Refusal."""
    operation = call.operation
    if call.method:
        raise malformed(
            f"{quoted(call.method)} is an extension's method, which cannot be translated to {agent}; "
            "call it in a version and binding that the agent itself speaks",
            METHOD_NOT_FOUND,
        )
    if not can_carry(operation, agent.version):
        raise malformed(
            f"the agent speaks only A2A {agent.version}, which has no {quoted(operation.name)}; "
            "get each task by its id",
            UNSUPPORTED_OPERATION,
        )
    crossing = dialects.crossing(Form(call.binding, call.version), agent, call.task, is_answer=False)
    if agent.binding is Binding.REST and "POST" not in operation.routes:
        crossing.carries_unknown = False  # There is no body to carry it in.
    crossing.reads_bare_bytes |= call.request.headers.get("User-Agent", "").startswith(_JAVASCRIPT)
    parcel = WRAPPINGS[call.binding].read_request(call, crossing)
    parcel.params = parameters.in_model(call, parcel.params, parcel.config)
    needs_id = call.version == V03 and agent != (Binding.JSONRPC, V03)
    if operation is _GET_HOOK and needs_id and "id" not in parcel.params:
        operation = _LIST_HOOKS  # Only 0.3 on JSON-RPC can get a task's push config without its id.
    parcel.params = crossing.whole(parcel.params, model.request_of(operation))
    sent = _wrapped(call.request, operation, parcel, crossing)
    _check_same(call, sent, crossing)
    asked = sent.params.get("configuration", {}) if operation.takes == "message" else sent.params
    no_history = agent.version == V03 and asked.get("historyLength") == 0
    return sent, Wishes(parcel.envelope.get("id"), no_history, crossing.reads_bare_bytes)


def _wrapped(given: Request, operation: Operation, parcel: Parcel, crossing: Crossing) -> Call:
    """Returns the call as decoding its request would."""
    agent = crossing.target
    method, path, query, body = WRAPPINGS[agent.binding].write_request(operation, parcel, crossing)
    head = headers.of_request(given, crossing.source, agent, operation.streams)
    if body and not agent.is_grpc:
        head["Content-Type"] = "application/json"
    request = Request(method, path, query, head, given.trust, body, given.timeout, given.key_pair)
    sent = Call(request, *agent, operation, params=parcel.params, is_read=True)
    if agent.binding is Binding.JSONRPC:
        sent.rpc_id = parcel.envelope.get("id")
    fields.read(sent)
    return sent


def _check_same(seen: Call, sent: Call, crossing: Crossing) -> None:
    """The rules judged the caller's form, so the agent's must name nothing else."""
    agreements = {
        "tenant": not sent.tenant,
        "taskId": sent.task == seen.task,
        "contextId": sent.context == seen.context,
        "referenceTaskIds": set(sent.references) == set(seen.references),
        "url": set(sent.webhooks) == set(seen.webhooks),
    }
    for name, agrees in agreements.items():
        if not agrees:
            raise crossing.refusal((None, name), "is given in a way that the agent would read differently")
