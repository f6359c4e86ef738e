"""The three ways in which A2A spells its objects. Version 0.3 has one for JSON-RPC and one in protobuf."""

from a2a_proxy.wire.operations import V10
from a2a_proxy.wire.traffic import Binding
from a2a_proxy.wire.translation.crossing import Crossing, Steps
from a2a_proxy.wire.translation.dialects import v03_jsonrpc, v03_protobuf, v10
from a2a_proxy.wire.translation.forms import Form


def crossing(source: Form, target: Form, task: str, *, is_answer: bool) -> Crossing:
    return Crossing(source, target, _steps(source), _steps(target), task, is_answer=is_answer)


def _steps(form: Form) -> Steps:
    if form.version == V10:
        return v10.STEPS
    return v03_jsonrpc.STEPS if form.binding is Binding.JSONRPC else v03_protobuf.STEPS
