"""Moves a request's ids from wherever the sender put them to where the common model has them."""

from a2a_proxy.wire import fields
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.operations import V03
from a2a_proxy.wire.refusal import malformed
from a2a_proxy.wire.traffic import Binding
from a2a_proxy.wire.translation import model
from a2a_proxy.wire.translation.dialects import reading
from a2a_proxy.wire.translation.model import Members

_OF_THE_TASK = ("taskId", "task_id", "name", "parent")
_OF_THE_CONFIG = (*model.spellings("pushNotificationConfigId"), *model.spellings("configId"))


def in_model(call: Call, params: Members, config_in_path: str) -> Members:
    """The task is the one that the rules saw. The tenant is left out, since it is the interface's."""
    members = {key: value for key, value in params.items() if key != "tenant"}
    takes = call.operation.takes
    if takes == "new hook":
        return members | {"taskId": call.task}
    if takes not in ("task", "hook"):
        return members
    names = [members.pop(key, None) for key in _OF_THE_TASK]
    if takes == "task":
        return members | {"id": call.task}
    given = members.pop("id", None)
    configs = [config_in_path, *(members.pop(key, None) for key in _OF_THE_CONFIG)]
    configs += [named[1] for name in names[2:] if (named := reading.resource(name))]
    if (call.binding, call.version) != (Binding.JSONRPC, V03):
        configs.append(given)
    if len(ids := {fields.identifier(each, "the push config's id") for each in configs} - {""}) > 1:
        raise malformed("the request names more than one push config; name the same one everywhere")
    return members | {"taskId": call.task} | ({"id": ids.pop()} if ids else {})
