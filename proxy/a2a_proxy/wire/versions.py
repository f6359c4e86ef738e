"""Handles a call that has the form of one A2A version, while its `A2A-Version` names the other.

Some agents go by the form and some by the header, so such a call passes where both come to the same.
"""

from collections.abc import Iterable

from a2a_proxy.wire import fields, headers
from a2a_proxy.wire.call import Call
from a2a_proxy.wire.interfaces import Interface
from a2a_proxy.wire.operations import V03, V10, version_of
from a2a_proxy.wire.refusal import VERSION_NOT_SUPPORTED, Refusal, malformed, quoted
from a2a_proxy.wire.traffic import Binding

_TENANT = "only 1.0 has a tenant"


def stated(call: Call) -> str:
    """Returns the version that the call's `A2A-Version` means. Raises Refusal for one that is not spoken."""
    text = headers.stated_version(call.request)
    if version := version_of(text):
        return version
    advice = f"A2A-Version is {quoted(text)}, and only A2A 0.2, 0.3 and 1.0 can pass"
    raise malformed(f"{advice}; send A2A-Version: {call.version}", VERSION_NOT_SUPPORTED)


def check_readings(call: Call) -> None:
    """Raises Refusal if the rules would see another call under its `other_version`.

    Ids, skills and webhooks are looked for wherever any version keeps them, so little is left to differ.
    """
    if call.binding is Binding.REST:
        if call.version == V10 and fields.has_message_of_03(call):
            raise _lacks_v1()
    elif call.tenant:
        raise _differs(call, _TENANT)
    elif call.operation.takes == "hook" and fields.known(call.params, "").get("id") not in (
        None,
        "",
        call.task,
    ):
        raise _differs(call, "`id` is the task's in 0.3 and the push config's in 1.0")


def check_interface(call: Call, chosen: Interface, listed: Iterable[Interface]) -> None:
    """Raises Refusal if the agent that has the `listed` interfaces could read the call in two ways."""
    if not call.other_version:
        return
    if call.binding is not Binding.REST:
        if chosen.tenant:
            raise _differs(call, _TENANT)
    elif not any(
        (each.binding, each.upstream, each.version) == (Binding.REST, chosen.upstream, call.version)
        for each in listed
    ):
        raise _differs(call, "1.0 takes /v1 for a tenant") if call.version == V03 else _lacks_v1()


def _differs(call: Call, difference: str) -> Refusal:
    text = headers.stated_version(call.request)
    found = quoted(text) if text else "absent, which means 0.3"
    return malformed(
        f"this is an A2A {call.version} call, and A2A-Version is {found}. An agent could read it as either, "
        f"and {difference}; send A2A-Version: {call.version}",
        VERSION_NOT_SUPPORTED,
    )


def _lacks_v1() -> Refusal:
    return malformed(
        "an HTTP+JSON path of A2A 0.3 starts with /v1, and this one does not; add /v1 after the interface's "
        "URL, or call in A2A 1.0 and send A2A-Version: 1.0",
        VERSION_NOT_SUPPORTED,
    )
