"""Converts a push notification to the other version."""

from a2a_proxy.wire import exact_json
from a2a_proxy.wire.operations import BY_JSONRPC_METHOD, V03, V10
from a2a_proxy.wire.traffic import Binding
from a2a_proxy.wire.translation import dialects, results
from a2a_proxy.wire.translation.crossing import UNTRANSLATED
from a2a_proxy.wire.translation.forms import Form
from a2a_proxy.wire.translation.model import Members

_STREAM = BY_JSONRPC_METHOD["SendStreamingMessage"][0]  # A notification holds what an event of it may.


def converted(body: bytes, task: str, version: str) -> bytes:
    """Returns the body as `version` has it. Raises INVALID_AGENT_RESPONSE."""
    source, target = Form(Binding.JSONRPC, V03 if version == V10 else V10), Form(Binding.JSONRPC, version)
    crossing = dialects.crossing(source, target, task, is_answer=True)
    event = results.converted(crossing, _STREAM, exact_json.parse(body), drops_history=False)
    return exact_json.write(event if version == V10 else _as_task(event))


def _as_task(event: Members) -> Members:
    """A webhook of 0.3 expects a task, so an update becomes one that holds only what has changed."""
    if event["kind"] not in ("status-update", "artifact-update"):
        return event
    task = {"kind": "task", "id": event["taskId"], "contextId": event["contextId"]}
    if event["kind"] == "status-update":
        task["status"] = event["status"]
    else:
        task |= {"status": {"state": "working"}, "artifacts": [event["artifact"]]}
    metadata = event.get("metadata", {})
    if of_chunk := {name: True for name in ("append", "lastChunk") if event.get(name)}:
        earlier = metadata.get(UNTRANSLATED)
        metadata[UNTRANSLATED] = (earlier if isinstance(earlier, dict) else {}) | of_chunk
    return task | ({"metadata": metadata} if metadata else {})
